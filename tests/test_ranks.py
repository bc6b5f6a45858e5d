import numpy as np
import pytest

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
