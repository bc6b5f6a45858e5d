import os

# Small tensors are faster on one thread, and the commands that tests start must match this process.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from helpers import QUICK, cli, table
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PARTIALLABEL_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def _fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    table(folder / "data.csv")
    cli("fit", folder / "data.csv", "--out", folder / "run", *QUICK)
    return folder


@pytest.fixture
def run(_fitted, tmp_path):
    """A finished run in ./run, moved here together with its ./data.csv."""
    import shutil

    shutil.copytree(_fitted, tmp_path, dirs_exist_ok=True)
    return tmp_path / "run"


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A DINOv2 with random weights in a local folder, so that no download is needed."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=28)
    Dinov2Model(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"crop_size": 28}')
    return folder


@pytest.fixture(scope="session")
def hub():
    """Skips a test when the named pretrained model cannot be had."""
    from partiallabel.encoders.hub import current_revision
    from partiallabel.errors import InputError

    def need(name):
        try:
            current_revision(name)
        except InputError:
            pytest.skip(f"{name} cannot be downloaded")
        return name

    return need
