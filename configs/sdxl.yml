# Stable Diffusion XL 1.0.
pretrained_model_name_or_path: stabilityai/stable-diffusion-xl-base-1.0
resolution: 1024
guidance_scale: 5
