"""Images as pixels, for a network that trains on them: the one path without feature vectors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from partiallabel.data.images import Framing, Images, decode_squares
from partiallabel.data.table import Table
from partiallabel.encoders import hub
from partiallabel.encoders.backbones import (
    FROM_SCRATCH,
    THUMBNAIL_BACKBONE,
    has_plain_blocks,
    image_backbone,
)
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError, listing, warn
from partiallabel.features.images import pixel_input
from partiallabel.support.settings import Request

if TYPE_CHECKING:
    from partiallabel.support.tracing import Graph

# For CUB-200, the PiCO authors use torchvision's ImageNet weights and its usual crop.
_PAPER_BACKBONE, _PAPER_TEST_CROP = "timm/resnet18.tv_in1k", 0.875
# From scratch, images keep their size within these bounds: CIFAR's side, and one that stays quick.
_SCRATCH_SIDES = 32, 64


def encoder_for(request: Request) -> str:
    """Return the name of the network that would be trained on pixels."""
    if request.own_encoder:
        return "custom"
    if request.paper and not request.encoder_name:
        return _PAPER_BACKBONE if request.fine_tune else "resnet18-cifar"
    return request.encoder_name or THUMBNAIL_BACKBONE


def trains_on_pixels(table: Table, request: Request) -> bool:
    """Return whether a whole network trains on the images, and not a learner on their features.

    `--fine-tune` does so only for the paper's recipe, for `--set frozen`, and for a backbone whose
    last blocks cannot be tuned apart from the others.
    """
    if "image" not in table.by_type:
        return False
    if (name := encoder_for(request)) in ("custom", *FROM_SCRATCH):
        return True
    if not request.fine_tune or name == "mlp":
        return False
    if request.paper or "frozen" in request.overrides:
        return True
    name = hub.hub_name(name) if request.encoder_name else ""  # Both defaults have plain blocks.
    return bool(name) and not has_plain_blocks(name, hub.current_revision(name))


@dataclass
class Pixels:
    """The counterpart of `Features`, with the same methods, for a network that trains on pixels.

    Attributes
    ----------
    column, side, framing
        Which images are used, and how each is made a square of `side` pixels.
    kind
        "custom", "pretrained", or the name of a network that is trained from scratch.
    name, revision
        The pretrained model, if there is one.
    crop
        The side of the part that the network sees, or 0 for the whole square.
    """

    column: str
    side: int
    framing: Framing
    kind: str
    name: str = ""
    revision: str = ""
    crop: int = 0

    @classmethod
    def fit(cls, table: Table, request: Request, extractor: Extractor) -> Self:
        images, column, kind = table.images[0], table["image"].names[0], encoder_for(request)
        if unused := [name for name in table.schema if name != column]:
            warn(
                f"A network that trains on pixels sees only {column!r}. {listing(unused)} are not "
                "used."
            )
        framing = Framing(not request.paper, images.levels())
        side = request.given_settings().image_size
        if kind in ("custom", *FROM_SCRATCH):
            return cls(
                column, side or int(np.clip(images.typical_side(), *_SCRATCH_SIDES)), framing, kind
            )
        backbone = image_backbone(kind, images, extractor.device, side)
        side, crop = backbone.side, 0
        if request.paper:
            side, crop = int(side / _PAPER_TEST_CROP), side
        return cls(column, side, framing, "pretrained", backbone.name, backbone.revision, crop)

    @property
    def schema(self) -> dict[str, str]:
        return {self.column: "image"}

    def transform(self, table: Table, extractor: Extractor) -> np.ndarray:
        """Return the images as bytes, in the shape (rows, 3, side, side)."""
        if not table.images:
            raise InputError("This model was trained on images. Give it images.")
        images = Images(table.images[0].items, self.framing)
        return decode_squares(images, self.side, extractor.progress)

    def trace(self, graph: "Graph", export: dict[str, Any]) -> Any:
        return pixel_input(graph, 3, self.side, self.framing, export)

    def example(self) -> np.ndarray:
        return np.zeros((2, 3, self.side, self.side), np.uint8)

    def means_the_same(self, other: Any) -> bool:
        return bool(self == other)

    def summary(self) -> dict[str, str]:
        return {self.column: f"{self.name or self.kind}, trained on {self.side} pixels"}
