"""Running a frozen backbone over images or texts, through the cache."""

import hashlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from partiallabel.data.images import Images
from partiallabel.encoders import hub
from partiallabel.encoders.backbones import (
    MULTILINGUAL_BACKBONE,
    Backbone,
    ImageBackbone,
    TextBackbone,
)
from partiallabel.encoders.cache import FeatureCache
from partiallabel.errors import counted, warn
from partiallabel.support.install import require_backbones
from partiallabel.support.machine import threads
from partiallabel.support.progress import SILENT, Progress

_CHUNK = 256  # The cache is written after so many rows, which is the most that a kill can lose.
_CPU_BATCH, _MOST_TEXTS = 16, 64  # These bound the memory of a batch's activations.
_MOST_UNKNOWN = 0.2  # With a larger share of unknown tokens, different texts get like vectors.

# A network takes batches, each a tuple of its inputs, and returns each batch's vectors.
Network = Callable[[list[Any]], list[np.ndarray]]


@dataclass(frozen=True)
class Extractor:
    """The runner of frozen backbones. It loads a network only for what the cache lacks.

    Attributes
    ----------
    device_name
        The value of --device.
    progress
        It shows the user how far the extraction is.
    world
        The processes that work together, if there are several. Each extracts its share of the
        examples, and all get the whole.
    """

    device_name: str = "auto"
    progress: Progress = SILENT
    world: Any = None

    @property
    def device(self) -> Any:
        from partiallabel.support.devices import choose_device

        return self.world.device if self.world else choose_device(self.device_name)

    def images(self, backbone: ImageBackbone, items: np.ndarray) -> np.ndarray:
        """Return a vector for each of the items of `Images`."""
        require_backbones("A model of images")
        images, network = Images(items, backbone.framing), cache(lambda: self._network(backbone))

        def embed(rows: np.ndarray) -> np.ndarray:
            with ThreadPoolExecutor(threads()) as pool:
                squares = np.stack(
                    list(pool.map(lambda row: images.square(row, backbone.side), rows))
                )
            pixels, size = squares.transpose(0, 3, 1, 2), self._batch_size(backbone)
            batches = [pixels[start : start + size] for start in range(0, len(rows), size)]
            return np.concatenate(network()([(batch / np.float32(255),) for batch in batches]))

        return self._cached(backbone, len(images), images.digest, embed)

    def texts(self, backbone: TextBackbone, items: np.ndarray) -> np.ndarray:
        """Return a vector for each text, and warn of texts that the model reads badly."""
        require_backbones("A model of texts")
        places: dict[str, int] = {}
        place = [places.setdefault(text, len(places)) for text in items]
        texts, network = np.array(list(places), object), cache(lambda: self._network(backbone))
        tally = Counter[str]()

        def digest(row: int) -> bytes:
            return hashlib.sha256(texts[row].encode(errors="replace")).digest()

        def embed(rows: np.ndarray) -> np.ndarray:
            tokens, pieces = backbone.tokens, []
            for ids in tokens.ids(texts[rows].tolist()):
                cut = len(ids) > backbone.pieces * tokens.room
                tally.update(tokens=len(ids), unknown=(ids == tokens.unknown).sum(), cut=int(cut))
                pieces.append(tokens.pieces(ids[None], np.ones_like(ids)[None])[:2])
            if backbone.precision == "int8":  # A text's pieces go together, as in its export.
                vectors = network()(pieces)
            else:
                size = min(self._batch_size(backbone), _MOST_TEXTS)
                vectors = _by_length(network(), pieces, size)
            return np.stack([piece_vectors.mean(axis=0) for piece_vectors in vectors])

        vectors = self._cached(backbone, len(texts), digest, embed)
        if tally["unknown"] > _MOST_UNKNOWN * tally["tokens"]:
            is_multilingual = backbone.name == MULTILINGUAL_BACKBONE
            other = "and a model for their language" if is_multilingual else MULTILINGUAL_BACKBONE
            warn(
                f"{backbone.name} does not know many of the words in these texts, so different "
                f"texts get nearly the same features. Fit again with --encoder {other}."
            )
        if tally["cut"]:
            warn(
                f"{counted(tally['cut'], 'text is', 'texts are')} read only up to the limit of "
                f"{backbone.pieces * backbone.tokens.room:,} tokens. Split longer ones into rows."
            )
        return vectors[place]

    def captions(self, backbone: ImageBackbone, texts: list[str]) -> np.ndarray | None:
        """Embed texts beside the images, or return None if the backbone has no text half."""
        if hub.image_settings(backbone.name, backbone.revision)["family"] not in ("siglip", "clip"):
            return None

        def digest(row: int) -> bytes:
            return hashlib.sha256(f"caption {texts[row].lower()}".encode(errors="replace")).digest()

        def embed(rows: np.ndarray) -> np.ndarray:
            from partiallabel.encoders.image_models import embed_captions

            captions = [texts[row] for row in rows]
            return np.asarray(embed_captions(backbone.name, backbone.revision, captions))

        return self._cached(backbone, len(texts), digest, embed)

    def _batch_size(self, backbone: Backbone) -> int:
        if backbone.precision == "int8":
            return 1
        return _CPU_BATCH if self.device.type == "cpu" else _CHUNK

    def _network(self, backbone: Backbone) -> Network:
        if backbone.precision == "int8":
            return _on_threads(backbone.graph())
        import torch

        from partiallabel.support.devices import has_bfloat16

        network = backbone.module().to(device := self.device)
        # A run from other hardware may get single precision here.
        half = backbone.precision == "bfloat16" and has_bfloat16(device)

        def run(batch: tuple[np.ndarray, ...]) -> np.ndarray:
            with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, enabled=half):
                vectors = network(*(torch.from_numpy(part).to(device) for part in batch))
            return np.asarray(vectors.float().cpu())

        return lambda batches: list(map(run, batches))

    def _cached(
        self,
        backbone: Backbone,
        count: int,
        digest: Callable[[int], bytes],
        embed: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Return the vectors of `count` rows, calling `embed` on those that the cache lacks.

        `digest` gives the hash of a row's content, under which its vector is stored.
        """
        share = self.world.share(count) if self.world else np.arange(count)
        stored, result, reused = FeatureCache(backbone.signature), np.empty((0, 0), np.float32), 0
        with self.progress.task("Extracting features", len(share)) as advance:
            for start in range(0, len(share), _CHUNK):
                rows = share[start : start + _CHUNK]
                vectors = stored.get(digests := list(map(digest, rows)))
                if missing := [i for i, vector in enumerate(vectors) if vector is None]:
                    stored.put([digests[i] for i in missing], fresh := embed(rows[missing]))
                    for i, vector in zip(missing, fresh, strict=True):
                        vectors[i] = vector
                if start == 0:
                    result = np.empty((len(share), np.size(np.array(vectors[0]))), np.float32)
                result[start : start + _CHUNK] = vectors
                reused += len(rows) - len(missing)
                advance(len(rows))
        self.progress.say(
            f"Features from {backbone.title}: {reused:,} of {len(share):,} were cached."
        )
        return self.world.gather_array(result, count) if self.world else result


def _on_threads(graph: bytes) -> Network:
    """Return a network that runs each batch on one thread, which beats all threads on each."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [graph_input.name for graph_input in session.get_inputs()]

    def run(batch: tuple[np.ndarray, ...]) -> np.ndarray:
        return session.run(None, dict(zip(names, batch, strict=True)))[0]

    def run_all(batches: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
        with ThreadPoolExecutor(threads()) as pool:
            return list(pool.map(run, batches))

    return run_all


def _by_length(network: Network, texts: list[Any], size: int) -> list[np.ndarray]:
    """Return the vectors of each text's pieces. Batches of like length need less padding."""
    pieces = [np.stack(piece) for ids, mask in texts for piece in zip(ids, mask, strict=True)]
    order, batches = np.argsort([piece.shape[1] for piece in pieces], kind="stable"), []
    for start in range(0, len(order), size):
        batch = [pieces[index] for index in order[start : start + size]]
        padded = [
            np.pad(piece, ((0, 0), (0, batch[-1].shape[1] - piece.shape[1]))) for piece in batch
        ]
        batches.append(tuple(np.stack(padded, axis=1)))
    vectors = np.concatenate(network(batches))[np.argsort(order)]
    bounds = np.cumsum([0, *(len(ids) for ids, _ in texts)])
    return [vectors[start:end] for start, end in pairwise(bounds)]
