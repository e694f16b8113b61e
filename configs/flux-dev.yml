# FLUX.1 dev. Its repository is gated: accept the licence there, and set HF_TOKEN.
pretrained_model_name_or_path: black-forest-labs/FLUX.1-dev
resolution: 1024
weights_dtype: bfloat16
guidance_scale: 3.5
num_inference_steps: 28
