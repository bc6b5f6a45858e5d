"""PiCO: contrastive label disambiguation (Wang et al., ICLR 2022)."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.losses.contrastive import info_nce_terms
from partiallabel.methods.base import BaseMethod, Batch, Forward, State, Task
from partiallabel.methods.momentum import linear, scaled_target_momenta
from partiallabel.support.fields import choice, number, whole


@dataclass
class PiCO(BaseMethod):
    """A setting left at None is scaled to the run, or with the paper's recipe takes its constant.

    Args:
        temperature: τ.
        contrastive_weight: λ. Zero leaves the contrastive loss out.
        queue_size: The number of past keys in the pool.
        key_momentum: m.
        prototype_momentum: γ.
        target_momentum: φ in the first epoch.
        final_target_momentum: φ in the last epoch.
        warmup_epochs: Epochs with fixed targets and InfoNCE.
        target: What a target moves towards: the `nearest` prototype's one-hot, the `soft`
            distribution over prototypes, or nothing (`uniform`).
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
    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def setup(self, network: Any, task: Task) -> nn.Module:
        self._default(
            **(self._paper_constants(task) if task.paper else self._scaled_constants(task))
        )
        self.epochs = task.epochs
        key = deepcopy(network).requires_grad_(False)
        key.classifier = nn.Identity()
        self._key_weights = list(key.parameters())
        self._query_weights = [network.get_parameter(name) for name, _ in key.named_parameters()]
        zeros, width = network.classifier.weight.new_zeros, network.embedding_size
        self._stack = (task.networks,) if task.networks > 1 else ()
        self.state = State(
            key=key,
            targets=task.uniform_targets(),
            prototypes=zeros(*self._stack, task.classes, width),
            queue=zeros(*self._stack, self.queue_size, width),
            queue_labels=zeros(*self._stack, self.queue_size, dtype=torch.long) - 1,
            queue_position=zeros((), dtype=torch.long),
            class_sums=zeros(task.networks * task.classes, width),
            class_counts=zeros(task.networks * task.classes),
        )
        return self.state

    def _paper_constants(self, task: Task) -> dict[str, float]:
        return {
            "queue_size": 8192,
            "key_momentum": 0.999,
            "prototype_momentum": 0.99,
            "target_momentum": 0.95,
            "final_target_momentum": 0.8,
            "warmup_epochs": 1,
        }

    def _scaled_constants(self, task: Task) -> dict[str, float]:
        """Each memory spans a share of the run, and never more than it does in the paper."""
        queue = int(np.clip(task.steps * task.batch_size / 500, 256, 8192))
        rows = task.rows // task.networks
        return {
            "queue_size": min(queue, rows),
            "key_momentum": 1 - 1 / float(np.clip(task.steps / 30, 2, 1000)),
            "prototype_momentum": 1 - 1 / float(np.clip(rows / task.classes, 2, 100)),
            **scaled_target_momenta(task.epochs, self.target_momentum),
            # The paper fine-tunes with 100 of 300 epochs. Targets that move earlier keep mistakes.
            "warmup_epochs": round(task.epochs / (3 if task.fine_tune else 10)),
        }

    def step(self, network: Forward, batch: Batch) -> Tensor:
        state, warming_up = self.state, batch.epoch < self.warmup_epochs
        # 1. The query view, and its pseudo label.
        logits, queries = network(batch.view(0))
        labels = losses.candidate_argmax(logits.detach(), batch.candidates)
        # 2. Scores, from the prototypes as they were.
        scores = (self._apart(queries.detach()) @ state.prototypes.mT).flatten(0, -2)
        # 3. Prototypes.
        self._move_prototypes(queries, labels)
        # 4. The key network, and the key view. Without L_cont, nothing learns from them.
        keys = self._keys(batch) if self.contrastive_weight else queries.detach()
        # 5 and 8. The contrastive loss, over the queue as it was. Then the keys join it.
        contrast, _ = self._contrast(queries, keys, labels, batch)
        self._enqueue(queue=keys, queue_labels=labels)
        # 6. Targets.
        targets = state.targets[batch.rows] if warming_up else self._move_targets(scores, batch)
        # 7 and 9.
        classification = losses.soft_cross_entropy(logits, targets)
        batch.metrics["classification"] = classification
        return classification + self.contrastive_weight * contrast

    def _apart(self, values: Tensor) -> Tensor:
        """A batch's values, with a first axis more if its networks are stacked."""
        return values.unflatten(0, (*self._stack, -1))

    @torch.no_grad()
    def _move_prototypes(self, queries: Tensor, labels: Tensor) -> None:
        prototypes, batch = self.state.prototypes, (self._apart(queries), self._apart(labels))
        prototypes.copy_(losses.update_prototypes(prototypes, *batch, self.prototype_momentum))

    def _numbered(self, labels: Tensor) -> Tensor:
        """Each stacked network's labels as classes of its own, in one row."""
        if not self._stack:
            return labels
        first = torch.arange(len(labels), device=labels.device) * self.state.prototypes.shape[1]
        return torch.where(labels < 0, labels, labels + first[:, None]).flatten()

    @torch.no_grad()
    def _keys(self, batch: Batch) -> Tensor:
        torch._foreach_lerp_(self._key_weights, self._query_weights, 1 - self.key_momentum)
        return batch.gather(self.state.key(batch.view(1))[1])

    def _contrast(
        self, queries: Tensor, keys: Tensor, labels: Tensor, batch: Batch
    ) -> tuple[Tensor, Tensor]:
        """L_cont, and each anchor's uniformity. Also records the theory's measurements."""
        state, temperature = self.state, self.temperature
        views, labels = (
            (self._apart(queries), self._apart(keys)),
            self._numbered(self._apart(labels)),
        )
        if batch.epoch < self.warmup_epochs:
            # The copy: the queue changes in place before the backward pass.
            queue = state.queue.clone()
            aligned, spread = info_nce_terms(*views, queue, state.queue_labels, temperature)
        else:
            pool = state.queue.flatten(0, -2), self._numbered(state.queue_labels)
            classes = len(state.class_counts)
            aligned = losses.alignment(queries, keys, labels, *pool, classes, temperature)
            spread = losses.uniformity(*views, state.queue, state.queue_labels, temperature)
        aligned, spread = aligned.flatten(), spread.flatten()
        contrast = (aligned + spread).mean()
        batch.metrics.update(
            contrastive=contrast, alignment=aligned.mean(), uniformity=spread.mean()
        )
        state.class_sums.index_add_(0, labels, queries.detach())
        state.class_counts.index_add_(0, labels, queries.new_ones(len(labels)))
        return contrast, spread

    def _enqueue(self, **entries: Tensor) -> None:
        """Write to the named buffers, over the oldest entries."""
        if not self.queue_size:
            return
        position, axis = self.state.queue_position, len(self._stack)
        count = min(self._apart(entries["queue"]).shape[axis], self.queue_size)
        slots = (position + torch.arange(count, device=position.device)) % self.queue_size
        for name, values in entries.items():
            newest = self._apart(values).narrow(axis, -count, count)
            self.state.get_buffer(name).index_copy_(axis, slots, newest)
        position.add_(count).remainder_(self.queue_size)

    def _move_targets(self, scores: Tensor, batch: Batch) -> Tensor:
        targets: Tensor = self.state.targets[batch.rows]
        if self.target == "uniform":
            return targets
        if self.target == "soft":
            goal = losses.candidate_softmax(scores / self.temperature, batch.candidates)
        else:
            nearest = losses.candidate_argmax(scores, batch.candidates)
            goal = torch.zeros_like(targets).scatter_(1, nearest[:, None], 1.0)
        momentum = linear(
            self.target_momentum, self.final_target_momentum, batch.epoch, self.epochs
        )
        targets = targets.lerp(goal, 1 - momentum)
        self.state.targets.index_copy_(0, batch.rows, targets)
        return targets

    def end_epoch(self) -> dict[str, float]:
        """R1 and R2 of Theorem 1, over the epoch's queries and their pseudo labels."""
        sums, counts = self.state.class_sums, self.state.class_counts
        shares, lengths = counts / counts.sum(), sums.norm(dim=1) / counts.clamp(min=1)
        measured = {"r1": float(shares @ lengths.square()), "r2": float(shares @ lengths)}
        sums.zero_()
        counts.zero_()
        return measured
