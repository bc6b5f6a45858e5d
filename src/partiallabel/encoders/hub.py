"""Pretrained weights by name, pinned to a revision, without running the publisher's code."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from partiallabel.errors import InputError, listing, shorten

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_UNUSED = re.compile(r"pooler|mask_token|num_batches_tracked|^decoder\.")
# Documents, and weights in formats that are never loaded, are no part of a local model's revision.
_UNREAD = (".md", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".ot", ".onnx", ".gguf")


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Turn the hub's many failures into one message with a way forward."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = shorten(" ".join(str(error).split()) or type(error).__name__, 600)
        remedy = "Check the name and the network"
        if "gated" in reason.casefold():
            remedy = "Accept its terms on its page at huggingface.co, and run `hf auth login`"
        elif ".safetensors" in reason:
            remedy = (
                "Only safetensors weights are loaded, since others can run code. Name another model"
            )
        raise InputError(
            f"Cannot get the pretrained model {name!r}: {reason}\n{remedy}, or give --encoder a "
            "local folder that holds the model. To train on images from scratch, without a "
            "download, use --encoder small-cnn."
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


def file_of(name: str, revision: str | None, filename: str) -> Path:
    """Return the local path of one of a model's files, which is downloaded if need be."""
    if Path(name).is_dir():
        return Path(name) / filename
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, filename, revision=revision))


def optional_json(name: str, revision: str, filename: str) -> Any:
    """Return a file that not every model has, or None if the model is known to lack it.

    An unreachable hub is an error, because the file might change the model's vectors.
    """
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    with fetching(name):
        if Path(name).is_dir():
            if not (Path(name) / filename).exists():
                return None
        elif try_to_load_from_cache(name, filename, revision=revision) is _CACHED_NO_EXIST:
            return None
        try:
            return json.loads(file_of(name, revision, filename).read_bytes())
        except (HfHubHTTPError, LocalEntryNotFoundError) as error:
            # The library wraps a mirror's plain 404 as it wraps a failed connection.
            answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
            if isinstance(answer, HfHubHTTPError) and answer.response.status_code == 404:
                return None
            raise


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def current_revision(name: str) -> str:
    """Return the hub's commit, or for a local folder a hash of its weights and one of the rest."""
    with fetching(name):
        config = file_of(name, None, "config.json")
        if not (folder := Path(name)).is_dir():
            return config.parent.name
        weights = sorted(folder.glob("*.safetensors"))
        network = hashlib.sha256(config.read_bytes() + b"".join(map(_file_digest, weights)))
        rest = hashlib.sha256()
        modules = optional_json(name, "", "modules.json") or []
        for part in sorted({"", *(module["path"] for module in modules)}):
            for path in sorted((folder / part).glob("[!.]*"), key=lambda path: path.name):
                if path.is_file() and path.suffix not in _UNREAD and path not in weights:
                    rest.update(f"{part}/{path.name}".encode() + _file_digest(path))
        return network.hexdigest()[:40] + rest.hexdigest()[:24]


def _check_unchanged(name: str, revision: str) -> None:
    # Runs of formats 1 to 3 hold only the hash of the weights, with which a revision starts.
    if Path(name).is_dir() and not current_revision(name).startswith(revision):
        raise InputError(f"The model in {name} has changed since the fit. Restore it or fit again.")


def image_settings(name: str, revision: str) -> dict[str, Any]:
    """Return the model's family, its pixel statistics and the side that it was trained at."""
    with fetching(name):
        config = json.loads(file_of(name, revision, "config.json").read_bytes())
        if timm_config := config.get("pretrained_cfg"):
            mean, std = timm_config["mean"], timm_config["std"]
            return {
                "family": "timm",
                "mean": mean,
                "std": std,
                "side": timm_config["input_size"][1],
            }
        processor = optional_json(name, revision, "preprocessor_config.json")
        if processor is None:  # A model with a tokenizer too keeps both in one file.
            both = json.loads(file_of(name, revision, "processor_config.json").read_bytes())
            processor = both["image_processor"]
        size = processor.get("crop_size") or processor.get("size") or 224
        flips = bool(processor.get("do_flip_channel_order"))  # MobileViT takes plain BGR.
        normalises = processor.get("do_normalize", not flips)
        return {
            "family": config["model_type"],
            "mean": processor.get("image_mean", IMAGENET_MEAN) if normalises else 0.0,
            "std": processor.get("image_std", IMAGENET_STD) if normalises else 1.0,
            "flips": flips,
            "side": size if isinstance(size, int) else min(v for v in size.values() if v),
        }


@contextmanager
def _quiet() -> Iterator[None]:
    from transformers import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def load_model(name: str, revision: str, **options: Any) -> tuple[Any, bool]:
    """Return the model, and whether the checkpoint held all of its pooler."""
    from transformers import AutoConfig, AutoModel

    _check_unchanged(name, revision)
    # By default transformers fetches and runs kernels from the hub once a model trains on a GPU,
    # and config.json may name one for attention.
    options = {"use_kernels": False, "attn_implementation": None} | options
    source = {"revision": revision, "trust_remote_code": False}
    with fetching(name), _quiet():
        config = AutoConfig.from_pretrained(name, **source)
        # timm saves this, and transformers passes its own as well.
        (getattr(config, "model_args", None) or {}).pop("num_classes", None)
        if config.model_type == "vit_mae":
            config.mask_ratio = 0.0  # It hides patches at random, even when not training.
        model, report = AutoModel.from_pretrained(
            name, config=config, use_safetensors=True, output_loading_info=True, **source, **options
        )
    missing = sorted(report["missing_keys"])
    if needed := [key for key in missing if not _UNUSED.search(key)]:
        raise InputError(
            f"The pretrained model {name!r} lacks the weights {listing(needed, 3)}, which would be "
            "random. Save it again with save_pretrained, or choose another --encoder."
        )
    return model.float().eval(), not any("pooler" in key for key in missing)


def load_tokenizer(name: str, revision: str) -> Any:
    from huggingface_hub import try_to_load_from_cache
    from transformers import AutoTokenizer

    _check_unchanged(name, revision)
    with fetching(name), _quiet():
        # Otherwise it asks the hub about optional files, and retries for minutes when offline.
        on_disk = Path(name).is_dir() or isinstance(
            try_to_load_from_cache(name, "tokenizer.json", revision=revision), str
        )
        tokenizer = AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False, local_files_only=on_disk
        )
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    tokenizer.padding_side = "right"  # So that a text's positions do not depend on its batch.
    return tokenizer
