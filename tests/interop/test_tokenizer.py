"""The ids that training sees, on CLIP's and T5's real vocabularies and on one of UMT5's make, against
transformers'."""

import json
import random
import shutil

import ftfy
import pytest
import sentencepiece
import tokenizers
import torch
import transformers
from conftest import FIXTURES
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from PIL import Image
from safetensors.torch import load_file

COUNT = 4000
LENGTH = 77
PIECES = [
    *"a photo of the Cat DOG it's WE'LL they've don't rock'n'roll 1girl 2027 3.14 1,000 4k x² ½ ٣ Ⅻ".split(),
    *"café cafe\u0301 naïve Ångström Straße ẞ İstanbul ΟΔΟΣ Привет ǅ ﬁne ＦＵＬＬ Việt &amp; Ã©".split(),
    *"東京の夜景 一只猫 고양이 한글 ｶﾀｶﾅ مرحبا שלום नमस्ते สวัสดี".split(),
    *"😀 👩‍👩‍👧 🇯🇵 ❤️ 👍🏽 © → €5 <|endoftext|> <|STARTOFTEXT|> <|EndOfText|> </w>".split(),
    *"! !!! ?! ... , ; (masterpiece:1.2) [x] “quoted” it’s — _ # @ \\ / ' \"".split(),
    *"</s> <pad> <unk> <extra_id_0> <extra_id_99> <extra_id_100> ▁ ▁▁a 000000 ------".split(),
    *"色调艳丽，过曝（字幕）！ ŉ ĳ ﬅ".split(),
    *"&amp;amp; &lt;b&gt; &eacute; &#8217; &#x1F600; &copy. R&D &nbsp; &HELLIP;".split(),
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
    words = [token.removesuffix("</w>").removeprefix("▁") for token in sorted(vocabulary)]
    words = [word for word in words if word.isascii()]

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


def copy_with_tokenizer(family, model, name, *sources):
    shutil.copytree(FIXTURES / family, model, ignore=shutil.ignore_patterns(name))
    (model / name).mkdir()
    for folder in sources:
        for file in folder.iterdir():
            shutil.copyfile(file, model / name / file.name)
    return model


def assert_same_ids(brume, folder, tokenizer, preset, tensor, captions=None, clean=str, **options):
    captions = captions or make_captions(tokenizer.get_vocab())
    (folder / "data").mkdir()
    Image.new("RGB", (16, 16)).save(folder / "data/a.png")
    rows = (json.dumps({"file_name": "a.png", "text": caption}) for caption in captions)
    (folder / "data/metadata.jsonl").write_text("\n".join(rows))
    brume(
        "train",
        preset,
        pretrained_model_name_or_path="model",
        train_data_dir="data",
        per_device_batch_size=100,
        gradient_accumulation_steps=COUNT // 100,
        max_train_steps=1,
        enable_data_shuffling=False,
        cache_latents_text_encoder_outputs=False,
        dump_dir="dump",
        **(options if "height" in options else options | {"resolution": 16}),
    )

    ours = load_file(folder / "dump/step-0.safetensors")[tensor]
    theirs = tokenizer(
        [clean(caption.removeprefix("\ufeff")) for caption in captions],  # a byte order mark is not text
        padding="max_length",
        max_length=LENGTH,
        truncation=True,
        return_tensors="pt",
    ).input_ids
    assert ours.shape == theirs.shape == (COUNT, LENGTH)
    assert [
        caption for caption, a, b in zip(captions, ours, theirs, strict=True) if not torch.equal(a, b)
    ] == []


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("published", ["sd15", "sd21"])
def test_clip_ids_match_transformers(brume, tmp_path, external_data, published, resaved):
    sources = [external_data / "models" / published / "tokenizer", external_data / "tokenizers/clip"]
    model = copy_with_tokenizer("sd1", tmp_path / "model", "tokenizer", *sources)
    tokenizer = transformers.CLIPTokenizer.from_pretrained(model / "tokenizer")
    if resaved:
        shutil.rmtree(model / "tokenizer")
        tokenizer.save_pretrained(model / "tokenizer")
    config = transformers.CLIPTextConfig.from_pretrained(model / "text_encoder", vocab_size=len(tokenizer))
    transformers.CLIPTextModel(config).save_pretrained(model / "text_encoder")
    assert_same_ids(brume, tmp_path, tokenizer, "sd15", "token_ids")


@pytest.mark.parametrize("resaved", [False, True])
def test_t5_ids_match_transformers(brume, tmp_path, external_data, resaved):
    sources = [external_data / "models/flux-dev/tokenizer_2", external_data / "tokenizers/t5"]
    model = copy_with_tokenizer("flux", tmp_path / "model", "tokenizer_2", *sources)
    tokenizer = transformers.T5Tokenizer.from_pretrained(model / "tokenizer_2")
    if resaved:  # which leaves no spiece.model
        shutil.rmtree(model / "tokenizer_2")
        tokenizer.save_pretrained(model / "tokenizer_2")
    config = transformers.T5Config.from_pretrained(model / "text_encoder_2", vocab_size=len(tokenizer))
    transformers.T5EncoderModel(config).save_pretrained(model / "text_encoder_2")
    assert_same_ids(brume, tmp_path, tokenizer, "flux-dev", "token_ids_2", max_caption_tokens=LENGTH)


def write_umt5_tokenizer(folder, captions, byte_fallback):
    """Gives transformers' T5Tokenizer of it, with the <unk> and the bytes that this class overlooks."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(captions),
        model_prefix=folder / "spiece",
        vocab_size=3000,
        character_coverage=0.98,
        normalization_rule_name="identity",
        byte_fallback=True,
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
        minloglevel=2,
    )
    tokenizer = transformers.T5Tokenizer.from_pretrained(folder)
    pieces = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["vocab"]
    tokenizer.backend_tokenizer.model = tokenizers.models.Unigram(list(map(tuple, pieces)), 3, byte_fallback)
    return tokenizer


@pytest.mark.parametrize(
    ("files", "byte_fallback"),
    [(["spiece.model"], True), (["tokenizer.json"], True), (["spiece.model", "tokenizer.json"], False)],
)
def test_wans_ids_match_diffusers(brume, tmp_path, files, byte_fallback):
    model = shutil.copytree(FIXTURES / "../wan/t2v", tmp_path / "model")
    words = [piece for piece in PIECES if "&" not in piece]
    captions = [
        caption if ftfy.fix_text(caption) == ftfy.fix_text(caption, fix_encoding=False) else "wrongly encoded"
        for caption in (text.replace("Ã©", "") for text in make_captions(words))
    ]
    tokenizer = write_umt5_tokenizer(model / "tokenizer", captions, byte_fallback)
    tokenizer.save_pretrained(model / "tokenizer")
    for file in {"spiece.model", "tokenizer.json"} - set(files):
        (model / "tokenizer" / file).unlink()
    config = transformers.UMT5Config.from_pretrained(model / "text_encoder", vocab_size=len(tokenizer))
    transformers.UMT5EncoderModel(config).save_pretrained(model / "text_encoder")
    sizes = {"height": 16, "width": 16, "num_frames": 1, "max_caption_tokens": LENGTH}
    assert_same_ids(brume, tmp_path, tokenizer, "wan-t2v-1.3b", "token_ids", captions, prompt_clean, **sizes)
