# Trains a small text-to-image model from nothing, on built-in drawings of coloured shapes.
pretrained_model_name_or_path: builtin:tiny-pixels
train_new_unet: true
train_new_text_encoder: true
train_text_encoder: true

dataset_type: shapes
resolution: 24
caption_dropout: 0.05

per_device_batch_size: 16
max_train_steps: 2000
learning_rate: 4.0e-3
text_encoder_learning_rate: 1.0e-3
adam_b2: 0.99
lr_schedule: cosine
warmup_steps_fraction: 0.05
log_period: 500

prompt: a red circle
num_inference_steps: 10
guidance_scale: 1  # so small a model is thrown off by guidance
sample_prompts:
  - a red circle
  - a green circle
  - a blue circle
  - a yellow circle
  - a magenta circle
  - a cyan circle
  - a red square
  - a green square
  - a blue square
  - a yellow square
  - a magenta square
  - a cyan square
  - a red triangle
  - a green triangle
  - a blue triangle
  - a yellow triangle
  - a magenta triangle
  - a cyan triangle
  - a red cross
  - a green cross
  - a blue cross
  - a yellow cross
  - a magenta cross
  - a cyan cross
