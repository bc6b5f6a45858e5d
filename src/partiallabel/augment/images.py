"""The PiCO paper's two views of an image, made for a whole batch at once.

Images are floats from 0 to 1, of shape (n, 3, side, side). Each operation takes a host array with
a parameter for each image, and matches Pillow's operation up to rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from partiallabel.augment.draws import uniform
from partiallabel.support.devices import to_device_of

# The numbers below are those of the PiCO authors' code and of the transforms that it calls.
# A crop has ten tries to fit. Each draws an area and an aspect ratio of up to 4:3, and three more
# draws give the corner and the flip.
_TRIES, _MOST_ASPECT = 10, 4 / 3
_CROP_DRAWS = 2 * _TRIES + 3
_DISTORTION_DRAWS = 12  # The key view draws three numbers for each operation, and three for cutout.
# The query view is jittered and turned grey with these chances.
_JITTER_CHANCE, _GREY_CHANCE = 0.8, 0.2
# Jitter changes brightness, contrast and saturation by up to 40%, and hue by a tenth of a turn.
_MOST_JITTER, _MOST_HUE_TURN = 0.4, 0.1
# At the largest magnitude, the key view rotates by this many degrees, and shears or moves by this
# share of its side. Its blends have a factor from 0.05 to 0.95, and it keeps 4 to 8 bits.
_MOST_DEGREES, _MOST_SHIFT = 30, 0.3
_LEAST_FACTOR, _FACTOR_RANGE, _FEWEST_BITS = 0.05, 0.9, 4

# These are FixMatch's fourteen operations. Those that share a formula are neighbours.
OPERATIONS = (
    *("brightness", "contrast", "colour"),
    *("rotate", "shear_x", "shear_y", "translate_x", "translate_y"),
    *("autocontrast", "equalize", "posterize", "sharpness", "solarize", "identity"),
)


@dataclass(frozen=True)
class ImageViews:
    """Makes views of images. View 0 is the query view, and every other one is a key view.

    Attributes
    ----------
    strength : float
        The paper's views have the strength 1. Below that, crops are larger, and colour changes and
        the key view's operations are rarer in proportion.
    most_cropped : float
        The largest share of the area that a crop removes, at full strength.
    side : int
        The side of a view. With zero, a view is as large as the images.
    distorts : bool
        If this is false, every view is only cropped and flipped.
    """

    seed: int
    strength: float = 1.0
    most_cropped: float = 0.8
    side: int = 0
    distorts: bool = True

    def __call__(self, images: Tensor, rows: np.ndarray, epoch: int, view: int) -> Tensor:
        draws = uniform(self.seed, epoch, view, rows, _CROP_DRAWS + _DISTORTION_DRAWS)
        crop, rest = draws[:, :_CROP_DRAWS], draws[:, _CROP_DRAWS:].T
        boxes = crop_boxes(crop, images.shape[-1], 1 - self.most_cropped * self.strength)
        images = resized_crop(images, boxes, crop[:, -1] < 0.5, self.side)
        if not self.distorts:
            return images
        if view == 0:
            return _jitter_colours(images, rest, self.strength)
        for used, kind, magnitude in rest[:9].reshape(3, 3, -1):
            kinds = np.where(used < self.strength, (kind * len(OPERATIONS)).astype(int), -1)
            apply_operations(images, kinds, magnitude)
        side = images.shape[-1]
        return cutout(images, rest[9:11].T * side, rest[11] * side / 2 * self.strength)


def crop_boxes(draws: np.ndarray, side: int, least_area: float) -> np.ndarray:
    """Return RandomResizedCrop's boxes: the first try that fits, or else the whole image."""
    area = side * side * (least_area + (1 - least_area) * draws[:, :_TRIES])
    ratio = _MOST_ASPECT ** (2 * draws[:, _TRIES : 2 * _TRIES] - 1)
    sizes = np.round(np.sqrt(np.stack([area / ratio, area * ratio], axis=-1)))
    fits = ((sizes >= 1) & (sizes <= side)).all(axis=-1)
    first = sizes[np.arange(len(draws)), fits.argmax(axis=1)]
    size = np.where(fits.any(axis=1, keepdims=True), first, side)
    corner = np.floor(draws[:, 2 * _TRIES : 2 * _TRIES + 2] * (side - size + 1))
    return np.concatenate([corner, size], axis=1)


def _change_where(
    images: Tensor, mask: np.ndarray, change: Callable[..., Tensor], *parameters: np.ndarray
) -> None:
    """Change the images of `mask` in place."""
    if mask.any():
        index = to_device_of(np.flatnonzero(mask), images)
        changed = change(images.index_select(0, index), *(array[mask] for array in parameters))
        images.index_copy_(0, index, changed)


def _jitter_colours(images: Tensor, draws: np.ndarray, strength: float) -> Tensor:
    """Apply ColorJitter's four changes in a random order, and then turn some images grey."""
    jittered = draws[0] < _JITTER_CHANCE * strength
    order = np.argsort(draws[1:4], axis=0)
    hue_turn = (draws[4] * 4).astype(int)
    for turn in range(4):
        _change_where(
            images,
            jittered & (hue_turn == turn),
            shift_hue,
            2 * _MOST_HUE_TURN * draws[8] - _MOST_HUE_TURN,
        )
        if turn < 3:
            factor = np.where(jittered, 1 - _MOST_JITTER + 2 * _MOST_JITTER * draws[5 + turn], 1.0)
            images = blend(images, order[turn], factor)
    _change_where(
        images, draws[9] < _GREY_CHANCE * strength, lambda part: grey(part).expand_as(part)
    )
    return images


def apply_operations(images: Tensor, kinds: np.ndarray, magnitude: np.ndarray) -> None:
    """Apply `OPERATIONS[kind]` to each image in place, at a magnitude in 0 to 1."""
    factor = _LEAST_FACTOR + _FACTOR_RANGE * magnitude
    matrices = _warp_matrices(kinds, 2 * magnitude - 1, images.shape[-1])
    _change_where(images, (kinds >= 0) & (kinds < 3), blend, kinds, factor)
    _change_where(images, (kinds >= 3) & (kinds < 8), warp, matrices)
    _change_where(images, kinds == 8, autocontrast)
    _change_where(images, kinds == 9, equalize)
    _change_where(
        images, kinds == 10, posterize, np.floor(_FEWEST_BITS + (8 - _FEWEST_BITS) * magnitude)
    )
    _change_where(images, kinds == 11, sharpen, factor)
    _change_where(images, kinds == 12, solarize, magnitude * 256 / 255)


def _warp_matrices(kinds: np.ndarray, signed: np.ndarray, side: int) -> np.ndarray:
    angle = np.radians(_MOST_DEGREES) * signed * (kinds == 3)
    cos, sin, half = np.cos(angle), np.sin(angle), side / 2
    shear_x, shear_y, move_x, move_y = (
        _MOST_SHIFT * signed * (kinds == kind) for kind in range(4, 8)
    )
    entries = [
        [cos, shear_x - sin, half * (1 - cos + sin) + move_x * side],
        [shear_y + sin, cos, half * (1 - cos - sin) + move_y * side],
    ]
    return np.array(entries).transpose(2, 0, 1)


def _per_image(values: np.ndarray, images: Tensor) -> Tensor:
    return to_device_of(values, images).view(-1, 1, 1, 1)


def grey(images: Tensor) -> Tensor:
    """Return the luma, with the weights of ITU-R BT.601 that Pillow uses."""
    red, green, blue = images.split(1, dim=1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _sampled_places(start: np.ndarray, length: np.ndarray, size: int) -> np.ndarray:
    """Return (n, size): where each new pixel lies when a stretch of a line is resized to `size`."""
    centres = (np.arange(size) + 0.5) * (length[:, None] / size) - 0.5
    return start[:, None] + np.clip(centres, 0, length[:, None] - 1)


def resized_crop(images: Tensor, boxes: np.ndarray, flip: np.ndarray, size: int = 0) -> Tensor:
    """Resize each (top, left, height, width) box bilinearly, and mirror it where `flip`.

    The result's side is `size`, or else that of the images.
    """
    top, left, height, width = boxes.T
    side = images.shape[-1]
    x, y = _sampled_places(left, width, size or side), _sampled_places(top, height, size or side)
    x = np.where(flip[:, None], x[:, ::-1], x)
    # `grid_sample` takes coordinates from −1 to 1.
    across, down = to_device_of((2 * np.stack([x, y]) + 1) / side - 1, images)
    grid = torch.stack(torch.broadcast_tensors(across[:, None, :], down[:, :, None]), dim=1)
    return functional.grid_sample(images, grid.permute(0, 2, 3, 1), align_corners=False)


def blend(images: Tensor, kind: np.ndarray, factor: np.ndarray) -> Tensor:
    """Scale brightness (kind 0), contrast (1) or saturation (2): one formula serves all three."""
    luma = grey(images)
    level = luma.mean(dim=(2, 3), keepdim=True) * _per_image((kind == 1) * (1 - factor), images)
    base = luma.mul_(_per_image((kind == 2) * (1 - factor), images)).add_(level)
    return torch.addcmul(base, images, _per_image(factor, images)).clamp_(0, 1)


def shift_hue(images: Tensor, turns: np.ndarray) -> Tensor:
    """Turn the hue of HSV, which is found without branches.

    With the channels stretched to span 0 to 1, the hue is 1 + g + b − r sixths of a turn from red,
    towards green if g > b.
    """
    red, green, blue = images.split(1, dim=1)
    high, low = images.amax(dim=1, keepdim=True), images.amin(dim=1, keepdim=True)
    chroma = high - low
    from_red = (green + blue).sub_(red).sub_(low).add_(chroma).div_(chroma + 1e-12)
    hue = from_red.clamp_(0, 3).copysign_(green - blue)
    offsets = 6 * turns[:, None] + np.array([5.0, 3.0, 1.0])
    sector = hue + to_device_of(offsets, images)[..., None, None]
    sector.sub_((sector / 6).floor_(), alpha=6)
    return torch.addcmul(high, sector.sub_(2).abs_().sub_(2).clamp_(-1, 0), chroma)


def autocontrast(images: Tensor) -> Tensor:
    low, high = images.amin(dim=(2, 3), keepdim=True), images.amax(dim=(2, 3), keepdim=True)
    flat = high - low < 0.5 / 255
    return (images - low.masked_fill(flat, 0)).div_((high - low).masked_fill_(flat, 1))


def equalize(images: Tensor) -> Tensor:
    levels = (images.flatten(2) * 255).round_().long()
    counts = images.new_zeros(*levels.shape[:2], 256)
    counts.scatter_add_(2, levels, images.new_ones(()).expand_as(levels))
    step = ((levels.shape[2] - counts.gather(2, levels.amax(dim=2, keepdim=True))) / 255).floor_()
    table = ((counts.cumsum(dim=2) - counts + (step / 2).floor_()) / step.clamp(min=1)).floor_()
    spread = table.clamp_(max=255).div_(255).gather(2, levels).view_as(images)
    return torch.where(step[..., None] > 0, spread, images)


def posterize(images: Tensor, bits: np.ndarray) -> Tensor:
    step = _per_image(2.0 ** (8 - bits), images)
    return (images * 255).round_().div_(step).floor_().mul_(step / 255)


def solarize(images: Tensor, threshold: np.ndarray) -> Tensor:
    above = (images - _per_image(threshold, images)).sign_().add_(1).clamp_(max=1)
    return images.lerp(1 - images, above)


def sharpen(images: Tensor, factor: np.ndarray) -> Tensor:
    """Blend with Pillow's smoothing filter, which leaves the border as it is."""
    rows = images[..., :-2, :] + images[..., 1:-1, :] + images[..., 2:, :]
    box = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    result = images.clone()
    inner = result[..., 1:-1, 1:-1]
    inner.lerp_(box.add_(inner, alpha=4).div_(13), _per_image(1 - factor, images))
    return result


def warp(images: Tensor, matrices: np.ndarray) -> Tensor:
    """Take each pixel from the nearest to where its (2, 3) matrix maps it, or black outside."""
    side = images.shape[-1]
    a = to_device_of(matrices, images)[..., None, None]
    centres = torch.arange(side, device=images.device) + 0.5
    source = (a[:, :, 0] * centres + (a[:, :, 1] * centres[:, None] + a[:, :, 2])).floor_()
    x, y = source.clamp_(-1, side).add_(1).unbind(dim=1)
    index = x.add(y, alpha=side + 2).long().view(len(images), 1, -1).expand(-1, 3, -1)
    return functional.pad(images, (1, 1, 1, 1)).flatten(2).gather(2, index).view_as(images)


def cutout(images: Tensor, centre: np.ndarray, length: np.ndarray) -> Tensor:
    """Paint a grey square of `length` pixels around each (y, x) `centre`."""
    start = np.maximum(centre - length[:, None] / 2, 0).astype(int)[..., None]
    pixels = np.arange(images.shape[-1])
    inside = to_device_of(
        ((pixels >= start) & (pixels < start + length[:, None, None])) * 1.0, images
    )
    mask = inside[:, :1, :, None] * inside[:, 1:, None, :]
    return images.lerp(images.new_full((), 0.5), mask)
