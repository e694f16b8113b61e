brume_layer(graph COLD USES base)
