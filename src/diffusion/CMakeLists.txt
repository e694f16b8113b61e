brume_layer(diffusion USES base)
