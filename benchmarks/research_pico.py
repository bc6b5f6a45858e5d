"""PiCO as research code writes it: the baseline of `speed.py`.

Per-image Pillow transforms in a DataLoader, a Python loop for the prototypes, a dense mask over
the pool, and the default memory format. The network, batch and queue are the product's.
"""

import random
from copy import deepcopy

import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from torch.nn import functional
from torchvision import transforms


def _affine(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


# Each takes a magnitude from 0 to 1.
OPERATIONS = [
    lambda image, m: image,
    lambda image, m: ImageOps.autocontrast(image),
    lambda image, m: ImageOps.equalize(image),
    lambda image, m: ImageEnhance.Brightness(image).enhance(0.05 + 0.9 * m),
    lambda image, m: ImageEnhance.Color(image).enhance(0.05 + 0.9 * m),
    lambda image, m: ImageEnhance.Contrast(image).enhance(0.05 + 0.9 * m),
    lambda image, m: ImageEnhance.Sharpness(image).enhance(0.05 + 0.9 * m),
    lambda image, m: ImageOps.posterize(image, int(4 + 4 * m)),
    lambda image, m: ImageOps.solarize(image, 256 * m),
    lambda image, m: image.rotate(60 * m - 30),
    lambda image, m: _affine(image, 1, 0.6 * m - 0.3, 0, 0, 1, 0),
    lambda image, m: _affine(image, 1, 0, 0, 0.6 * m - 0.3, 1, 0),
    lambda image, m: _affine(image, 1, 0, (0.6 * m - 0.3) * image.width, 0, 1, 0),
    lambda image, m: _affine(image, 1, 0, 0, 0, 1, (0.6 * m - 0.3) * image.height),
]


def rand_augment(image):
    for operation in random.choices(OPERATIONS, k=3):
        image = operation(image, random.random())
    side = random.random() * image.width / 2
    x, y = (int(max(0, random.uniform(0, image.width) - side / 2)) for _ in range(2))
    ImageDraw.Draw(image).rectangle((x, y, x + side, y + side), (128, 128, 128))
    return image


class TwoViews(torch.utils.data.Dataset):
    def __init__(self, pixels):
        crop = [transforms.RandomResizedCrop(32, (0.2, 1)), transforms.RandomHorizontalFlip()]
        jitter = transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
        self.pixels = pixels
        self.query = transforms.Compose(
            [*crop, jitter, transforms.RandomGrayscale(0.2), transforms.ToTensor()]
        )
        self.key = transforms.Compose([*crop, rand_augment, transforms.ToTensor()])

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, row):
        image = Image.fromarray(self.pixels[row])
        return self.query(image), self.key(image), row


def plain_forward(network, images):
    features = network.encoder(images).flatten(1)
    return network.classifier(features), functional.normalize(network.projector(features), dim=1)


class ResearchPiCO:
    def __init__(self, network, candidates, queue_size):
        self.network = deepcopy(network).to(memory_format=torch.contiguous_format)
        self.key, self.candidates = deepcopy(self.network), candidates.float()
        self.targets = self.candidates / self.candidates.sum(dim=1, keepdim=True)
        self.prototypes = self.targets.new_zeros(candidates.shape[1], 128)
        self.queue = functional.normalize(self.targets.new_empty(queue_size, 128).normal_(), dim=1)
        self.queue_labels = torch.zeros(queue_size, dtype=torch.long, device=candidates.device)
        self.optimizer = torch.optim.SGD(self.network.parameters(), 0.01, 0.9, weight_decay=1e-3)

    def step(self, query_view, key_view, rows):
        query_view, key_view, rows = (
            t.to(self.queue.device, non_blocking=True) for t in (query_view, key_view, rows)
        )
        logits, queries = plain_forward(self.network, query_view)
        sets = self.candidates[rows]
        labels = (logits.softmax(dim=1) * sets).argmax(dim=1)
        with torch.no_grad():
            scores = (queries @ self.prototypes.T).softmax(dim=1)
            for query, label in zip(queries, labels, strict=True):
                self.prototypes[label] = 0.99 * self.prototypes[label] + 0.01 * query
            self.prototypes = functional.normalize(self.prototypes, dim=1)
            for key, query in zip(self.key.parameters(), self.network.parameters(), strict=True):
                key.copy_(0.999 * key + 0.001 * query)
            keys = plain_forward(self.key, key_view)[1]
            nearest = functional.one_hot((scores * sets).argmax(dim=1), sets.shape[1])
            self.targets[rows] = 0.9 * self.targets[rows] + 0.1 * nearest
        pool = torch.cat([queries, keys, self.queue])
        others = 1 - torch.eye(len(rows), len(pool), device=pool.device)
        positives = (labels[:, None] == torch.cat([labels, labels, self.queue_labels])) * others
        similarity = queries @ pool.T / 0.07
        log_chances = similarity - (similarity.exp() * others).sum(dim=1, keepdim=True).log()
        contrast = -((positives * log_chances).sum(dim=1) / positives.sum(dim=1)).mean()
        loss = functional.cross_entropy(logits, self.targets[rows]) + 0.5 * contrast
        self.queue = torch.cat([keys, self.queue])[: len(self.queue)]
        self.queue_labels = torch.cat([labels, self.queue_labels])[: len(self.queue)]
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()
