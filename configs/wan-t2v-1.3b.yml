# Wan 2.1, text to video, at the size that it was trained at.
pretrained_model_name_or_path: Wan-AI/Wan2.1-T2V-1.3B-Diffusers
height: 480
width: 832
weights_dtype: bfloat16
adam_weight_decay: 0
guidance_scale: 5
