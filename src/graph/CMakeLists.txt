brume_layer(graph USES base)
