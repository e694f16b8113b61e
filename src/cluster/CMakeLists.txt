brume_layer(cluster USES engine config)
