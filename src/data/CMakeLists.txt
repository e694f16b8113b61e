brume_layer(data COLD USES base formats config LINKS OpenMP::OpenMP_CXX)
