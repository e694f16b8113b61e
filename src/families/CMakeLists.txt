brume_layer(families USES models diffusion formats config)
