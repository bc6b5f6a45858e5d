"""A transformer's last blocks, as a module that can be tuned while the earlier ones stay frozen."""

import hashlib
import math
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from partiallabel.data.images import Images
from partiallabel.encoders.backbones import (
    KEPT_PATCHES,
    Backbone,
    ImageBackbone,
    TextBackbone,
    TunedBlocks,
)
from partiallabel.encoders.cache import FeatureCache
from partiallabel.errors import InputError
from partiallabel.support.devices import has_bfloat16
from partiallabel.support.machine import threads
from partiallabel.support.progress import Progress

_DROPPED_TOKENS = 0.1  # A view drops few of a text's tokens, since one word can decide its class.
_TUNED_SHARE = 0.75  # On validation photos, this share of the change did better than all or half.
_TEXTS_AT_ONCE = 8  # Fewer would leave the matrix products too small to be quick.
_IMAGES_AT_ONCE = 16  # This bounds the memory of the activations.
_LARGEST_HALF = float(np.finfo(np.float16).max)


def blocks_of(network: nn.Module) -> Any:
    """Return the list of the network's blocks, which is the list with the most parameters."""
    lists = [part for part in network.modules() if isinstance(part, nn.ModuleList | nn.Sequential)]
    return max(lists, key=lambda part: sum(weight.numel() for weight in part.parameters()))


def _flat(blocks: nn.Module) -> np.ndarray:
    return parameters_to_vector(blocks.parameters()).detach().cpu().numpy()


def _digest(weights: np.ndarray) -> str:
    return hashlib.sha256(weights.tobytes()).hexdigest()[:24]


def load_tuned(network: nn.Module, tuned: TunedBlocks, name: str) -> None:
    """Put the tuned weights into the last blocks of the pretrained network `name`."""
    blocks = blocks_of(network)[-tuned.blocks :]
    if _digest(_flat(blocks)) != tuned.replaces:
        raise InputError(
            f"The last blocks of {name} are not laid out as they were when they were tuned. "
            "Install the version of transformers that made the run, or fit again."
        )
    vector_to_parameters(torch.tensor(tuned.weights), blocks.parameters())


class LastBlocks(ABC):
    """A backbone of which only the last blocks train, together with the examples that it reads.

    `cells` holds the examples, in the shape (rows, columns, ...).
    """

    def __init__(self, backbone: Backbone, cells: np.ndarray, device: torch.device) -> None:
        self.cells, self.device = cells, device
        self.network = backbone.module().to(device).requires_grad_(False)
        self.blocks = blocks_of(self.network)[-backbone.blocks_to_tune :].requires_grad_(True)
        self._pretrained = _flat(self.blocks)
        self._half = backbone.precision == "bfloat16" and has_bfloat16(device)

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._half)

    def vectors(self, rows: np.ndarray, random: np.random.Generator) -> Tensor:
        """Return the vectors of a random view of each row, with its columns side by side."""
        with self._precision():
            parts = [self._view(items, random) for items in self.cells[rows].swapaxes(0, 1)]
        return torch.cat(parts, dim=1).float()

    @abstractmethod
    def _view(self, items: np.ndarray, random: np.random.Generator) -> Tensor:
        """Return the vectors of a random view of some cells of one column."""

    def weights(self) -> np.ndarray:
        return _flat(self.blocks)

    def move_back(self) -> None:
        """Move the tuned weights part of the way back to the pretrained ones.

        The result holds up better on data unlike the training rows (Wortsman et al. 2022, WiSE-FT).
        """
        weights = self._pretrained + _TUNED_SHARE * (self.weights() - self._pretrained)
        vector_to_parameters(torch.from_numpy(weights).to(self.device), self.blocks.parameters())

    def tuned(self, weights: np.ndarray) -> TunedBlocks:
        return TunedBlocks(len(self.blocks), _digest(self._pretrained), _digest(weights), weights)


class _Reached(Exception):
    """It ends a forward pass at the first tuned block, and carries that block's tokens."""


def _stop(block: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    raise _Reached(inputs[0])


class ImageBlocks(LastBlocks):
    """The last blocks of a vision transformer, which read the cached tokens of the earlier ones.

    A view keeps a random share of the patches (Li et al. 2023, FLIP), so it also saves time. Tokens
    that have left the cache are computed again.
    """

    def __init__(self, backbone: ImageBackbone, cells: np.ndarray, device: torch.device) -> None:
        super().__init__(backbone, cells, device)
        self._backbone, first = backbone, -len(self.blocks)
        self._cache = FeatureCache(f"{backbone.signature} {first}", "tokens")
        self._frozen = deepcopy(self.network)
        blocks_of(self._frozen)[first].register_forward_pre_hook(_stop)
        # The network that trains embeds one blank image, whose tokens the hook then replaces.
        del blocks_of(self.network)[:first]
        self._blank = torch.zeros(1, 3, backbone.side, backbone.side, device=device)
        self._shape = self._frozen_tokens(self._blank).shape[1:]
        self._input = torch.empty(0)
        self.blocks[0].register_forward_pre_hook(lambda _, inputs: (self._input, *inputs[1:]))

    def _frozen_tokens(self, pixels: Tensor) -> np.ndarray:
        try:
            with torch.no_grad():
                self._frozen(pixels)
        except _Reached as reached:
            tokens = reached.args[0].float().clamp(-_LARGEST_HALF, _LARGEST_HALF)
        return np.asarray(tokens.half().cpu())

    def tokens(self, items: np.ndarray) -> np.ndarray:
        """Return the images' tokens before the tuned blocks, (images, tokens, width), as halves."""
        images, side = Images(items, self._backbone.framing), self._backbone.side
        digests = [images.digest(row) for row in range(len(images))]
        packed: list[Any] = self._cache.get(digests)
        if missing := [row for row, tokens in enumerate(packed) if tokens is None]:
            with ThreadPoolExecutor(threads()) as pool:
                squares = np.stack(list(pool.map(lambda row: images.square(row, side), missing)))
            pixels = torch.from_numpy(squares).to(self.device).permute(0, 3, 1, 2) / 255
            # The cache stores four bytes a number, and so each of its numbers holds two halves.
            fresh = self._frozen_tokens(pixels).reshape(len(missing), -1).view(np.float32)
            self._cache.put([digests[row] for row in missing], fresh)
            for row, tokens in zip(missing, fresh, strict=True):
                packed[row] = tokens
        return np.stack(packed).view(np.float16).reshape(-1, *self._shape)

    def from_tokens(self, tokens: np.ndarray) -> Tensor:
        """Return the vectors that the last blocks and the pooling make of `tokens`."""
        self._input = torch.from_numpy(tokens).to(self.device).float()
        vectors: Tensor = self.network(self._blank)
        return vectors

    def cache_features(self, backbone: Backbone, cells: np.ndarray, progress: Progress) -> None:
        """Cache the vectors of `cells` as those of `backbone`, whose last blocks these must be.

        The vectors are made from the cached tokens, so the earlier blocks see each image only once.
        """
        features, items = FeatureCache(backbone.signature), np.concatenate(cells.swapaxes(0, 1))
        with progress.task("Running the backbone", len(items)) as advance, torch.no_grad():
            for start in range(0, len(items), _IMAGES_AT_ONCE):
                images = Images(items[start : start + _IMAGES_AT_ONCE], self._backbone.framing)
                digests = [images.digest(row) for row in range(len(images))]
                if any(vector is None for vector in features.get(digests)):
                    with self._precision():
                        vectors = self.from_tokens(self.tokens(images.items))
                    features.put(digests, vectors.float().cpu().numpy())
                advance(len(images))

    def _view(self, items: np.ndarray, random: np.random.Generator) -> Tensor:
        tokens = self.tokens(items)
        # The patches form a square, and any class token and registers stand before them.
        patches = math.isqrt(tokens.shape[1]) ** 2
        leading, order = tokens.shape[1] - patches, random.random(tokens.shape[:2])
        order[:, :leading] = np.arange(-leading, 0)
        kept = order.argsort(axis=1)[:, : leading + math.ceil(KEPT_PATCHES * patches)]
        return self.from_tokens(tokens[np.arange(len(tokens))[:, None], kept])


class TextBlocks(LastBlocks):
    """The last blocks of a text model.

    A view is one piece of a text, less a few of its tokens, under the model's own dropout. Nothing
    is cached, because a dropped word must be hidden from the earlier blocks too.
    """

    def __init__(self, backbone: TextBackbone, cells: np.ndarray, device: torch.device) -> None:
        super().__init__(backbone, cells, device)
        self._tokens = backbone.tokens
        self.blocks.train()

    def _view(self, items: np.ndarray, random: np.random.Generator) -> Tensor:
        tokens, views = self._tokens, []
        for ids in tokens.ids(items.tolist()):
            pieces, masks, _ = tokens.pieces(ids[None], np.ones_like(ids)[None])
            chosen = random.integers(len(pieces))
            piece = pieces[chosen][masks[chosen] > 0]
            kept = random.random(len(piece)) >= _DROPPED_TOKENS
            kept[: tokens.before] = kept[len(piece) - tokens.after :] = True
            views.append(torch.from_numpy(piece[kept] if kept.any() else piece))
        # On a CPU, padding costs more than several passes do, so texts of like length go together.
        order = torch.tensor([len(view) for view in views]).argsort(stable=True)
        parts = order.split(_TEXTS_AT_ONCE if self.device.type == "cpu" else len(views))
        vectors = [self._embedded([views[index] for index in part]) for part in parts]
        return torch.cat(vectors)[order.argsort()]

    def _embedded(self, views: list[Tensor]) -> Tensor:
        padded, mask = (
            nn.utils.rnn.pad_sequence(parts, batch_first=True).to(self.device)
            for parts in (views, [torch.ones_like(view) for view in views])
        )
        vectors: Tensor = self.network(padded, mask)
        return vectors
