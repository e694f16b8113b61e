brume_layer(models COLD USES nn LINKS OpenMP::OpenMP_CXX)
