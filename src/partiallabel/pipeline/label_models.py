"""How likely a row's labels are under each true class: the evidence that they give."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from partiallabel.data.labels import Labels
from partiallabel.data.tallies import corrected_rows

# Two kinds of mistake leave no trace of their own, since each looks like the other: a confident
# classifier that is wrong, and labels that all mislead. Each side's are taken to be this share of
# the mistakes that it visibly makes.
UNSEEN_SHARE = 0.2
RULED_OUT = -1e4
_MOST_CONFUSIONS = 4_000_000


class Observed:
    """Labels as the tensors that the models below read."""

    def __init__(self, labels: Labels) -> None:
        self.sets = torch.from_numpy(labels.candidates.toarray())
        rows, classes = corrected_rows(labels)
        self.decided = torch.zeros(self.sets.shape)
        self.decided[rows] = RULED_OUT
        self.decided[rows, classes] = 0.0
        if (votes := labels.votes) is not None:
            self.row, self.label, self.annotator = (
                torch.from_numpy(values).long()
                for values in (votes.row, votes.label, votes.annotator)
            )
            self.weight = torch.from_numpy(votes.weight).float()[:, None]
            self.earlier = _earlier(votes.row, votes.weight)
            pairs = votes.row.astype(np.int64) * len(labels.classes) + votes.label
            self.earlier_alike = _earlier(pairs, votes.weight)


def _earlier(keys: np.ndarray, weights: np.ndarray) -> Tensor:
    """For each entry, the weight of the entries before it with the same key."""
    order = np.argsort(keys, kind="stable")
    before = np.cumsum(weights[order]) - weights[order]
    result = np.empty(len(keys), np.float32)
    result[order] = before - before[np.searchsorted(keys[order], keys[order])]
    return torch.from_numpy(result)[:, None]


class SetModel(nn.Module):
    """A set misses the truth with one probability η, and is otherwise any set of its size.

    Against a random set of size s, a set is then (1-η)K/s times as likely if it holds the true
    class, and ηK/(K-s) times if it does not.
    """

    def __init__(self) -> None:
        super().__init__()
        self.miss_logit = nn.Parameter(torch.tensor(-3.0))

    def forward(self, observed: Observed) -> Tensor:
        sets, classes = observed.sets, observed.sets.shape[1]
        size = sets.sum(dim=1, keepdim=True)
        inside = nn.functional.logsigmoid(-self.miss_logit) - (size.clamp(min=1) / classes).log()
        outside = nn.functional.logsigmoid(self.miss_logit)
        outside = outside - ((classes - size).clamp(min=1) / classes).log()
        informative = (size > 0) & (size < classes)
        return torch.where(sets, inside, outside) * informative + observed.decided

    def penalty(self) -> Tensor:
        # A weak Beta prior, which keeps η finite and low where the data says nothing.
        logsigmoid = nn.functional.logsigmoid
        return -0.05 * logsigmoid(self.miss_logit) - logsigmoid(-self.miss_logit)


class VoteModel(nn.Module):
    """Each annotator has a confusion matrix, drawn towards one that all share.

    Votes on a row are not independent, in two ways. Some examples look like another class to
    everyone, so votes depend on an apparent class, which is the true one except in a share of the
    crowd's usual mistakes. And they follow a Pólya urn, in which a vote repeats an earlier one
    more often as the concentration falls.

    With too many classes for matrices, an annotator has only an accuracy.

    Args:
        activity: Each annotator's share of the votes.
    """

    def __init__(self, activity: Tensor, classes: int) -> None:
        super().__init__()
        annotators = len(activity)
        self.activity, self.classes = activity.view(-1, 1, 1), classes
        self.full = annotators * classes**2 <= _MOST_CONFUSIONS
        parts: dict[str, tuple[float, tuple[int, ...]]] = {
            "common_skill": (1.5, ()),
            "log_concentration": (1.5, ()),
            "misleading": (0.5, ()),
        }
        if annotators > 1:
            parts["skill"] = (1.0, (annotators, 1, 1))
        if self.full:
            parts["shared"] = (1.0, (classes, classes))
        if self.full and annotators > 1:
            parts["bias"] = (0.5, (annotators, 1, classes))
            parts["own"] = (0.5, (annotators, classes, classes))
        # Each part is its prior's standard deviation times a standard normal parameter.
        self.deviations = {name: deviation for name, (deviation, _) in parts.items()}
        self.parts = nn.ParameterDict(
            {name: torch.zeros(shape) for name, (_, shape) in parts.items()}
        )

    def _part(self, name: str) -> Tensor:
        if name not in self.parts:
            return torch.zeros(1, 1, 1)
        return self.parts[name] * self.deviations[name]

    def forward(self, observed: Observed) -> Tensor:
        classes = self.classes
        # The prior's centre is an annotator who is right three times in four.
        skill = math.log(3 * (classes - 1)) + self._part("common_skill") + self._part("skill")
        if self.full:
            logits = skill * torch.eye(classes) + self._part("shared")
            confusions = (logits + self._part("bias") + self._part("own")).softmax(dim=2)
            columns = confusions.transpose(1, 2).flatten(0, 1)
            chances = columns.index_select(0, observed.annotator * classes + observed.label)
        else:
            right = torch.sigmoid(skill - math.log(classes - 1))
            own, voted = (
                right[observed.annotator, 0],
                observed.label[:, None] == torch.arange(classes),
            )
            chances = torch.where(voted, own, (1 - own) / (classes - 1))

        if_apparent = self._urn(observed, chances)
        level = if_apparent.detach().amax(dim=1, keepdim=True)
        if_apparent = (if_apparent - level).exp()
        if self.full:
            by_crowd = if_apparent @ (self.activity * confusions).sum(dim=0).T
        else:
            usual = (self.activity * right).sum()
            others = if_apparent.sum(dim=1, keepdim=True) - if_apparent
            by_crowd = usual * if_apparent + (1 - usual) / (classes - 1) * others
        odds = math.log(UNSEEN_SHARE / (1 - UNSEEN_SHARE)) + self._part("misleading")
        if_true = if_apparent.lerp(by_crowd, odds.sigmoid())
        return if_true.clamp(min=1e-30).log() + level + observed.decided

    def _urn(self, observed: Observed, chances: Tensor) -> Tensor:
        """From each vote's chance under each class to the log-likelihood of each row's votes."""
        concentration = (3 + self._part("log_concentration").clamp(-6, 6)).exp()
        alike = concentration * chances + observed.earlier_alike + 1e-12
        total, weight = concentration + observed.earlier, observed.weight
        if bool((weight > 1).any()):
            each = (_log_rising(alike, weight) - _log_rising(total, weight)).float()
        else:
            each = weight * (alike / total).log()
        return torch.zeros(observed.sets.shape).index_add(0, observed.row, each)

    def penalty(self) -> Tensor:
        return torch.stack([part.square().sum() for part in self.parts.values()]).sum() / 2


def _log_rising(start: Tensor, count: Tensor) -> Tensor:
    """log of start · (start + 1) ··· (start + count - 1)."""
    return (start.double() + count).lgamma() - start.double().lgamma()


def label_model(labels: Labels) -> SetModel | VoteModel:
    if labels.votes is None:
        return SetModel()
    votes = labels.votes
    totals = np.bincount(votes.annotator, votes.weight, max(len(votes.annotators), 1)) + 1e-9
    return VoteModel(torch.from_numpy(totals / totals.sum()).float(), len(labels.classes))
