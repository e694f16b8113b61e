"""Saves a Stable Diffusion pipeline with random weights, from a folder of its configuration files."""

import argparse
import shutil
from pathlib import Path

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, help="a diffusers folder, which need not have weights")
    parser.add_argument("destination", type=Path)
    parser.add_argument("--vocabulary", type=Path, help="a folder with vocab.json and merges.txt")
    args = parser.parse_args()

    torch.manual_seed(0)
    for name, model in {"unet": UNet2DConditionModel, "vae": AutoencoderKL}.items():
        model.from_config(model.load_config(args.configs / name)).save_pretrained(args.destination / name)
    text_encoder = CLIPTextModel(CLIPTextConfig.from_pretrained(args.configs / "text_encoder"))
    text_encoder.save_pretrained(args.destination / "text_encoder")
    # The original files replace the saved ones, in which the libraries have filled in every default.
    ignore = shutil.ignore_patterns("*.safetensors", "*.bin", "*.ckpt")
    copy = shutil.copyfile  # without the permissions
    shutil.copytree(args.configs, args.destination, ignore=ignore, copy_function=copy, dirs_exist_ok=True)
    if args.vocabulary:
        for name in ("vocab.json", "merges.txt"):
            copy(args.vocabulary / name, args.destination / "tokenizer" / name)


if __name__ == "__main__":
    main()
