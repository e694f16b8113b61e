# Stable Diffusion 1.4.
pretrained_model_name_or_path: CompVis/stable-diffusion-v1-4
