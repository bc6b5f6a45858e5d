import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from scipy.stats import ks_2samp
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.functional import adjust_hue

from partiallabel.augment.draws import uniform
from partiallabel.augment.images import (
    OPERATIONS,
    ImageViews,
    apply_operations,
    crop_boxes,
    cutout,
    resized_crop,
    shift_hue,
)
from partiallabel.augment.vectors import VectorViews

PIXELS = np.random.default_rng(0).integers(30, 220, (32, 32, 3), dtype=np.uint8)
IMAGE = Image.fromarray(PIXELS)


def tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255


def affine(*matrix):
    return IMAGE.transform(IMAGE.size, Image.Transform.AFFINE, matrix)


# Each at magnitude 0.8.
PILLOW = {
    "brightness": ImageEnhance.Brightness(IMAGE).enhance(0.77),
    "contrast": ImageEnhance.Contrast(IMAGE).enhance(0.77),
    "colour": ImageEnhance.Color(IMAGE).enhance(0.77),
    "sharpness": ImageEnhance.Sharpness(IMAGE).enhance(0.77),
    "rotate": IMAGE.rotate(18),
    "shear_x": affine(1, 0.18, 0, 0, 1, 0),
    "shear_y": affine(1, 0, 0, 0.18, 1, 0),
    "translate_x": affine(1, 0, 0.18 * 32, 0, 1, 0),
    "translate_y": affine(1, 0, 0, 0, 1, 0.18 * 32),
    "autocontrast": ImageOps.autocontrast(IMAGE),
    "equalize": ImageOps.equalize(IMAGE),
    "posterize": ImageOps.posterize(IMAGE, 7),
    "solarize": ImageOps.solarize(IMAGE, 0.8 * 256),
    "identity": IMAGE,
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_matches_pillow(name):
    images = tensor(IMAGE).repeat(2, 1, 1, 1)
    apply_operations(images, np.array([OPERATIONS.index(name), -1]), np.array([0.8, 0.8]))
    tolerance = 1e-5 if name in ("posterize", "equalize") else 1.5 / 255
    assert ((images[:1] - tensor(PILLOW[name])).abs() > tolerance).float().mean() < 0.003
    assert torch.equal(images[1:], tensor(IMAGE))


def test_crop_flip_hue_and_cutout():
    cropped = resized_crop(tensor(IMAGE), np.array([[3.0, 5, 20, 17]]), np.array([True]))
    expected = ImageOps.mirror(
        IMAGE.crop((5, 3, 22, 23)).resize((32, 32), Image.Resampling.BILINEAR)
    )
    assert (cropped - tensor(expected)).abs().max() < 1.5 / 255
    for turns in (-0.1, 0.07):
        shifted = shift_hue(tensor(IMAGE), np.array([turns]))
        torch.testing.assert_close(shifted, adjust_hue(tensor(IMAGE), turns))
    cut = cutout(torch.zeros(1, 3, 32, 32), np.array([[10.0, 1.0]]), np.array([6.0]))
    assert (cut[0, :, 7:13, :6] == 0.5).all()
    assert cut.count_nonzero() == 3 * 36


def test_crops_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    theirs = [RandomResizedCrop.get_params(IMAGE, (0.2, 1), (3 / 4, 4 / 3)) for _ in range(2000)]
    ours = crop_boxes(uniform(0, 0, 0, np.arange(2000), 23), 32, 0.2)
    assert min(ks_2samp(ours, np.array(theirs)).pvalue) > 0.01


@pytest.mark.parametrize("view", [0, 1])
@pytest.mark.parametrize(
    ("views", "example"),
    [
        (ImageViews(0), tensor(IMAGE)),
        (VectorViews(20, 0.3, 0.1, 0, torch.device("cpu")), torch.ones(1, 20)),
    ],
)
def test_a_view_depends_on_epoch_and_row_alone(views, example, view):
    batch, rows = torch.cat([example] * 40), np.arange(40)
    whole = views(batch, rows, 3, view)
    assert torch.equal(batch[0], example[0])
    assert len(whole.flatten(1).unique(dim=0)) == 40
    torch.testing.assert_close(views(batch[:5], rows[::-8], 3, view), whole[rows[::-8].copy()])
    assert not torch.allclose(views(batch, rows, 4, view), whole)
    assert not torch.allclose(views(batch, rows, 3, 1 - view), whole)


@pytest.mark.parametrize("view", [0, 1])
def test_views_never_wait_for_the_device(view):
    images = torch.empty(64, 3, 32, 32, device="meta")
    assert ImageViews(0)(images, np.arange(64), 0, view).shape == images.shape
