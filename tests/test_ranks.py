import json

import numpy as np
import pytest
from helpers import blobs, cli, put, read_rows, write_rows

from partiallabel.analysis.ranks import rank_accuracies, rank_columns
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.reading.matrices import as_labels

CLASSES = ["cat", "lion", "dog", "hen", "fern"]
LINEAGES = ["life animal feline cat", "life animal feline lion", "life animal canine dog"]
TREE = Taxonomy.from_lineages(
    tuple(text.split()) for text in [*LINEAGES, "life animal hen", "life fern"]
)
PROBABILITIES = np.array([[0.3, 0.3, 0.4, 0, 0], [0.1, 0, 0.1, 0.35, 0.45], [0, 0, 0, 0.1, 0.9]])


def test_a_rank_takes_the_group_with_the_most_probability():
    columns = rank_columns(TREE, CLASSES, PROBABILITIES, PROBABILITIES)
    assert list(columns) == ["rank_1", "rank_1_confidence", "rank_2", "rank_2_confidence"]
    assert columns["rank_1"].tolist() == ["animal", "animal", "fern"]
    assert columns["rank_2"].tolist() == ["feline", "fern", "fern"]
    assert columns["rank_1_confidence"] == pytest.approx([1, 0.55, 0.9])
    assert columns["rank_2_confidence"] == pytest.approx([0.6, 0.45, 0.9])
    assert rank_columns(None, CLASSES, PROBABILITIES, PROBABILITIES) == {}


def test_a_coarse_truth_counts_at_the_ranks_that_it_settles():
    truth = as_labels([{"cat", "lion"}, {"hen"}, {"unicorn"}])[0]
    ranks = rank_accuracies(TREE, CLASSES, PROBABILITIES, truth)["ranks"]
    scores = [(rank["labels"], rank["rows"], rank["accuracy"]) for rank in ranks]
    assert scores == [(2, 3, 2 / 3), (4, 3, 1 / 3), (5, 2, 0)]


def test_predict_and_evaluate_give_each_rank():
    features, truth, _ = blobs(120, classes=4, spread=0.2)
    names, groups = np.array(CLASSES[:4])[truth], np.array(["feline", "farm"])[truth // 2]
    rows = [[i, *features[i], names[i] if i < 40 else groups[i]] for i in range(120)]
    write_rows("data.csv", [["id", *"abcdef", "label"], *rows])
    put("groups.csv", "parent,child\nfeline,cat\nfeline,lion\nfarm,dog\nfarm,hen\n")
    # Every lion is called a cat, which is wrong only at the finer rank.
    write_rows("truth.csv", [["id", "label"], *enumerate(np.where(truth == 1, "cat", names))])
    cli("fit", "data.csv", "--taxonomy", "groups.csv", "--method", "kernel", "--out", "run")
    cli("predict", "run", "data.csv", "--out", "out.csv")
    predictions = read_rows("out.csv")
    assert list(predictions[0])[-3:] == ["unfamiliarity", "rank_1", "rank_1_confidence"]
    assert [row["rank_1"] for row in predictions] == groups.tolist()
    for data in ([], ["data.csv"]):
        command = ["evaluate", "run", *data, "--labels", "truth.csv"]
        ranks = json.loads(cli(*command, "--json").out)["ranks"]
        assert [rank["accuracy"] for rank in ranks] == [1, 0.75]
    assert "At rank 1 of the taxonomy, with 2 labels: accuracy 100.00%" in cli(*command).out
