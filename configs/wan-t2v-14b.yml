# Wan 2.1 14B, text to video. For 480 x 832, set flow_shift=3.
base: wan-t2v-1.3b
pretrained_model_name_or_path: Wan-AI/Wan2.1-T2V-14B-Diffusers
height: 720
width: 1280
flow_shift: 5
# One such clip is more than a device holds, so all of them share it.
ici_context_parallelism: -1
per_device_batch_size: null
num_inference_steps: 50
