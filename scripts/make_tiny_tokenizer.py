"""Writes the tokenizer of configs/models/tiny-pixels: every byte, and one token for each of a few words."""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

WORDS = (
    "a an the of photo red green blue yellow purple orange cyan magenta white circle square triangle cross "
    "t shirt top trouser pullover dress coat sandal sneaker bag ankle boot"
)
START, END = "<|startoftext|>", "<|endoftext|>"
FOLDER = Path(__file__).resolve().parents[1] / "configs/models/tiny-pixels/tokenizer"


def byte_alphabet() -> list[str]:
    """A visible character for each byte, in CLIP's order."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    return [chr(code) for code in [*visible, *range(0x100, 0x200 - len(visible))]]


def merged(word: list[str], pair: tuple[str, str]) -> list[str]:
    result: list[str] = []
    for symbol in word:
        if result and (result[-1], symbol) == pair:
            result[-1] += symbol
        else:
            result.append(symbol)
    return result


def learn_merges() -> list[tuple[str, str]]:
    """Joins the commonest pair until every word is whole."""
    words = [[*word[:-1], word[-1] + "</w>"] for word in WORDS.split()]
    merges = []
    while counts := Counter(pair for word in words for pair in pairwise(word)):
        merges.append(counts.most_common(1)[0][0])
        words = [merged(word, merges[-1]) for word in words]
    return merges


def main() -> None:
    alphabet, merges = byte_alphabet(), learn_merges()
    tokens = [*alphabet, *(symbol + "</w>" for symbol in alphabet), *map("".join, merges), START, END]
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    config = {
        "tokenizer_class": "CLIPTokenizer",
        "model_max_length": 16,
        "bos_token": START,
        "eos_token": END,
        "pad_token": END,
        "unk_token": END,
    }
    files = {
        "vocab.json": json.dumps(vocabulary, ensure_ascii=False),
        "merges.txt": "\n".join(["#version: 0.2", *map(" ".join, merges)]),
        "tokenizer_config.json": json.dumps(config, indent=2),
    }
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (FOLDER / name).write_text(contents + "\n", encoding="utf-8")
    print(f"{len(vocabulary)} tokens")


if __name__ == "__main__":
    main()
