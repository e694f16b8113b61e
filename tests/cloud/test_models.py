"""Models, LoRAs and latents that are kept in a bucket or on the Hub."""

import random

import pytest
from conftest import MODELS
from hugging_face import TOKEN

UNET = "unet/diffusion_pytorch_model.safetensors"


@pytest.fixture
def sample(brume):
    def latents(model="model", **options):
        brume(
            "generate", "tiny.yml", pretrained_model_name_or_path=model, output="out.safetensors", **options
        )
        return (brume.folder / "out.safetensors").read_bytes()

    return latents


def test_only_the_files_needed_are_downloaded_once_for_each_version(brume, bucket, sample):
    name = "my models/sd #1 [100%]"
    bucket.put_folder(name, brume.folder / "model")
    bucket.put(f"{name}/unet/diffusion_pytorch_model.bin", b"another copy")
    bucket.be_flaky()
    assert sample(f"gs://bucket/{name}/") == sample()
    assert not bucket.asked(r"\.bin")

    bucket.recover()
    bucket.requests.clear()
    bucket.put(f"{name}/{UNET}", (brume.folder / "model" / UNET).read_bytes())
    sample(f"gs://bucket/{name}")
    assert [request.path.split("%2F")[-2] for request in bucket.asked("alt=media")] == ["unet"]
    assert len(bucket.requests) > 3


def test_parts_single_files_loras_and_latents(brume, bucket, sample, photos):
    brume("train", "tiny.yml", train_data_dir=photos, lora_rank=2, run_name="lora")
    brume("export", "model", "single.safetensors")
    brume("export", "model", "gs://bucket/single.safetensors")
    brume("generate", "tiny.yml", output="gs://bucket/start.safetensors")
    (brume.folder / "start.safetensors").write_bytes(bucket.get("start.safetensors"))
    bucket.put_folder("model", brume.folder / "model")
    bucket.put_folder("runs", brume.folder / "runs")

    def options(root):
        return {
            "model": f"{root}single.safetensors",
            "base_model": f"{root}model",
            "vae": f"{root}model/vae",
            "unet_checkpoint": f"{root}model/{UNET}",
            "lora": f"{root}runs/lora/lora.safetensors:0.5",
            "initial_latents": f"{root}start.safetensors",
        }

    assert sample(**options("gs://bucket/")) == sample(**options("")) != sample()


@pytest.mark.parametrize("name", ["owner/model", "hf://owner/model@main", "hf://datasets/owner/zoo@v%2F1/sd"])
def test_a_private_model_on_the_hub(brume, hub, sample, name):
    files = {
        str(f.relative_to(brume.folder / "model")): f.read_bytes() for f in brume.folder.glob("model/**/*.*")
    }
    hub.add("owner/model", files, private=True)
    hub.add("datasets/owner/zoo", {f"sd/{path}": files[path] for path in files}, revision="v/1", private=True)
    output = brume("generate", "tiny.yml", pretrained_model_name_or_path=name, status=2)
    assert all(phrase in output for phrase in ("owner/", "401", "anonymous", "HF_TOKEN"))

    brume.env["HF_TOKEN"] = TOKEN
    hub.be_flaky()
    hub.cdn.be_flaky(every=2)
    assert sample(name) == sample()
    assert hub.cdn.faults_injected > 1


def test_refusals_of_the_hub(brume, hub):
    hub.add("datasets/owner/gated", {"start.safetensors": b"?"}, gated=True)
    options = {"initial_latents": "hf://datasets/owner/gated/start.safetensors"}
    brume.env["HF_TOKEN"] = "hf_secret_of_a_stranger"
    output = brume("generate", "tiny.yml", status=2, **options)
    assert all(phrase in output for phrase in ("is gated", "403", "token in HF_TOKEN", "terms"))
    hub.be_down()
    assert "HTTP 503" in brume("generate", "tiny.yml", status=1, **options)
    brume.env["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in brume("generate", "tiny.yml", status=2, **options)


@pytest.mark.parametrize(
    ("name", "phrase"), [("none", "no files in"), ("none.safetensors", "404, as an anon")]
)
def test_a_missing_model_is_named(brume, name, phrase):
    output = brume("export", f"gs://bucket/{name}", "out", status=2)
    assert f"gs://bucket/{name}" in output
    assert phrase in output


def test_a_large_file_goes_up_and_down_in_pieces_on_few_connections(brume, bucket):
    contents = random.Random(0).randbytes(35 << 20)
    (brume.folder / "model/tokenizer/large.txt").write_bytes(contents)
    bucket.inject([None, "reset", "reset", 503], match="PUT .*large")
    brume("export", "model", "gs://bucket/model")
    bucket.inject(["drop", "drop"], match="large.*alt=media")
    brume("export", "gs://bucket/model", "back")
    assert (brume.folder / "back/tokenizer/large.txt").read_bytes() == contents
    assert sum(len(request.body) for request in bucket.asked("PUT .*large")) < 1.5 * len(contents)
    assert bucket.bytes_served < 1.2 * len(contents)
    assert bucket.connections < len(bucket.requests) / 4


def test_maxdiffusions_run_in_a_bucket_is_read_and_left_alone(brume, bucket, photos):
    wan = MODELS.parent / "wan/t2v"
    bucket.put_folder("old/checkpoints", MODELS.parent / "maxdiffusion/checkpoints")
    before = bucket.names()
    brume("export", "gs://bucket/old", "exported", "--base", wan)
    brume("export", wan, "expected")
    weights = "transformer/diffusion_pytorch_model.safetensors"
    assert (brume.folder / "exported" / weights).read_bytes() == (
        brume.folder / "expected" / weights
    ).read_bytes()

    output = brume(
        "train", "tiny.yml", train_data_dir=photos, output_dir="gs://bucket", run_name="old", status=2
    )
    assert "gs://bucket/old/checkpoints/9" in output
    assert bucket.names() == before
