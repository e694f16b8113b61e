# Wan 2.1 14B, which continues the picture at image_url.
base: wan-t2v-14b
pretrained_model_name_or_path: Wan-AI/Wan2.1-I2V-14B-720P-Diffusers
