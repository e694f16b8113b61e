brume_layer(models USES nn LINKS OpenMP::OpenMP_CXX)
