"""Frozen backbones in a process that answers many requests."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from partiallabel.encoders.backbones import Backbone
from partiallabel.encoders.extraction import Extractor, Network


@dataclass(frozen=True)
class ResidentExtractor(Extractor):
    """An extractor that keeps its networks loaded, and never opens the feature cache on disk.

    Attributes
    ----------
    networks
        The loaded networks, by their backbone's signature.
    vectors
        The vectors so far, by that signature and the example's digest, so that several models share
        them. The owner clears them after each batch.
    """

    networks: dict[str, Network] = field(default_factory=dict)
    vectors: dict[tuple[str, bytes], np.ndarray] = field(default_factory=dict)

    def _batch_size(self, backbone: Backbone) -> int:
        # Below single precision, the shape of a batch visibly changes how each example is rounded.
        return super()._batch_size(backbone) if backbone.precision == "float32" else 1

    def _network(self, backbone: Backbone) -> Network:
        if (signature := backbone.signature) not in self.networks:
            self.networks[signature] = super()._network(backbone)
        return self.networks[signature]

    def _cached(
        self,
        backbone: Backbone,
        count: int,
        digest: Callable[[int], bytes],
        embed: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        signature = backbone.signature
        keys = [(signature, digest(row)) for row in range(count)]
        if missing := {key: row for row, key in enumerate(keys) if key not in self.vectors}:
            self.vectors.update(zip(missing, embed(np.array([*missing.values()])), strict=True))
        return np.array([self.vectors[key] for key in keys], np.float32)
