"""Pretrained weights by name, pinned to a revision, without running the publisher's code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from partiallabel.errors import InputError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Turn the hub's many failures into one message with a way forward."""
    try:
        yield
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"Cannot get the pretrained model {name!r}: {reason}\nCheck the name and the network, "
            "or give --encoder a local folder that holds the model. To train on images from "
            "scratch, without a download, use --encoder small-cnn."
        ) from error


def hub_name(name: str) -> str:
    """Expand a bare timm name such as `resnet50` to its repository."""
    if Path(name).is_dir():
        return str(Path(name).resolve())
    if "/" in name:
        return name
    import timm

    with fetching(name):
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    return str(config.hf_hub_id) if config and config.hf_hub_id else name


def _file(name: str, revision: str | None, filename: str) -> Path:
    if Path(name).is_dir():
        return Path(name) / filename
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, filename, revision=revision))


def current_revision(name: str) -> str:
    """The hub's commit, or for a local folder a hash of its weights."""
    with fetching(name):
        config = _file(name, None, "config.json")
        if not Path(name).is_dir():
            return config.parent.name
        digest = hashlib.sha256(config.read_bytes())
        for weights in sorted(Path(name).glob("*.safetensors")):
            with weights.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:40]


def image_settings(name: str, revision: str) -> dict[str, Any]:
    """The model's family, its pixel statistics and the side that it was trained at."""
    with fetching(name):
        config = json.loads(_file(name, revision, "config.json").read_text())
        if timm_config := config.get("pretrained_cfg"):
            mean, std = timm_config["mean"], timm_config["std"]
            return {
                "family": "timm",
                "mean": mean,
                "std": std,
                "side": timm_config["input_size"][1],
            }
        processor = json.loads(_file(name, revision, "preprocessor_config.json").read_text())
        size = processor.get("crop_size") or processor.get("size") or 224
        return {
            "family": config["model_type"],
            "mean": processor.get("image_mean", IMAGENET_MEAN),
            "std": processor.get("image_std", IMAGENET_STD),
            "side": size if isinstance(size, int) else min(v for v in size.values() if v),
        }


def load_pretrained(name: str, revision: str, **options: Any) -> nn.Module:
    import transformers

    if Path(name).is_dir() and current_revision(name) != revision:
        raise InputError(f"The model in {name} has changed since the fit. Restore it or fit again.")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with fetching(name):
        model: nn.Module = transformers.AutoModel.from_pretrained(
            name, revision=revision, use_safetensors=True, trust_remote_code=False, **options
        )
    return model.float().eval()


class PooledImageModel(nn.Module):
    """Pixels in 0 to 1, (n, 3, side, side) → one vector per image."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, revision: str, **options: Any) -> None:
        super().__init__()
        settings = image_settings(name, revision)
        self.family = settings["family"]
        model: Any = load_pretrained(name, revision, **options)
        self.model = getattr(model, "vision_model", model)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(settings[statistic]).view(1, -1, 1, 1))
        if self.family == "dinov2":
            # Only the class token is read, so the last block's MLP can skip the other tokens.
            model.encoder.layer[-1].mlp.register_forward_pre_hook(_class_token_only)

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=(pixels - self.mean) / self.std)
        hidden: Tensor = output.last_hidden_state
        if self.family in ("timm", "swin", "swinv2") or hidden.ndim == 4:
            return torch.flatten(output.pooler_output, 1)
        # Not the pooler: in a classification checkpoint of ViT its weights are random.
        return hidden[:, 0]


def _class_token_only(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
    return (inputs[0][:, :1],)
