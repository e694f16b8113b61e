import os
import subprocess
from pathlib import Path

import pytest
from PIL import Image
from skimage import data

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/models"
PHOTOGRAPHS = {
    "astronaut": "an astronaut in an orange suit, in front of a flag",
    "chelsea": "a close-up of a tabby cat",
    "coffee": "a cup of espresso on a wooden table",
    "rocket": "a rocket on its launch pad at dusk",
}


@pytest.fixture
def brume(tmp_path):
    """Runs the program in the test's folder: brume("train", "sd15", key=value)."""

    def run(*words, **options):
        settings = [f"{key}={value}" for key, value in options.items()]
        subprocess.run([os.environ["BRUME"], *words, *settings], cwd=tmp_path, check=True)

    return run


@pytest.fixture(params=["sd1", "sd2", "sdxl", "flux"])
def tiny_model(request):
    return FIXTURES / request.param


@pytest.fixture
def external_data():
    if not os.environ.get("BRUME_TEST_DATA"):
        pytest.skip("BRUME_TEST_DATA is not set")
    return Path(os.environ["BRUME_TEST_DATA"])


@pytest.fixture
def photos(tmp_path):
    """scikit-image's sample photographs, with model-labelled captions."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for name, caption in PHOTOGRAPHS.items():
        Image.fromarray(getattr(data, name)()).save(folder / f"{name}.jpg", quality=95)
        (folder / f"{name}.txt").write_text(caption)
    return folder
