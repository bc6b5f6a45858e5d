"""Images, as the features of a frozen backbone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from partiallabel.data.images import Framing, Images
from partiallabel.data.table import Columns
from partiallabel.encoders.backbones import (
    ImageBackbone,
    default_image_backbone,
    has_plain_blocks,
    image_backbone,
)
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.base import Featuriser
from partiallabel.support.settings import Request

if TYPE_CHECKING:
    from partiallabel.support.tracing import Graph


def pixel_input(graph: "Graph", rows: int, side: int, framing: Framing, export: Any) -> Any:
    """Add an input for one column of images to an export, and describe it in `export`.

    A graph's first input is named `input`, and later ones `image`, `image1` and so on.
    """
    taken = sum(name.startswith("image") for name in graph.examples)
    name = f"image{taken or ''}" if graph.examples else "input"
    square = (
        "fitted into the middle of a square of grey 128" if framing.whole else "cut to a square"
    )
    export["preprocessing"] |= {
        "side": side,
        "steps": f"upright RGB; resized bicubically and {square}, of the side; divided by 255",
        "levels": framing.levels,
    }
    export["preprocessing"].setdefault("images", []).append({"input": name})
    return graph.input(name, np.random.default_rng(0).random((rows, 3, side, side), np.float32))


@dataclass
class FrozenImages(Featuriser):
    """A vector for each image, from a pretrained backbone that the learners do not train."""

    backbone: ImageBackbone

    makes: ClassVar[str] = "a pretrained model's embedding of the whole image"
    embeds: ClassVar[bool] = True

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        settings, images = request.given_settings(), Images(columns.values[:, 0])
        name = request.encoder_name or default_image_backbone(images)
        backbone = image_backbone(
            name, images, extractor.device, settings.image_size, settings.precision
        )
        is_alone = extractor.world is None or extractor.world.size == 1
        can_keep_tokens = is_alone and backbone.precision != "int8"
        if (
            request.fine_tune
            and can_keep_tokens
            and has_plain_blocks(backbone.name, backbone.revision)
        ):
            from partiallabel.encoders.blocks import ImageBlocks

            # One pass then gives both the frozen features and the tokens that the tuning reads.
            blocks = ImageBlocks(backbone, columns.values, extractor.device)
            blocks.cache_features(backbone, columns.values, extractor.progress)
        return cls(list(columns.names), backbone)

    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        parts = [extractor.images(self.backbone, items) for _, items in columns.items()]
        for vectors, (_, items) in zip(parts, columns.items(), strict=True):
            vectors[Images(items).missing] = np.nan
        return np.hstack(parts)

    def embed_words(self, words: list[str], extractor: Extractor) -> np.ndarray | None:
        return extractor.captions(self.backbone, [f"a photo of {word}" for word in words])

    def inputs(self) -> list[dict[str, Any]]:
        return []

    def encode_in(self, graph: "Graph", encoded: Any, export: dict[str, Any]) -> Any:
        import onnx

        backbone, vectors = self.backbone, []
        network, rows = onnx.load_from_string(backbone.graph()), export["rows_at_a_time"] or 3
        for name in self.names:
            pixels = pixel_input(graph, rows, backbone.side, backbone.framing, export)
            export["preprocessing"]["images"][-1]["column"] = name
            vectors.append(graph.call(network, pixels))
        return np.concatenate(vectors, axis=1)

    def summary(self) -> dict[str, str]:
        seen = "the whole frame" if self.backbone.framing.whole else "the centre square"
        return dict.fromkeys(self.names, f"{self.backbone.title} on {seen}")
