"""Writes Fashion-MNIST (Zalando Research, MIT licence) as a folder of 60,000 captioned PNG files."""

import argparse
import gzip
from pathlib import Path

from PIL import Image

SIDE = 28
CAPTIONS = [
    *("a t shirt", "a trouser", "a pullover", "a dress", "a coat"),
    *("a sandal", "a shirt", "a sneaker", "a bag", "an ankle boot"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("destination", type=Path)
    parser.add_argument(
        "--source",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="Debian's dataset-fashion-mnist",
    )
    args = parser.parse_args()

    pixels = gzip.decompress((args.source / "train-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((args.source / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
    args.destination.mkdir(parents=True, exist_ok=True)
    for index, label in enumerate(labels):
        picture = pixels[index * SIDE * SIDE : (index + 1) * SIDE * SIDE]
        Image.frombytes("L", (SIDE, SIDE), picture).save(args.destination / f"{index:05}.png")
        (args.destination / f"{index:05}.txt").write_text(CAPTIONS[label])


if __name__ == "__main__":
    main()
