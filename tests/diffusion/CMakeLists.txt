brume_tests(diffusion LINKS brume_diffusion)
