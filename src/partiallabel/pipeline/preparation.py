"""Choosing the encoder for the examples, and turning them into inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from partiallabel.data.examples import Examples, Table
from partiallabel.data.images import Images
from partiallabel.encoders import backbones, hub
from partiallabel.encoders.inputs import Inputs
from partiallabel.encoders.networks import FROM_SCRATCH, Architecture
from partiallabel.encoders.preprocessing import Extract, Preprocessing, Scaler
from partiallabel.errors import InputError
from partiallabel.pipeline.settings import Request, Training
from partiallabel.plugins import describe, import_object, is_reference
from partiallabel.progress import Progress
from partiallabel.training.world import World


@dataclass(frozen=True)
class Prepared:
    """`architecture` still lacks what a method and its settings decide."""

    preprocessing: Preprocessing
    inputs: Inputs
    architecture: Architecture
    custom: Any = None


def extractor(world: World, progress: Progress) -> Extract:
    """Each process extracts its share of the features, and all get the whole."""

    def extract(backbone: backbones.Backbone, examples: Any) -> np.ndarray:
        own = examples if world.size == 1 else examples.take(world.share(len(examples)))
        return world.gather_array(backbone.features(own, world.device, progress), len(examples))

    return extract


def prepare(
    examples: Examples,
    classes: int,
    request: Request,
    training: Training,
    world: World,
    progress: Progress,
) -> Prepared:
    encoder = request.encoder
    custom = import_object(encoder) if is_reference(encoder) else encoder
    custom = None if isinstance(custom, str) else custom
    if isinstance(examples, Images):
        preprocessing, kind, name, revision = _for_images(
            examples, request, training, custom, world
        )
    else:
        preprocessing = _for_table(examples, request, custom)
        kind, name, revision = "mlp", "", ""
    if custom is not None:
        kind, name = "custom", describe(encoder)
    raw = preprocessing.raw(examples, extractor(world, progress), progress)
    if raw.ndim == 2:
        preprocessing.scaler = Scaler(raw.shape[1]).fit(raw)
    inputs = Inputs(raw, preprocessing.scaler, world.device)
    architecture = Architecture(kind, inputs.shape, classes, name=name, revision=revision)
    return Prepared(preprocessing, inputs, architecture, custom)


def _for_images(
    images: Images, request: Request, training: Training, custom: Any, world: World
) -> tuple[Preprocessing, str, str, str]:
    name = request.encoder
    if name == "auto" and request.paper:
        name = "timm/resnet18.a1_in1k" if request.fine_tune else "resnet18-cifar"
    if name == "mlp":
        raise InputError("--encoder mlp is for tables. For images use small-cnn or a backbone.")
    if custom is not None or name in FROM_SCRATCH:
        side = training.image_size or int(np.clip(images.typical_side(), 32, 64))
        return Preprocessing(True, side), name, "", ""
    name = backbones.DEFAULT_IMAGE_BACKBONE if name == "auto" else name
    backbone = backbones.image_backbone(
        name, images, world.device, training.image_size, training.precision
    )
    if request.fine_tune:
        return Preprocessing(True, backbone.side), "pretrained", backbone.name, backbone.revision
    return Preprocessing(True, backbone.side, backbone), "mlp", "", ""


def _for_table(table: Table, request: Request, custom: Any) -> Preprocessing:
    if not table.schema:
        raise InputError(
            "The data has no feature columns. Give the examples as DATA, and a file of labels "
            "alone with --labels."
        )
    if request.fine_tune:
        raise InputError("--fine-tune is for images. Leave it out for tables and text.")
    default = custom is not None or request.encoder in ("auto", "mlp")
    if not default and (not table.texts or request.encoder in FROM_SCRATCH):
        raise InputError(
            f"--encoder {request.encoder} does not suit a table. Use auto, mlp, module:object, or "
            "a text model together with --text-column."
        )
    if not table.texts:
        return Preprocessing.for_table(table, None)
    name = hub.hub_name(backbones.DEFAULT_TEXT_BACKBONE if default else request.encoder)
    return Preprocessing.for_table(table, backbones.Backbone(name, hub.current_revision(name)))
