brume_layer(nn USES engine LINKS OpenMP::OpenMP_CXX)
