brume_layer(families COLD USES models diffusion formats config)
