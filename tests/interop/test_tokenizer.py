"""The ids that training sees, on CLIP's real vocabulary, against transformers'."""

import json
import random
import shutil

import pytest
import torch
import transformers
from conftest import FIXTURES
from PIL import Image
from safetensors.torch import load_file

COUNT = 4000
PIECES = [
    *"a photo of the Cat DOG it's WE'LL they've don't rock'n'roll 1girl 2027 3.14 1,000 4k x² ½ ٣ Ⅻ".split(),
    *"café cafe\u0301 naïve Ångström Straße ẞ İstanbul ΟΔΟΣ Привет ǅ ﬁne ＦＵＬＬ Việt &amp; Ã©".split(),
    *"東京の夜景 一只猫 고양이 한글 ｶﾀｶﾅ مرحبا שלום नमस्ते สวัสดี".split(),
    *"😀 👩‍👩‍👧 🇯🇵 ❤️ 👍🏽 © → €5 <|endoftext|> <|STARTOFTEXT|> <|EndOfText|> </w>".split(),
    *"! !!! ?! ... , ; (masterpiece:1.2) [x] “quoted” it’s — _ # @ \\ / ' \"".split(),
    *["\u00a0", "\u3000", "\u200b", "\u2028", "\u0085", "\u00ad", "\x0b", "\x1f", "\x7f", "\ufeff"],
]
SCRIPTS = [
    (0x21, 0x24F),
    (0x300, 0x52F),
    (0x2000, 0x206F),
    (0x3041, 0x30FF),
    (0x4E00, 0x9FA5),
    (0x1F600, 0x1F64F),
]


def make_captions(vocabulary):
    generator = random.Random(0)
    words = [token.removesuffix("</w>") for token in vocabulary if token.isascii()]

    def piece():
        kind = generator.random()
        if kind < 0.4:
            return generator.choice(PIECES)
        if kind < 0.85:
            return generator.choice([str, str.title, str.upper])(generator.choice(words))
        return "".join(
            chr(generator.randint(*generator.choice(SCRIPTS))) for _ in range(generator.randint(1, 4))
        )

    lengths = (generator.choice([1, 3, 8, 15, 25, 90]) for _ in range(COUNT))
    return [
        "".join(piece() + generator.choice(["", " ", " ", ", "]) for _ in range(length)) for length in lengths
    ]


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("published", ["sd15", "sd21"])
def test_ids_match_transformers(brume, tmp_path, external_data, published, resaved):
    model = shutil.copytree(FIXTURES / "sd1", tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer"))
    (model / "tokenizer").mkdir()
    for folder in (external_data / "models" / published / "tokenizer", external_data / "tokenizers/clip"):
        for file in folder.iterdir():
            shutil.copyfile(file, model / "tokenizer" / file.name)
    tokenizer = transformers.CLIPTokenizer.from_pretrained(model / "tokenizer")
    if resaved:
        shutil.rmtree(model / "tokenizer")
        tokenizer.save_pretrained(model / "tokenizer")
    config = transformers.CLIPTextConfig.from_pretrained(model / "text_encoder", vocab_size=len(tokenizer))
    transformers.CLIPTextModel(config).save_pretrained(model / "text_encoder")

    captions = make_captions(sorted(tokenizer.get_vocab()))
    (tmp_path / "data").mkdir()
    Image.new("RGB", (16, 16)).save(tmp_path / "data/a.png")
    rows = (json.dumps({"file_name": "a.png", "text": caption}) for caption in captions)
    (tmp_path / "data/metadata.jsonl").write_text("\n".join(rows))
    brume(
        "train",
        "sd15",
        pretrained_model_name_or_path=model,
        train_data_dir="data",
        resolution=16,
        per_device_batch_size=100,
        gradient_accumulation_steps=COUNT // 100,
        max_train_steps=1,
        enable_data_shuffling=False,
        cache_latents_text_encoder_outputs=False,
        dump_dir="dump",
    )

    ours = load_file(tmp_path / "dump/step-0.safetensors")["token_ids"]
    theirs = tokenizer(captions, padding="max_length", truncation=True, return_tensors="pt").input_ids
    assert ours.shape == theirs.shape == (COUNT, 77)
    assert [
        caption for caption, a, b in zip(captions, ours, theirs, strict=True) if not torch.equal(a, b)
    ] == []
