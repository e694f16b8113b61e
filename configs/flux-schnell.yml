# FLUX.1 schnell, which is distilled to four steps.
base: flux-dev
pretrained_model_name_or_path: black-forest-labs/FLUX.1-schnell
num_inference_steps: 4
