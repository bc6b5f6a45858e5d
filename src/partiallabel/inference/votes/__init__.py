"""Models of votes. A new one is a file with a `VoteFitter`, and a line in `VOTE_MODELS`."""

from partiallabel.inference.votes import (
    dawid_skene,
    difficulty,
    hierarchical,
    mace,
    majority,
    ordinal,
    partial_answers,
    rules,
)
from partiallabel.inference.votes.base import VoteFitter

VOTE_MODELS: dict[str, VoteFitter] = {
    "majority": majority.fit,
    "dawid-skene": dawid_skene.fit,
    "difficulty": difficulty.fit,
    "hierarchical": hierarchical.fit,
    "subtypes": hierarchical.fit_subtypes,
    "mace": mace.fit,
    "ordinal": ordinal.fit,
    "partial": partial_answers.fit,
    "rules": rules.fit,
}
# The default average leaves these out, and `--model` gives their own numbers without its caution.
BASELINES = "majority", "dawid-skene"
