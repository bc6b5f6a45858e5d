"""Class names as evidence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, put, read_rows, record, refused
from PIL import Image

from partiallabel import PartialLabelClassifier
from partiallabel.encoders.backbones import ENGLISH_BACKBONE, PHOTO_BACKBONE
from partiallabel.inference.infer import infer
from partiallabel.pipeline.class_names import class_words, with_ties_loosened
from partiallabel.reading.matrices import as_labels
from partiallabel.support.settings import Request

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

THINGS = {
    "dog": "puppy terrier hound poodle beagle",
    "bird": "sparrow eagle parrot owl robin",
    "car": "sedan taxi limousine jeep convertible",
    "boat": "yacht canoe ferry kayak sailboat",
}
FORMS = ["a {}", "my {} is here", "we saw the {}", "that old {}", "what a nice {}", "the big {}"]


def sentences():
    rows = [(f.format(w), k) for k, words in THINGS.items() for w in words.split() for f in FORMS]
    return pd.DataFrame(rows, columns=["text", "truth"])


def test_words_are_wanted_for_tied_classes_with_real_names():
    def words(*sets, **described):
        return class_words(as_labels(list(sets) * 10)[0], Request(descriptions=described))

    assert words({"Granny-Smith", "PinkLady"}, {"pear"}) == ["granny smith", "pink lady", "pear"]
    assert words({"apple"}, {"pear"}) is None
    assert words({"c1", "c2"}, {"c3"}) is words({"class_a", "class_b"}, {"class_c"}) is None
    assert words({"c1", "c2"}, {"c3"}, c1="plum", c2="fig") == ["plum", "fig", "c3"]


def test_a_sure_choice_among_tied_classes_is_as_sure_as_the_names_were():
    alone = infer(as_labels([{"a", "b"}] * 20 + [{"c", "d", "e"}] * 20)[0])
    chances = np.array([[0.9, 0.1, 0, 0, 0], [0.3, 0.7, 0, 0, 0], [0, 0, 0.5, 0.3, 0.2]])
    loosened = with_ties_loosened(alone, np.log(chances + 1e-30))
    sure = loosened.calibrator(50 * np.eye(5))
    np.testing.assert_allclose(sure.diagonal(), [0.8, 0.8, 0.5, 0.5, 0.5], atol=1e-6)


def test_descriptions_part_classes_that_the_labels_never_do(hub):
    hub(ENGLISH_BACKBONE)
    rows, code = sentences(), {name: f"c{index}" for index, name in enumerate(THINGS)}
    sets = np.where(rows.truth.isin(["dog", "bird"]), "c0|c1", "c2|c3")
    rows[["text"]].assign(candidates=sets).to_csv("data.csv", index_label="id")
    put("words.csv", "class,description\n" + "".join(f"{c},{n}\n" for n, c in code.items()))
    fit = ["fit", "data.csv", "--epochs", 10, "--set", "folds=2"]
    cli(*fit, "--out", "plain")
    assert max(float(row["confidence"]) for row in read_rows("plain/labels.csv")) < 0.51
    assert "with the classes' names" in cli(*fit, "--describe", "words.csv", "--out", "run").err
    cli("predict", "run", "data.csv", "--out", "p.csv")
    for path in ("run/labels.csv", "p.csv"):
        assert (pd.read_csv(path).label == rows.truth.map(code)).mean() > 0.9
    cli(*fit, "--from", "run", "--out", "again")
    assert record("again")["request"]["descriptions"]["c1"] == "bird"
    tuned = cli(*fit, "--describe", "words.csv", "--fine-tune", "--out", "tuned").out
    assert "not tuned, since only their names tell some classes apart" in " ".join(tuned.split())
    put("words.csv", "class,description\nc9,fish\n")
    refused(*fit, "--describe", "words.csv", "--out", "no", says=["words.csv", "'c9'"])
    assert not Path("no").exists()


def test_names_part_photos_by_default(hub):
    hub(PHOTO_BACKBONE)
    names = np.array(["red", "yellow", "blue", "green"] * 5)
    noise = np.random.default_rng(0).integers(30, size=(20, 32, 32, 3))
    plain = np.array([Image.new("RGB", (32, 32), name) for name in names])
    sets = [{"red", "yellow"} if name in ("red", "yellow") else {"blue", "green"} for name in names]
    model = PartialLabelClassifier(settings={"folds": 2}, epochs=30, random_state=0)
    model.fit(abs(plain - noise).astype(np.uint8), sets)
    assert (model.labels_ == names).mean() > 0.9
