"""The input files of the tutorials. Every annotator, language model and photo is simulated."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_digits

from partiallabel.errors import InputError, listing
from partiallabel.support.files import replacing, write_text

Files = dict[str, pd.DataFrame | Image.Image]  # The content of each file, by its relative path.

_DIGITS = np.array("zero one two three four five six seven eight nine".split())
_REQUESTS = {
    "billing": ["Why was I charged twice?", "Please correct my invoice.", "Where is my refund?"],
    "delivery": ["My parcel is late.", "Can you ship it to my office?", "The box came empty."],
    "login": ["I forgot my password.", "My account is locked.", "I get no sign-in code."],
    "repair": ["The screen stays black.", "The battery will not charge.", "A hinge broke."],
}
_ASIDES = {
    "billing": "Thanks for the refund.",
    "delivery": "The parcel came on time.",
    "login": "My new password works.",
    "repair": "The repair went well.",
}
# Each model's chance of being misled by an aside, its chance of guessing, and its price.
_MODELS = {
    "large": (0.1, 0.06, 0.01),
    "medium": (0.4, 0.08, 0.003),
    "small-a": (0.75, 0.1, 0.001),
    "small-b": (0.8, 0.1, 0.001),
    "small-c": (0.85, 0.1, 0.001),
}
# Each group's number of corners, its fill, its rim, and the symbol on each of its signs.
_SIGNS = {
    "speed-limit": (40, "white", "red", {"limit-30": "30", "limit-50": "50", "limit-80": "80"}),
    "warning": (3, "yellow", "red", {"danger": "!", "crossroads": "+", "junction": "T"}),
    "service": (4, "dodgerblue", "white", {"parking": "P", "hospital": "H", "information": "i"}),
}


def crowd_votes(random: np.random.Generator) -> tuple[str, Files]:
    pixels, digits = load_digits(return_X_y=True)
    order = random.permutation(len(digits))
    table = pixel_table(pixels[order]).assign(label=_DIGITS[digits[order]])
    voted, new = table[:900], table[900:1300]
    skills = [*np.linspace(0.9, 0.6, 10), 0.0, 0.0]  # The last two workers only guess.
    votes = [
        (task, f"worker-{worker + 1}", label)
        for task, truth in zip(voted.id, voted.label, strict=True)
        for worker in random.choice(len(skills), 3, replace=False)
        for label in [truth if random.random() < skills[worker] else random.choice(_DIGITS)]
    ]
    return "Handwritten digits from scikit-learn, with the votes of 12 simulated workers.", {
        "votes.csv": pd.DataFrame(votes, columns=["task", "worker", "label"]),
        "digits.csv": voted.drop(columns="label"),
        "new-digits.csv": new.drop(columns="label"),
        "truth.csv": voted[["id", "label"]],
    }


def language_models(random: np.random.Generator) -> tuple[str, Files]:
    topics, tickets, answers = list(_REQUESTS), [], []
    for row in range(1500):
        topic, aside = random.choice(topics, 2, replace=False)
        has_aside, subtlety = random.random() < 0.35, random.random()
        text = f"{_ASIDES[aside]} " * has_aside + random.choice(_REQUESTS[topic])
        tickets.append((row, text, topic))
        for model, (gullibility, carelessness, _) in _MODELS.items():
            # All the models meet the same subtlety, so they are misled on the same tickets.
            answer = aside if has_aside and subtlety < gullibility else topic
            guesses = random.random() < carelessness
            answers.append((row, model, random.choice(topics) if guesses else answer))
    table = pd.DataFrame(tickets, columns=["id", "text", "label"])
    prices = [(model, price) for model, (*_, price) in _MODELS.items()]
    return "Made-up support tickets, with the answers of 5 simulated language models.", {
        "answers.csv": pd.DataFrame(answers, columns=["id", "annotator", "label"]),
        "tickets.csv": table[["id", "text"]],
        "prices.csv": pd.DataFrame(prices, columns=["annotator", "price"]),
        "truth.csv": table[["id", "label"]],
    }


def coarse_photos(random: np.random.Generator) -> tuple[str, Files]:
    signs = [(group, sign) for group, (*_, symbols) in _SIGNS.items() for sign in symbols]
    files: Files = {"taxonomy.csv": pd.DataFrame(signs, columns=["parent", "child"])}
    rows = []
    for number in range(252):
        group, sign = signs[number % len(signs)]
        folder, name = "photos" if number < 180 else "new-photos", f"{number:03}.png"
        files[f"{folder}/{name}"] = _draw_sign(group, sign, random)
        rows.append((name, sign if number < 45 else group, sign))
    table = pd.DataFrame(rows, columns=["id", "candidates", "label"])
    return "Drawn road signs, of which most are labelled only with their group.", files | {
        "labels.csv": table[:180][["id", "candidates"]],
        "truth.csv": table[:180][["id", "label"]],
        "new-truth.csv": table[180:][["id", "label"]],
    }


def _draw_sign(group: str, sign: str, random: np.random.Generator) -> Image.Image:
    corners, fill, rim, symbols = _SIGNS[group]
    scenery = Image.fromarray(random.integers(70, 190, (4, 4, 3), dtype=np.uint8))
    image = scenery.resize((128, 128), Image.Resampling.BICUBIC)
    x, y, radius = random.uniform(56, 72), random.uniform(56, 72), random.uniform(32, 44)
    draw = ImageDraw.Draw(image)
    draw.regular_polygon((x, y, radius), corners, fill=fill, outline=rim, width=4)
    draw.text((x, y), symbols[sign], "black", anchor="mm", font_size=radius, stroke_width=1)
    image = image.rotate(random.uniform(-15, 15), Image.Resampling.BICUBIC).crop((16, 16, 112, 112))
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0, 2.5)))


def new_method(random: np.random.Generator) -> tuple[str, Files]:
    pixels, digits = load_digits(return_X_y=True)
    table = pixel_table(pixels).assign(label=_DIGITS[digits])
    return "Handwritten digits from scikit-learn, with their true labels.", {"digits.csv": table}


def pixel_table(pixels: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(pixels.astype(int)).add_prefix("x").reset_index(names="id")


SAMPLES: dict[str, Callable[[np.random.Generator], tuple[str, Files]]] = {
    "crowd-votes": crowd_votes,
    "language-models": language_models,
    "coarse-photos": coarse_photos,
    "new-method": new_method,
}


def write_files(files: Files, folder: Path) -> str:
    """Write those of `files` that `folder` lacks, and return a list of them all."""
    for name, content in files.items():
        if (folder / name).exists():
            continue
        if isinstance(content, pd.DataFrame):
            write_text(folder / name, content.to_csv(index=False, lineterminator="\n"))
        else:
            with replacing(folder / name) as temporary:
                content.save(temporary, "PNG")
    return ", ".join(dict.fromkeys("".join(name.partition("/")[:2]) for name in files))


def write_sample(name: str, out: Path) -> str:
    """Write the files of the tutorial `name` into the new folder `out`, and say what they are."""
    if name not in SAMPLES:
        raise InputError(f"There is no tutorial {name!r}. Use one of {listing(SAMPLES)}.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Give a new or empty folder with --out.")
    description, files = SAMPLES[name](np.random.default_rng(0))
    return f"{description}\nThe files are in {out}: {write_files(files, out)}."
