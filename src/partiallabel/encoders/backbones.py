"""Pretrained backbones: what decides an image's or a text's vector, and its ONNX graph."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.data.images import Framing, Images
from partiallabel.encoders import hub
from partiallabel.encoders.tokens import Tokens
from partiallabel.errors import InputError, PartialLabelError
from partiallabel.support import limits
from partiallabel.support.files import cache_folder, write_bytes

PHOTO_BACKBONE = "google/siglip-base-patch16-224"
THUMBNAIL_BACKBONE = "facebook/dinov2-small"

ENGLISH_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FROM_SCRATCH = ("small-cnn", "resnet18-cifar")
# Thumbnails gain little from more pixels a side, and time grows with their square.
_THUMBNAIL = 140
# Building the 8-bit graph takes about as long as 2,000 sentences or 500 images do without it, so a
# lower precision is the default only from these sizes on.
_MANY_CHARACTERS, _MANY_IMAGES = 200_000, 1000
# A tuning sees this share of an image's patches at a time, so that thousands of photos take minutes
# on a CPU. The patches have already attended to each other in the frozen blocks.
KEPT_PATCHES = 0.2
# These image models add a patch's position before the first block, and so can do without patches.
_PLAIN_FAMILIES = re.compile(r"(dinov2(_with_registers)?|vit|deit|(siglip|clip)(_vision_model)?)")
_PLAIN_TIMM = re.compile(r"(vit|deit3?)_(tiny|small|base|large)_patch\d+_(\d+|(reg4_)?dinov2)")
_SAMPLED_TEXTS = 200  # So many tell the mean length well enough for an estimate of time.


@dataclass(frozen=True)
class TunedBlocks:
    """The weights that take the place of those in a backbone's last blocks.

    Attributes
    ----------
    blocks
        The number of blocks.
    replaces
        The digest of the pretrained weights that they replace, in the same order. It shows that
        another version of transformers still lays the blocks out alike.
    digest
        The digest of `weights`.
    weights
        All the blocks' parameters, end to end.
    """

    blocks: int
    replaces: str
    digest: str
    weights: np.ndarray = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Backbone:
    """A model at one revision. Its fields are the key of its features in the cache."""

    name: str
    revision: str
    precision: str = "float32"
    tuned: TunedBlocks | None = None

    blocks_to_tune: ClassVar[int] = 3

    @property
    def signature(self) -> str:
        pretrained = asdict(replace(self, tuned=None))
        del pretrained["tuned"]
        key = json.dumps(pretrained) + (self.tuned.digest if self.tuned else "")
        return hashlib.sha256(key.encode()).hexdigest()[:24]

    @property
    def title(self) -> str:
        return f"{self.name} (fine-tuned)" if self.tuned else self.name

    def trainable(self, device: Any) -> Self:
        """Return the backbone in a precision that can be trained, which 8 bits cannot."""
        if self.precision != "int8":
            return self
        return replace(self, precision=_precision(None, device, "bfloat16"))

    def module(self, **options: Any) -> Any:
        """Load the network as a PyTorch module that gives one vector per example."""
        from partiallabel.encoders.blocks import load_tuned

        network = self._pretrained(**options)
        if self.tuned:
            load_tuned(network, self.tuned, self.name)
        return network

    def _pretrained(self, **options: Any) -> Any:
        raise NotImplementedError

    def tuning_operations(self, cells: np.ndarray, draws: int) -> float:
        """Estimate the floating-point operations of a tuning that draws `draws` rows of `cells`.

        They include the tuned features of all rows. A block of width d takes 24 d² for each token,
        and thrice that to train.
        """
        raise NotImplementedError

    def _size(self, *keys: str, default: int) -> int:
        """Return a number of the model's configuration, which leaves out those of a base model."""
        config = hub.optional_json(self.name, self.revision, "config.json")
        config = config.get("vision_config", config)
        return int(next(filter(None, map(config.get, keys)), default))

    def _block_costs(self) -> tuple[int, int]:
        """Return the operations for one token in the frozen blocks, and in the tuned ones."""
        width = self._size("hidden_size", "dim", "d_model", "num_features", default=768)
        depth = self._size("num_hidden_layers", "n_layers", "num_layers", default=12)
        tuned = min(self.blocks_to_tune, depth)
        return 24 * width**2 * (depth - tuned), 24 * width**2 * tuned

    def _plain_graph(self) -> Any:
        """Return the network as an ONNX model, before any quantising."""
        raise NotImplementedError

    def graph(self) -> bytes:
        """Return the network in ONNX.

        With 8 bits this graph also makes the features of a fit, and takes one example at a time.
        """
        if self.precision != "int8":
            return self._plain_graph().SerializeToString()

        def build() -> bytes:
            from partiallabel.encoders.onnx import quantised

            return quantised(self._plain_graph()).SerializeToString()

        return self._cached("graph", build)

    def _cached(self, name: str, build: Callable[[], bytes]) -> bytes:
        """Return what `build` makes, which is kept on disk behind its checksum for next time."""
        path = cache_folder() / f"{name}-{self.signature}.bin"
        with suppress(OSError):
            stored = path.read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return stored[32:]
        content = build()
        with suppress(PartialLabelError):
            write_bytes(path, hashlib.sha256(content).digest() + content)
        return content


@dataclass(frozen=True, kw_only=True)
class ImageBackbone(Backbone):
    """An image model, which sees each image as a square of `side` pixels."""

    side: int
    framing: Framing

    def _pretrained(self, **options: Any) -> Any:
        from partiallabel.encoders.image_models import PooledImageModel

        network = PooledImageModel(self.name, self.revision, **options)
        network.example(self.side)
        return network

    def tuning_operations(self, cells: np.ndarray, draws: int) -> float:
        frozen, tuned = self._block_costs()
        tokens = cells.shape[1] * (self.side // self._size("patch_size", default=16)) ** 2
        return tokens * (len(cells) * (frozen + tuned) + draws * KEPT_PATCHES * 3 * tuned)

    def _plain_graph(self) -> Any:
        from partiallabel.encoders.onnx import to_graph

        if self.precision == "int8":  # This graph takes one image, so no axis is free.
            network = self.module(attn_implementation="eager")
            return to_graph(network, network.example(self.side), "vector", ())
        pixels = (network := self.module()).example(self.side)["pixels"].repeat(2, 1, 1, 1)
        return to_graph(network, {"pixels": pixels}, "vector", (0,))


@dataclass(frozen=True, kw_only=True)
class TextBackbone(Backbone):
    """A text model. A long text is cut into pieces, and its vector is the mean of theirs.

    Attributes
    ----------
    prefix
        It goes before every piece, for a model that was trained with a prompt.
    pieces
        The most pieces that are read of one text.
    own_modules
        Whether pooling, later layers and length follow the model's own files.
    """

    prefix: str = ""
    pieces: int = limits.TEXT_PIECES
    own_modules: bool = True

    # A text passes through every block anyway, and six gained a point over three on film reviews.
    blocks_to_tune: ClassVar[int] = 6

    @cached_property
    def tokens(self) -> Tokens:
        def build() -> bytes:
            made = Tokens.of(self.name, self.revision, self.prefix, self.pieces, self.own_modules)
            return json.dumps(asdict(made)).encode()

        return Tokens(**json.loads(self._cached("tokens", build)))

    def _pretrained(self, **options: Any) -> Any:
        from partiallabel.encoders.text_models import PooledTextModel

        prompt = self.tokens.before if self.prefix else 0
        return PooledTextModel(self.name, self.revision, self.own_modules, prompt).eval()

    def tuning_operations(self, cells: np.ndarray, draws: int) -> float:
        frozen, tuned = self._block_costs()
        sample = cells[:: len(cells) // _SAMPLED_TEXTS + 1].ravel().tolist()
        lengths = np.array([len(ids) for ids in self.tokens.ids(sample)])
        # Pieces of like length go together, so padding adds little to their mean length.
        padded = np.minimum(lengths, self.tokens.room).mean()
        features = len(cells) * lengths.mean() * (frozen + tuned)
        return float(cells.shape[1] * (features + draws * padded * (frozen + 3 * tuned)))

    def _plain_graph(self) -> Any:
        import torch

        from partiallabel.encoders.onnx import to_graph

        ids = torch.tensor(self.tokens.ids(["a b c d e"])[0]).repeat(2, 1)
        (mask := torch.ones_like(ids))[1, -1] = 0
        return to_graph(self.module(), {"input_ids": ids, "attention_mask": mask}, "vector", (0, 1))


def _precision(requested: str | None, device: Any, on_cpu: str | None) -> str:
    """Return the precision that the user asked for, or else the fastest that suits the device.

    `on_cpu` is the lower precision that pays on a CPU for this model and data, if any does.
    """
    from partiallabel.support.devices import has_bfloat16

    if requested == "bfloat16" and not has_bfloat16(device):
        raise InputError(
            "This hardware does not support precision=bfloat16. Use --set precision=int8 or --set "
            "precision=float32."
        )
    wanted = requested or (on_cpu if device.type == "cpu" else "bfloat16") or "float32"
    return "float32" if wanted == "bfloat16" and not has_bfloat16(device) else wanted


def _prompt(name: str, revision: str) -> str:
    """Return the model's default prompt, or else its prompt for classifying."""
    if name in (ENGLISH_BACKBONE, MULTILINGUAL_BACKBONE):
        return ""  # They have none, and a machine that is offline may lack the file that says so.
    config = hub.optional_json(name, revision, "config_sentence_transformers.json") or {}
    prompts = {key.casefold(): text for key, text in (config.get("prompts") or {}).items()}
    if prompt := prompts.get((config.get("default_prompt_name") or "classification").casefold()):
        return prompt
    # E5's files name none, but its authors ask for this before a text whose vector is a feature.
    is_e5 = re.search(r"(^|[/\\_-])e5-(small|base|large)(-v2|-unsupervised)?$", name, re.I)
    return "query: " if is_e5 else ""


def text_backbone(name: str, size: int, device: Any, precision: str | None = None) -> TextBackbone:
    """Pin `name`, and choose the precision for texts of `size` characters in all."""
    name = hub.hub_name(name)
    revision = hub.current_revision(name)
    worth = name in (ENGLISH_BACKBONE, MULTILINGUAL_BACKBONE) and size >= _MANY_CHARACTERS
    precision = _precision(precision, device, "int8" if worth else None)
    return TextBackbone(
        name=name, revision=revision, precision=precision, prefix=_prompt(name, revision)
    )


def has_plain_blocks(name: str, revision: str) -> bool:
    """Return whether an image model's last blocks can be tuned on some of their cached tokens."""
    config = hub.optional_json(name, revision, "config.json")
    if config.get("pretrained_cfg"):
        return bool(_PLAIN_TIMM.fullmatch(config.get("architecture", "")))
    return bool(_PLAIN_FAMILIES.fullmatch(config.get("model_type", "")))


def default_image_backbone(images: Images) -> str:
    """Choose by the images' size. A thumbnail lacks the detail that is worth SigLIP's cost."""
    return THUMBNAIL_BACKBONE if images.typical_side() <= _THUMBNAIL else PHOTO_BACKBONE


def image_backbone(
    name: str, images: Images, device: Any, side: int | None = None, precision: str | None = None
) -> ImageBackbone:
    """Pin `name`, and choose the side and the precision where they are None."""
    name = hub.hub_name(name)
    revision = hub.current_revision(name)
    settings = hub.image_settings(name, revision)
    dinov2 = settings["family"] == "dinov2"
    if side is None:
        side = _THUMBNAIL if dinov2 and images.typical_side() <= _THUMBNAIL else settings["side"]
    # 8 bits move SigLIP's features by 30% of their spread, and bfloat16 by 2%.
    faster = "int8" if dinov2 else "bfloat16"
    precision = _precision(precision, device, faster if len(images) >= _MANY_IMAGES else None)
    framing = replace(images.framing, levels=images.levels())
    return ImageBackbone(
        name=name, revision=revision, precision=precision, side=side, framing=framing
    )
