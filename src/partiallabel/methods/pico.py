"""PiCO: contrastive label disambiguation (Wang et al., ICLR 2022)."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.losses.contrastive import class_members, info_nce_terms
from partiallabel.methods.base import BaseMethod, Batch, Forward, State, Task, vectorised
from partiallabel.methods.momentum import PAPER_TARGET_MOMENTA, linear, scaled_target_momenta
from partiallabel.support.fields import choice, number, whole

# The paper's settings for CIFAR, which suit its 156,000 steps.
_PAPER = {
    "queue_size": 8192,
    "key_momentum": 0.999,
    "prototype_momentum": 0.99,
    **PAPER_TARGET_MOMENTA,
    "warmup_epochs": 1,
}
# In a shorter run the network changes faster, so its memories must be shorter or they go stale.
# The queue is refilled this many times in a run, but keeps enough keys to give classes positives.
_QUEUES_PER_RUN, _SHORTEST_QUEUE = 500, 256
# The key network averages over the run's steps divided by this.
_KEY_MEMORIES_PER_RUN = 30
# The warm-up is the run's epochs divided by this. The paper fine-tunes with 100 of 300 epochs of
# warm-up, because targets that move earlier keep their mistakes.
_WARMUPS_PER_RUN, _WARMUPS_PER_FINE_TUNING = 10, 3


@dataclass
class PiCO(BaseMethod):
    """Contrastive label disambiguation, which moves each target towards its nearest prototype.

    The paper is Wang, Xiao, Li, Feng, Niu, Chen and Zhao, *PiCO: Contrastive Label Disambiguation
    for Partial Label Learning*, ICLR 2022, and `step` gives its algorithm. A setting that is left
    at None is scaled to the length of the run, or takes the paper's value with `recipe="paper"`.

    Parameters
    ----------
    temperature : float, default=0.07
        The temperature τ of the contrastive loss.
    contrastive_weight : float, default=0.5
        The weight λ of the contrastive loss. Zero leaves that loss out.
    queue_size : int, optional
        The number of earlier keys in the pool.
    key_momentum : float, optional
        The momentum m of the key network.
    prototype_momentum : float, optional
        The momentum γ of the prototypes.
    target_momentum, final_target_momentum : float, optional
        The momentum φ of the targets in the first and in the last epoch.
    warmup_epochs : int, optional
        The number of epochs in which the targets stay fixed and the contrastive loss is InfoNCE.
    target : {"nearest", "soft", "uniform"}, default="nearest"
        A target moves towards the nearest prototype's class, towards the softmax of the
        prototypes' scores, or not at all. The last two are the paper's ablations.

    Examples
    --------
    >>> import numpy as np
    >>> from partiallabel import PartialLabelClassifier
    >>> X = np.repeat([[-1.0], [1.0]], 20, axis=0) + np.linspace(0, 0.1, 40)[:, None]
    >>> y = [{"cat"}, {"cat", "dog"}] * 10 + [{"dog"}, {"cat", "dog"}] * 10
    >>> model = PartialLabelClassifier(PiCO(temperature=0.1), epochs=30, random_state=0)
    >>> model.fit(X, y).predict([[-1.0], [1.0]]).tolist()
    ['cat', 'dog']
    """

    temperature: float = number(0.07, 1e-3)
    contrastive_weight: float = number(0.5)
    queue_size: int = whole(None)
    key_momentum: float = number(None, 0, 1)
    prototype_momentum: float = number(None, 0, 1)
    target_momentum: float = number(None, 0, 1)
    final_target_momentum: float = number(None, 0, 1)
    warmup_epochs: int = whole(None)
    target: str = choice("nearest", "soft", "uniform")

    contrastive: ClassVar[bool] = True
    # A step draws nothing on the host, and `vectorised` keeps stacked networks apart.
    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def setup(self, network: Any, task: Task) -> nn.Module:
        """Create the key network, uniform targets, prototypes at zero and an empty queue."""
        self._default(**(_PAPER if task.paper else self._scaled_settings(task)))
        self.epochs = task.epochs
        key = deepcopy(network).requires_grad_(False)
        key.classifier = nn.Identity()
        self._key_weights = list(key.parameters())
        self._query_weights = [network.get_parameter(name) for name, _ in key.named_parameters()]
        width = network.embedding_size
        self.state = State(
            key=key,
            targets=task.uniform_targets(),
            prototypes=network.new_state(task.classes, width),
            queue=network.new_state(self.queue_size, width),
            # The label -1 marks a slot of the queue that is still empty.
            queue_labels=network.new_state(self.queue_size).long() - 1,
            queue_position=task.candidates.new_zeros((), dtype=torch.long),
            # These two only serve the measurements of `end_epoch`. Flattening merges the axis of
            # any stacked networks into that of the classes.
            class_sums=network.new_state(task.classes, width).flatten(0, -2),
            class_counts=network.new_state(task.classes).flatten(),
        )
        return self.state

    def _scaled_settings(self, task: Task) -> dict[str, float]:
        """Return settings under which each memory spans a share of the run, up to the paper's."""
        queue = max(task.steps * task.batch_size // _QUEUES_PER_RUN, _SHORTEST_QUEUE)
        key_steps = task.steps / _KEY_MEMORIES_PER_RUN
        class_rows = task.rows_per_epoch / task.classes
        warmups = _WARMUPS_PER_FINE_TUNING if task.fine_tune else _WARMUPS_PER_RUN
        return {
            "queue_size": min(queue, task.rows_per_epoch, _PAPER["queue_size"]),
            # An average over n values has the momentum 1 − 1/n, and needs at least two of them.
            "key_momentum": min(1 - 1 / max(key_steps, 2), _PAPER["key_momentum"]),
            "prototype_momentum": min(1 - 1 / max(class_rows, 2), _PAPER["prototype_momentum"]),
            **scaled_target_momenta(task.epochs, self.target_momentum),
            "warmup_epochs": round(task.epochs / warmups),
        }

    @vectorised
    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return L_cls + λ L_cont for one batch, by the algorithm of Wang et al. (ICLR 2022).

        1. The query view gives p and the embedding q. The pseudo label is ŷ = argmax_{j∈S} p_j.
        2. The score of class j is q·μ_j, with its prototype μ_j as it was before this step.
        3. Each row moves one prototype: μ_ŷ ← γ μ_ŷ + (1 − γ) q, normalised.
        4. The key network follows, θ' ← m θ' + (1 − m) θ, and embeds the key view as k.
        5. The pool A holds every q, every k and the queue. The positives k⁺ of q are the other
           entries with its ŷ, and L_cont = −mean_{k⁺} log [exp(q·k⁺/τ) / Σ_{a∈A∖{q}} exp(q·a/τ)].
        6. The keys join the queue, with their ŷ.
        7. The target moves: t ← φ t + (1 − φ) onehot(argmax_{j∈S} q·μ_j).
        8. L_cls = −Σ_j t_j log p_j.

        During the warm-up, step 7 is left out and L_cont is MoCo's InfoNCE.
        """
        logits, queries = network(batch.view(0))  # 1
        labels = losses.candidate_argmax(logits.detach(), batch.candidates)
        scores = queries.detach() @ self.state.prototypes.mT  # 2
        self._move_prototypes(queries, labels)  # 3
        # Without L_cont nothing would learn from the keys, so the key network need not run.
        keys = self._keys(batch) if self.contrastive_weight else queries.detach()  # 4
        contrastive, _ = self._contrast(queries, keys, labels, batch)  # 5
        self._enqueue(queue=keys, queue_labels=labels)  # 6
        targets = self._move_targets(scores, batch)  # 7
        classification = losses.soft_cross_entropy(logits, targets)  # 8
        batch.metrics["classification"] = classification
        return classification + self.contrastive_weight * contrastive

    def _move_prototypes(self, queries: Tensor, labels: Tensor) -> None:
        prototypes, momentum = self.state.prototypes, self.prototype_momentum
        prototypes.copy_(losses.update_prototypes(prototypes, queries, labels, momentum))

    @torch.no_grad()
    def _keys(self, batch: Batch) -> Tensor:
        """Move the key network towards the query network, and return its embeddings."""
        torch._foreach_lerp_(self._key_weights, self._query_weights, 1 - self.key_momentum)
        return batch.gather(self.state.key(batch.view(1))[1])

    def _contrast(
        self, queries: Tensor, keys: Tensor, labels: Tensor, batch: Batch
    ) -> tuple[Tensor, Tensor]:
        """Return L_cont and each anchor's uniformity, and add to the sums of `end_epoch`."""
        state, temperature = self.state, self.temperature
        queue, queue_labels, classes = state.queue, state.queue_labels, batch.candidates.shape[-1]
        if batch.epoch < self.warmup_epochs:
            # The backward pass needs a copy, because the queue changes in place before it.
            alignment, uniformity = info_nce_terms(
                queries, keys, queue.clone(), queue_labels, temperature
            )
        else:
            alignment = losses.alignment(
                queries, keys, labels, queue, queue_labels, classes, temperature
            )
            uniformity = losses.uniformity(queries, keys, queue, queue_labels, temperature)
        contrastive = (alignment + uniformity).mean()
        batch.metrics.update(
            contrastive=contrastive, alignment=alignment.mean(), uniformity=uniformity.mean()
        )
        members = class_members(labels, classes, queries.dtype)
        state.class_sums.add_((members @ queries.detach()).flatten(0, -2))
        state.class_counts.add_(members.sum(dim=-1).flatten())
        return contrastive, uniformity

    def _enqueue(self, **entries: Tensor) -> None:
        """Write the batch's entries over the oldest ones, in the buffers of the same names."""
        if not self.queue_size:
            return
        position, row_axis = self.state.queue_position, self.state.queue_labels.ndim - 1
        count = min(entries["queue"].shape[row_axis], self.queue_size)
        slots = (position + torch.arange(count, device=position.device)) % self.queue_size
        for name, values in entries.items():
            newest = values.narrow(row_axis, -count, count)
            self.state.get_buffer(name).index_copy_(row_axis, slots, newest)
        position.add_(count).remainder_(self.queue_size)

    def _move_targets(self, scores: Tensor, batch: Batch) -> Tensor:
        """Move the batch's targets by the prototypes' scores, after the warm-up. Return them."""
        targets: Tensor = self.state.targets[batch.rows]
        if batch.epoch < self.warmup_epochs or self.target == "uniform":
            return targets
        if self.target == "soft":
            goal = losses.candidate_softmax(scores / self.temperature, batch.candidates)
        else:
            nearest = losses.candidate_argmax(scores, batch.candidates)
            goal = torch.zeros_like(targets).scatter_(-1, nearest[..., None], 1.0)
        momentum = linear(
            self.target_momentum, self.final_target_momentum, batch.epoch, self.epochs
        )
        targets = targets.lerp(goal, 1 - momentum)
        self.state.targets[batch.rows] = targets
        return targets

    def end_epoch(self) -> dict[str, float]:
        """Return R1 and R2 of the paper's Theorem 1, which measure how tight the classes are.

        If n_j of the epoch's n queries had the pseudo label j, and their mean is μ̄_j, then
        R1 = Σ_j (n_j / n) ‖μ̄_j‖² and R2 = Σ_j (n_j / n) ‖μ̄_j‖.
        """
        sums, counts = self.state.class_sums, self.state.class_counts
        shares, lengths = counts / counts.sum(), sums.norm(dim=-1) / counts.clamp(min=1)
        measured = {"r1": float(shares @ lengths.square()), "r2": float(shares @ lengths)}
        sums.zero_()
        counts.zero_()
        return measured
