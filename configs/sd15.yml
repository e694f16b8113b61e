# Stable Diffusion 1.5.
pretrained_model_name_or_path: stable-diffusion-v1-5/stable-diffusion-v1-5
