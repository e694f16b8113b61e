# SDXL distilled to four steps.
base: sdxl
lightning_repo: ByteDance/SDXL-Lightning
lightning_ckpt: sdxl_lightning_4step_unet.safetensors
