"""PiCO+: PiCO for candidate sets that may miss the truth (Wang et al.)."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.losses.contrastive import positive_sums
from partiallabel.methods.base import Batch, Forward, Task
from partiallabel.methods.pico import PiCO
from partiallabel.support.fields import number, whole

# These are the authors' weights of the losses after the warm-up.
_CLEAN_WEIGHT, _GUESSED_WEIGHT, _CONTRASTIVE_WEIGHT = 2, 0.1, 0.1
_CLEAN_ANCHOR_WEIGHT, _OTHER_ANCHOR_WEIGHT = 0.5, 0.1
# The authors have one recipe for CIFAR-10, and another for the 100 classes of CIFAR-100.
_MANY_CLASSES = 100
_FEW_CLASSES_RECIPE = {"neighbours": 16, "warmup_epochs": 5}
_MANY_CLASSES_RECIPE = {"neighbours": 5, "warmup_epochs": 50}
# The authors add neighbours from epoch 100 of 800, which is the run's epochs divided by this.
_WAITS_PER_RUN = 8
# Outside their recipe the warm-up is a fifth of the run, so that rows are not sorted by prototypes
# that have learnt nothing yet.
_WARMUPS_PER_RUN = 5


@dataclass
class PiCOPlus(PiCO):
    """PiCO that trusts only the sets of the rows nearest to their prototypes.

    The paper is Wang et al., *PiCO+: Contrastive Label Disambiguation for Robust Partial Label
    Learning*. The method is for sets that may miss the truth. It also takes all of `PiCO`'s
    parameters, of which `contrastive_weight` applies only during the warm-up.

    Parameters
    ----------
    clean_share : float, default=0.6
        The share of the rows that count as clean, which means that their sets are trusted.
    mixup : float, default=4.0
        The α of mixup's Beta(α, α).
    neighbours : int, optional
        How many nearest neighbours an anchor that is not clean takes as positives. As in the
        authors' code, the anchor itself counts as one, and its key may be another. The default is
        16, or 5 from 100 classes up.
    neighbour_epoch : int, optional
        The first epoch with neighbours. The default is an eighth of the run.
    """

    clean_share: float = number(0.6, 0, 1)
    mixup: float = number(4.0, 1e-3)
    neighbours: int = whole(None)
    neighbour_epoch: int = whole(None)

    def setup(self, network: Any, task: Task) -> nn.Module:
        """Create PiCO's state, with every row clean at first."""
        if not task.paper:
            self._default(warmup_epochs=math.ceil(task.epochs / _WARMUPS_PER_RUN))
        recipe = _MANY_CLASSES_RECIPE if task.classes >= _MANY_CLASSES else _FEW_CLASSES_RECIPE
        self._default(**recipe, neighbour_epoch=task.epochs // _WAITS_PER_RUN)
        super().setup(network, task)
        self._certain = task.certain
        self.state.add(
            similarity=self.state.targets.new_zeros(task.rows),
            clean=task.candidates.new_ones(task.rows),
            queue_clean=task.candidates.new_ones(self.queue_size),
        )
        return self.state

    def begin_epoch(self, epoch: int) -> None:
        """Mark as clean the rows with the highest q·μ_ŷ, and those that a person has corrected."""
        if epoch < max(self.warmup_epochs, 1):
            return
        similarity, clean = self.state.similarity, self.state.clean
        order = similarity.argsort(descending=True, stable=True)
        clean.zero_()[order[: round(self.clean_share * len(clean))]] = True
        if self._certain is not None:
            clean |= self._certain

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the loss of PiCO+ (Wang et al.), and move PiCO's state.

        A clean row is treated as in PiCO, and only clean rows move the prototypes. Any other row
        takes its pseudo label from all classes, and the guessed target softmax(q·μ / τ). The loss
        is PiCO's during the warm-up, and after it:

            L = L_mixup + 2 L_cls(clean) + 0.1 L_cls(guessed) + 0.1 L_cont + L_selective

        L_mixup is the cross-entropy on blended rows. L_selective is a contrastive loss that trusts
        only the pseudo labels of the clean rows.
        """
        state, inputs = self.state, batch.view(0)
        clean = state.clean[batch.rows]
        logits, queries = network(inputs)
        within = losses.candidate_argmax(logits.detach(), batch.candidates)
        labels = torch.where(clean, within, logits.detach().argmax(dim=1))
        scores = queries.detach() @ state.prototypes.T
        state.similarity.index_copy_(0, batch.rows, scores.gather(1, within[:, None])[:, 0])
        self._move_prototypes(queries, torch.where(clean, labels, -1))
        keys = self._keys(batch)
        contrastive, uniformity = self._contrast(queries, keys, labels, batch)
        if batch.epoch < self.warmup_epochs:
            classification = losses.soft_cross_entropy(logits, state.targets[batch.rows])
            loss = classification + self.contrastive_weight * contrastive
        else:
            guess = (scores / self.temperature).softmax(dim=1)
            targets = torch.where(clean[:, None], self._move_targets(scores, batch), guess)
            entropies = -(targets * logits.log_softmax(dim=1)).sum(dim=1)
            classification = _CLEAN_WEIGHT * _mean(entropies, clean) + _GUESSED_WEIGHT * _mean(
                entropies, ~clean
            )
            mixed_inputs, mixed_targets = batch.mixup(inputs, targets, self.mixup)
            mixup = losses.soft_cross_entropy(network(mixed_inputs)[0], mixed_targets)
            selective = self._selective(queries, keys, labels, clean, uniformity, batch.epoch)
            loss = mixup + classification + _CONTRASTIVE_WEIGHT * contrastive + selective
        self._enqueue(queue=keys, queue_labels=labels, queue_clean=clean)
        batch.metrics["classification"] = classification
        return loss

    def _selective(
        self,
        queries: Tensor,
        keys: Tensor,
        labels: Tensor,
        clean: Tensor,
        uniformity: Tensor,
        epoch: int,
    ) -> Tensor:
        """Return L_selective, a contrastive loss that trusts only the clean pseudo labels.

        Every anchor takes its key as a positive, and a clean anchor also takes the clean entries
        with its label. From `neighbour_epoch`, the other anchors add their nearest neighbours, and
        the anchors are weighted by whether they are clean.
        """
        state, classes = self.state, len(self.state.prototypes)
        rows = torch.arange(len(queries), device=queries.device)
        sums, counts = positive_sums(
            queries,
            keys,
            torch.where(clean, labels, classes + rows),  # A label of its own matches only its key.
            state.queue,
            torch.where(state.queue_clean, state.queue_labels, -1),
            classes + len(rows),
        )
        has_neighbours = epoch >= self.neighbour_epoch
        if has_neighbours:
            pool = torch.cat([queries, keys, state.queue])
            with torch.no_grad():
                near = queries @ pool.T
                near[:, 2 * len(rows) :].masked_fill_(state.queue_labels < 0, -torch.inf)
                near.scatter_(1, rows[:, None], -torch.inf)
                values, nearest = near.topk(min(max(self.neighbours - 1, 0), len(pool)), dim=1)
                new = values.isfinite() & (nearest != rows[:, None] + len(rows))
                taken = (new & ~clean[:, None]).to(pool.dtype)
            # Unlike indexing, this lookup sums its gradient in a fixed order on a GPU too.
            neighbours = nn.functional.embedding(nearest, pool)
            sums, counts = (
                sums + (neighbours * taken[..., None]).sum(dim=1),
                counts + taken.sum(dim=1),
            )
        terms = uniformity - (queries * sums).sum(dim=1) / (counts * self.temperature)
        if has_neighbours:
            terms = torch.where(clean, _CLEAN_ANCHOR_WEIGHT * terms, _OTHER_ANCHOR_WEIGHT * terms)
        return terms.mean()


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
