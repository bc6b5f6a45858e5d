"""Votes that exclude a class, and classes that the user lists."""

import numpy as np
import pytest

from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.reading.reader import read_dataset, read_label_files


def read(folder, *texts, **flags):
    paths = [folder / f"votes{number}.csv" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return read_label_files(paths, Reading(**flags)).labels


def long(*answers):
    return "task,worker,label\n" + "".join(f"t{n},ann,{a}\n" for n, a in enumerate(answers))


@pytest.mark.parametrize(
    ("answers", "flags", "last"),
    [
        (["cat", "dog", "fox", "!cat"], {}, {"dog": 0.5, "fox": 0.5}),
        (["cat", "dog", "!Cat"], {}, {"dog": 1}),
        (["cat", "dog", "fox", "!cat", "!cat|!dog"], {}, {"fox": 1}),
        (["cat", "dog", "!cat"], {"classes": ("cat", "dog", "owl")}, {"dog": 0.5, "owl": 0.5}),
        (["cat", "!owl"], {"classes": ("cat", "dog", "owl")}, {"cat": 0.5, "dog": 0.5}),
        (["cat", "!cat"], {"classes": ("cat", "dog")}, {"dog": 1}),
        (["cat", "!cat"], {}, {"!cat": 1}),
        (["cat", "dog", "!cat", "!urgent"], {}, {"!urgent": 1}),
        (["cat", "dog", "!cat"], {"keep_class": ("!cat",)}, {"!cat": 1}),
        (["cat", "dog", "!cat"], {"exact_names": True}, {"!cat": 1}),
        (["cat", "dog", '"[""!cat""]"'], {}, {"!cat": 1}),
    ],
)
def test_a_vote_excludes_only_a_class(tmp_path, answers, flags, last):
    labels = read(tmp_path, long(*answers), **flags)
    weights = labels.counts().toarray()[-1]
    assert {name: w for name, w in zip(labels.classes, weights, strict=True) if w} == last


def test_the_excluded_class_may_be_named_in_another_column_or_file(tmp_path):
    wide = read(tmp_path, "id,annotator_1,annotator_2\na,cat,!dog\nb,dog,!cat\nc,fox,!cat\n")
    assert wide.counts().toarray()[0].tolist() == [1.5, 0, 0.5]
    pooled = read(tmp_path, long("cat", "dog"), long("!dog", "!cat").replace("ann", "bob"))
    assert pooled.counts().toarray().tolist() == [[2, 0], [0, 2]]


def test_the_classes_are_exactly_those_listed(tmp_path):
    labels = read(tmp_path, long("Spam", "skip", "Spam"), classes=("spam", "fine"))
    assert labels.classes == ("spam", "fine")
    assert labels.sets() == [["spam"], [], ["spam"]]


def test_an_answer_outside_the_list_stops_and_the_remedy_works(tmp_path):
    with pytest.raises(InputError, match=r"votes0.csv, row 3: 'eggs' .*--classes.*--missing"):
        read(tmp_path, long("spam", "eggs"), classes=("fine", "spam"))
    labels = read(tmp_path, long("spam", "eggs"), classes=("fine", "spam"), missing=("eggs",))
    assert labels.sets() == [["spam"], []]


def test_a_group_stands_for_its_listed_classes(tmp_path):
    (tree := tmp_path / "tree.csv").write_text("parent,child\ncanine,dog\ncanine,fox\n")
    labels = read(tmp_path, long("canine", "cat"), classes=("cat", "Dog"), taxonomy=tree)
    assert labels.sets() == [["dog"], ["cat"]]


def test_arrays_take_the_listed_classes(tmp_path):
    np.savez(path := tmp_path / "data.npz", x=np.eye(3), y=np.array([0, 2, 2]))
    assert read_dataset(path, Reading(classes=("0", "1", "2"))).labels.classes == ("0", "1", "2")
    with pytest.raises(InputError, match="'2' is not one of the classes"):
        read_dataset(path, Reading(classes=("0", "1")))
