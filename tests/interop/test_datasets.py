"""Files that datasets, pyarrow, TensorFlow and array-record write train, and those packages read ours."""

import io
import json
import tarfile

import av
import datasets
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import tensorflow as tf
import torch
from array_record.python.array_record_data_source import ArrayRecordDataSource
from array_record.python.array_record_module import ArrayRecordWriter
from conftest import FIXTURES, PHOTOGRAPHS
from PIL import Image
from safetensors.numpy import load_file

SETTINGS = {
    "resolution": 32,
    "activations_dtype": "float32",
    "learning_rate": 1e-3,
    "enable_data_shuffling": False,
}
STEPS = 3
WAN = {"model": FIXTURES.parent / "wan/t2v", "preset": "wan-t2v-1.3b"}
CLIPS = {"height": 32, "width": 48, "num_frames": 9}

# What MaxDiffusion's readers ask of each family's records.
FEATURES = {
    "sd1": {"moments": tf.float32, "clip_embeddings": tf.float32},
    "sdxl": {
        "pixel_values": tf.float32,
        "input_ids": tf.int32,
        "prompt_embeds": tf.float32,
        "text_embeds": tf.float32,
    },
    "flux": {
        "pixel_values": tf.bfloat16,
        "input_ids": tf.bfloat16,
        "text_embeds": tf.float32,
        "prompt_embeds": tf.float32,
        "img_ids": tf.float32,
    },
}


@pytest.fixture
def losses(brume, tmp_path):
    def train(name, model="sd1", preset="sd15", **options):
        options = SETTINGS | {"per_device_batch_size": 2, "max_train_steps": STEPS} | options
        brume("train", preset, pretrained_model_name_or_path=FIXTURES / model, run_name=name, **options)
        lines = (tmp_path / "runs" / name / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line)["learning/loss"] for line in lines]

    return train


def example(**values):
    features = {
        name: tf.train.Feature(bytes_list=tf.train.BytesList(value=[value])) for name, value in values.items()
    }
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def write_tfrecord(file, records, compression=None):
    file.parent.mkdir()
    with tf.io.TFRecordWriter(str(file), compression) as writer:
        for record in records:
            writer.write(record)


def write_array_record(file, records, options):
    writer = ArrayRecordWriter(str(file), options)
    for record in records:
        writer.write(record)
    writer.close()


def write_tar(file, samples):
    with tarfile.open(file, "w") as tar:
        for number, (path, text) in enumerate(samples):
            for suffix, member in {path.suffix: path.read_bytes(), ".txt": text.encode()}.items():
                info = tarfile.TarInfo(f"{number}{suffix}")
                info.size = len(member)
                tar.addfile(info, io.BytesIO(member))


def write_every_format(photos, folder):
    """The options that train on each."""
    rows = [{"image": f"photos/{name}.jpg", "text": text} for name, text in PHOTOGRAPHS.items()]
    contents = [(folder / row["image"]).read_bytes() for row in rows]
    paths = datasets.Dataset.from_list(rows)
    paths.to_json(folder / "lines.jsonl")
    paths.to_json(folder / "lines.jsonl.gz", compression="gzip")
    paths.to_json(folder / "array.json", lines=False)
    paths.to_csv(folder / "table.csv")
    (folder / "list.txt").write_text("".join(f"{row['image']}\t{row['text']}\n" for row in rows))

    images = [{"bytes": data, "path": None} for data in contents]
    embedded = datasets.Dataset.from_dict({"image": images, "text": paths["text"][:]}).cast_column(
        "image", datasets.Image()
    )
    datasets.DatasetDict({"train": embedded, "test": embedded.select([0])}).save_to_disk(folder / "saved")
    for number in range(2):
        embedded.shard(2, number).to_parquet(folder / f"repository/data/train-0000{number}-of-00002.parquet")
    embedded.select([0]).to_parquet(folder / "repository/data/test-00000-of-00001.parquet")
    table = pa.table({"jpg": contents, "prompt": paths["text"][:]})
    pyarrow.parquet.write_table(table, folder / "plain.parquet", row_group_size=3, compression="zstd")
    pyarrow.feather.write_feather(table, folder / "file.arrow")

    write_tar(folder / "shard.tar", [(folder / row["image"], row["text"]) for row in rows])

    records = [
        example(image=data, text=row["text"].encode()) for row, data in zip(rows, contents, strict=True)
    ]
    write_tfrecord(folder / "records/pictures", records)
    write_tfrecord(folder / "packed/pictures.tfrecord.gz", records, "GZIP")
    write_array_record(folder / "pictures.array_record", records, "group_size:3")

    renamed = {"image_column": "jpg", "caption_column": "prompt"}
    files = ["lines.jsonl", "lines.jsonl.gz", "array.json", "table.csv", "list.txt", "shard.tar"]
    return [
        *({"hf_train_files": file} for file in files),
        {"hf_train_files": "plain.parquet", "dataset_name": "parquet", **renamed},
        {"hf_train_files": "file.arrow", **renamed},
        {"train_data_dir": "saved"},
        {"train_data_dir": "repository"},
        {"dataset_name": "repository", "dataset_type": "tf"},
        {"train_data_dir": photos, "dataset_type": "hf"},
        {"train_data_dir": "records", "dataset_type": "tfrecord"},
        {"train_data_dir": "packed"},
        {"grain_train_files": "*.array_record", "dataset_type": "grain"},
    ]


def test_one_dataset_in_every_format_gives_the_same_losses(losses, photos, tmp_path):
    expected = losses("folder", train_data_dir=photos, cache_latents_text_encoder_outputs=False)
    assert losses("cached", train_data_dir=photos) == pytest.approx(expected, rel=1e-5)
    for number, options in enumerate(write_every_format(photos, tmp_path)):
        tolerance = 1e-5 if options.get("dataset_type") == "tf" else 0  # it encodes one at a time
        assert losses(f"format-{number}", **options) == pytest.approx(expected, rel=tolerance, abs=0), options


def as_maxdiffusion_reads(record, model):
    parsed = tf.io.parse_single_example(
        record, dict.fromkeys(FEATURES[model], tf.io.FixedLenFeature([], tf.string))
    )
    return {name: tf.io.parse_tensor(parsed[name], out_type=dtype) for name, dtype in FEATURES[model].items()}


@pytest.mark.parametrize("model", FEATURES)
def test_records_go_both_ways(model, brume, losses, photos, tmp_path):
    options = SETTINGS | {"pretrained_model_name_or_path": FIXTURES / model, "train_data_dir": photos}
    brume("preprocess", "sd15", **options, tfrecords_dir="ours", no_records_per_shard=3)
    brume("preprocess", "sd15", **options, tfrecords_dir="grain", record_format="array_record")
    ours = [
        record.numpy() for record in tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(f"{tmp_path}/ours/*")))
    ]
    source = ArrayRecordDataSource([str(file) for file in (tmp_path / "grain").iterdir()])
    assert [source[i] for i in range(len(source))] == ours
    assert len(ours) == len(PHOTOGRAPHS)

    expected = losses("folder", model, train_data_dir=photos, per_device_batch_size=1, dump_dir="folder")
    seen = load_file(tmp_path / "folder/step-0.safetensors")
    tensors = [as_maxdiffusion_reads(record, model) for record in ours]
    text = {"sd1": "clip_embeddings", "sdxl": "prompt_embeds", "flux": "text_embeds"}[model]
    np.testing.assert_array_equal(tensors[0][text], seen["text"][0])

    # With only MaxDiffusion's features, as TensorFlow writes them.
    theirs = [
        example(**{name: tf.io.serialize_tensor(value).numpy() for name, value in row.items()})
        for row in tensors
    ]
    write_tfrecord(tmp_path / "theirs/file_00-4.tfrec", theirs)
    write_array_record(tmp_path / "theirs.array_record", theirs, "group_size:1")
    actual = losses("theirs", model, train_data_dir="theirs", per_device_batch_size=1, dump_dir="seen")
    assert losses("grain", model, grain_train_files="theirs.array_record", per_device_batch_size=1) == actual
    latents = load_file(tmp_path / "seen/step-0.safetensors")["latents"][0]
    if model == "sd1":
        assert actual == pytest.approx(expected, rel=1e-5)
    elif model == "sdxl":
        np.testing.assert_array_equal(latents, seen["latents"][0])
        np.testing.assert_array_equal(latents, tensors[0]["pixel_values"])
    else:
        channels, height, width = latents.shape
        patches = latents.reshape(channels, height // 2, 2, width // 2, 2).transpose(1, 3, 0, 2, 4)
        np.testing.assert_array_equal(
            patches.reshape(-1, 4 * channels), tf.cast(tensors[0]["pixel_values"], tf.float32)
        )
        assert tensors[0]["img_ids"][1].numpy().tolist() == [0, 0, 1]


def write_clips(folder):
    """Two lengths of video and a still, each with its caption."""
    folder.mkdir()
    random = np.random.default_rng(0)
    samples = []
    for name, frames in {"a.mp4": 30, "b.webm": 12, "c.png": 1, "d.mp4": 20, "e.mkv": 12}.items():
        pixels = random.integers(256, size=(frames, 48, 64, 3), dtype=np.uint8)
        samples.append((folder / name, f"noise for {frames} frames"))
        (folder / name).with_suffix(".txt").write_text(samples[-1][1])
        if frames == 1:
            Image.fromarray(pixels[0]).save(folder / name)
            continue
        with av.open(folder / name, "w") as container:
            codec = "libvpx-vp9" if name.endswith("webm") else "mpeg4"
            stream = container.add_stream(codec, rate=30, width=64, height=48)
            for frame in [*map(av.VideoFrame.from_ndarray, pixels), None]:
                container.mux(stream.encode(frame))
    return samples


def write_every_video_format(samples, folder):
    """The options that train on each."""
    columns = ["image" if path.suffix == ".png" else "video" for path, _ in samples]

    def table(cell):
        return [
            {"video": None, "image": None, "text": text} | {column: cell(path)}
            for column, (path, text) in zip(columns, samples, strict=True)
        ]

    paths = datasets.Dataset.from_list(table(lambda path: f"clips/{path.name}"))
    paths.to_json(folder / "lines.jsonl")
    paths.to_csv(folder / "table.csv")
    (folder / "list.txt").write_text("".join(f"clips/{path.name}\t{text}\n" for path, text in samples))

    features = datasets.Features(
        video=datasets.Video(decode=False), image=datasets.Image(), text=datasets.Value("string")
    )
    embedded = datasets.Dataset.from_list(table(lambda path: {"bytes": path.read_bytes(), "path": path.name}))
    embedded = embedded.cast(features)
    embedded.save_to_disk(folder / "saved")
    embedded.rename_column("video", "clip").to_parquet(
        folder / "repository/data/train-00000-of-00001.parquet"
    )

    write_tar(folder / "shard.tar", samples)
    records = [
        example(**{column: path.read_bytes(), "text": text.encode()})
        for column, (path, text) in zip(columns, samples, strict=True)
    ]
    write_tfrecord(folder / "records/clips.tfrecord", records)
    write_array_record(folder / "clips.array_record", records, "group_size:1")
    return [
        *({"hf_train_files": file} for file in ["lines.jsonl", "table.csv", "list.txt", "shard.tar"]),
        {"train_data_dir": "saved"},
        {"train_data_dir": "repository", "video_column": "clip"},
        {"dataset_name": "repository", "video_column": "clip", "dataset_type": "tf"},
        {"train_data_dir": "clips", "dataset_type": "hf"},
        {"train_data_dir": "records"},
        {"grain_train_files": "*.array_record"},
    ]


def test_videos_in_every_format_give_the_same_losses(losses, tmp_path):
    samples = write_clips(tmp_path / "clips")
    expected = losses("folder", **WAN, **CLIPS, train_data_dir="clips", dump_dir="seen")
    lengths = [
        load_file(tmp_path / f"seen/step-{step}.safetensors")["latents"].shape[2] for step in range(STEPS)
    ]
    assert lengths == [3, 2, 1]
    for number, options in enumerate(write_every_video_format(samples, tmp_path)):
        assert losses(f"format-{number}", **WAN, **CLIPS, **options) == pytest.approx(expected, rel=1e-4), (
            options
        )


def test_a_video_folder_has_the_captions_that_datasets_reads(losses, tmp_path):
    (tmp_path / "hub").mkdir()
    videos = [(path, text) for path, text in write_clips(tmp_path / "hub/train") if path.suffix == ".mp4"]
    for path in {*(tmp_path / "hub/train").iterdir()} - {path for path, _ in videos}:
        path.unlink()
    rows = [{"file_name": path.name, "text": text} for path, text in videos]
    datasets.Dataset.from_list(rows).to_csv(tmp_path / "hub/train/metadata.csv")
    theirs = datasets.load_dataset("videofolder", data_dir=tmp_path / "hub", cache_dir=tmp_path / "cache")

    losses("run", **WAN, **CLIPS, dataset_name="hub", max_train_steps=1, dump_dir="seen")
    seen = json.loads((tmp_path / "seen/step-0.json").read_text())["samples"]
    assert [sample["caption"] for sample in seen] == theirs["train"].data["text"].to_pylist()


def test_pusa_becomes_the_records_that_maxdiffusion_reads(brume, losses, tmp_path):
    config = json.loads((WAN["model"] / "transformer/config.json").read_text())
    (tmp_path / "pusa/train").mkdir(parents=True)
    generator = torch.Generator().manual_seed(0)
    samples = {}
    for name in ["a.mp4", "b.mp4"]:
        latents = torch.randn(config["in_channels"], 3, 4, 6, generator=generator).bfloat16()
        text = torch.randn(1, 512, config["text_dim"], generator=generator).bfloat16()
        samples[name] = {"latents": latents, "encoder_hidden_states": text[0]}
        saved = {"latents": latents, "prompt_emb": {"context": text}, "image_emb": {}}
        torch.save(saved, tmp_path / f"pusa/train/{name}.tensors.pth")
    (tmp_path / "pusa/metadata.csv").write_text("file_name,text\na.mp4,one\nb.mp4,two\n")

    brume("preprocess", WAN["preset"], train_data_dir="pusa", tfrecords_dir="records")
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{tmp_path}/records/*"))
    for record, sample in zip(records, samples.values(), strict=True):
        parsed = tf.io.parse_single_example(
            record, dict.fromkeys(sample, tf.io.FixedLenFeature([], tf.string))
        )
        for name, expected in sample.items():
            np.testing.assert_array_equal(tf.io.parse_tensor(parsed[name], tf.float32), expected.float())
    direct = losses("direct", **WAN, **CLIPS, train_data_dir="pusa")
    assert losses("converted", **WAN, **CLIPS, train_data_dir="records") == direct
