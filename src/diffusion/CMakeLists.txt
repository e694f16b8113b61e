brume_layer(diffusion USES nn)
