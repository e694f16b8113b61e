brume_layer(models USES nn)
