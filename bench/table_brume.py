"""Brume's side of the table, through its command line."""

import json

from table_runs import LAUNCH_STEPS, Ended, Measurement, Run

# The types of the trained weights, and of the activations and the frozen weights.
PRECISIONS = {
    "bfloat16": ("bfloat16", "bfloat16"),
    "mixed": ("float32", "bfloat16"),
    "float32": ("float32", "float32"),
}


def brume(run: Run, precision: str, command: str, **options: object) -> Ended:
    job = run.job
    weights, activations = PRECISIONS[precision]
    options |= {
        "pretrained_model_name_or_path": run.inputs / job.model,
        "hardware": "cpu",
        "weights_dtype": weights,
        "activations_dtype": activations,
        "per_device_batch_size": job.batch,
        "lora_rank": job.lora_rank,
        "metrics_file": "/dev/stdout",
    }
    if job.is_video():
        options |= {"height": job.height, "width": job.width, "num_frames": job.frames}
    elif job.height == job.width:
        options["resolution"] = job.height
    else:
        options |= {"synthetic_override_height": job.height, "synthetic_override_width": job.width}
    if job.tokens:
        options["max_caption_tokens"] = job.tokens
    preset = "wan-t2v-1.3b" if job.is_video() else "sd15"  # the model's folder decides the family
    return run.execute([run.brume, command, preset, *(f"{key}={value}" for key, value in options.items())])


def perform(run: Run, precision: str) -> Ended:
    job = run.job
    data = run.inputs / ("clips" if job.is_video() else "photos")
    match job.task:
        case "train":
            unsaved = {"checkpoint_every": -1, "save_model": False, "remat_policy": "none"}
            return brume(
                run, precision, "train", dataset_type="synthetic", max_train_steps=run.steps, **unsaved
            )
        case "launch":
            layers = "[to_q,to_k,to_v,to_out.0]"  # as in diffusers' example
            return brume(
                run,
                precision,
                "train",
                train_data_dir=data,
                max_train_steps=LAUNCH_STEPS,
                lora_targets=layers,
            )
        case "denoise":
            return brume(run, precision, "generate", num_inference_steps=run.steps, output="out.safetensors")
        case "decode":
            return brume(run, precision, "generate", num_inference_steps=1, num_images=run.steps)
        case _:
            return brume(
                run,
                precision,
                "preprocess",
                train_data_dir=data,
                max_train_samples=run.steps,
                tfrecords_dir="out",
            )


def measure(precision: str, run: Run) -> Measurement:
    ended = perform(run, precision)
    if run.job.task == "launch":
        return ended.as_a_whole()
    lines = [(at, json.loads(text)) for at, text in ended.lines if text.startswith("{")]
    seconds, tflop = "perf/step_time_seconds", "perf/per_device_tflops"
    if run.job.task != "train":
        lines = [(at, line) for at, line in lines if line["pass"] == run.job.task]
        seconds, tflop = "seconds", "tflop"
    steps = [(at, line[seconds]) for at, line in lines[run.job.cold_steps() :]]
    return ended.measured(steps, lines[0][1].get(tflop, 0))
