"""Training a backbone's last blocks, under a linear head, towards ambiguous labels.

A row's target q starts as its posterior under the frozen fit. Whenever the row is drawn, the target
moves towards the posterior of the network's prediction p and the likelihood L of the row's labels:

    q ← m q + (1 − m) p L / Σ_k p_k L_k

For a candidate set L is all but zero outside the set, so this is PRODEN's update (Lv et al. 2020)
with momentum. As in PiCO, the loss is the cross-entropy of p against q, plus λ times a contrastive
loss. That loss pulls a row's embedding e towards the embeddings a of recent rows in a queue, each
by the chance q · q_a that the two rows share a class:

    L_cont = − Σ_a (q · q_a) log softmax_a(e · a / τ) / Σ_a (q · q_a)

The head starts as a linear probe, since a random one would distort the features (Kumar et al.
2022), and it is thrown away at the end.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from partiallabel.encoders.blocks import LastBlocks
from partiallabel.training.checkpoint import Checkpoint, deferred_signals
from partiallabel.training.optimizer import Optimizer
from partiallabel.training.schedule import Schedule

# These were set by hand.
_MOMENTUM = 0.5  # This is m. A row is drawn only a few times, so its target must move quickly.
_SMOOTHING = 0.1  # Label smoothing keeps the blocks from fitting a wrong target to the last digit.
_HEAD_SPEED = 5  # The head's learning rate is so many times the blocks', so that it keeps up.
_LONGEST_GRADIENT = 1.0  # One odd batch must not undo the pretraining.
_PROBE_STEPS, _PROBE_BATCH, _PROBE_RATE = 300, 256, 3e-3  # The probe converges in under a second.
_CONTRASTIVE_WEIGHT, _TEMPERATURE = 0.5, 0.07  # These are λ and τ, as in the PiCO paper.
_QUEUE_ROWS = 1024  # The blocks change little within so many rows, so no key network is needed.
# Some models have features that never vary, until the first step wakes them. No feature is divided
# by less than this share of the mean spread, or such a one would drown all the others.
_LEAST_SPREAD = 0.25
_SAVING_SECONDS = 60  # This is the most training that a kill can lose.


def moved_targets(targets: Tensor, logits: Tensor, likelihood: Tensor) -> Tensor:
    """Return the targets after one update by the module's equation."""
    posterior = (logits + likelihood.log()).softmax(dim=1)
    return _MOMENTUM * targets + (1 - _MOMENTUM) * posterior


def queue_loss(embeddings: Tensor, targets: Tensor, queue: Tensor, queue_targets: Tensor) -> Tensor:
    """Return the mean of the module's L_cont, whose denominator is taken to be at least 1."""
    log_shares = (embeddings @ queue.T / _TEMPERATURE).log_softmax(dim=1)
    same_class = targets @ queue_targets.T
    return -((log_shares * same_class).sum(dim=1) / same_class.sum(dim=1).clamp(min=1)).mean()


class BlockTrainer:
    """The loop that tunes `network`. Every random draw follows from the seed and the step.

    Parameters
    ----------
    vectors
        The frozen vectors of the network's rows, on which the head starts.
    targets, likelihood
        The first q, and L, each of the shape (rows, classes).
    """

    def __init__(
        self,
        network: LastBlocks,
        vectors: np.ndarray,
        targets: np.ndarray,
        likelihood: np.ndarray,
        schedule: Schedule,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.network, self.schedule, self.checkpoint = network, schedule, checkpoint
        frozen, self.targets, self._likelihood = (
            torch.tensor(values, dtype=torch.float32, device=network.device)
            for values in (vectors, targets, likelihood)
        )
        self._centre, spread = frozen.mean(dim=0), frozen.std(dim=0)
        self._spread = spread.maximum(_LEAST_SPREAD * spread.mean()) + 1e-12
        self._head = [
            nn.Parameter(frozen.new_zeros(shape))
            for shape in ((targets.shape[1], vectors.shape[1]), targets.shape[1])
        ]
        self._probe(frozen)
        # The queue starts with frozen embeddings of the last rows of a random order.
        first = np.concatenate(schedule.batches(0))[-_QUEUE_ROWS:]
        self._queue = nn.functional.normalize(self._standardised(frozen[first]))
        self._queue_targets = self.targets[first]
        self._blocks = list(network.blocks.parameters())
        self._block_optimizer = Optimizer("adamw", self._blocks, schedule.weight_decay)
        self._head_optimizer = Optimizer("adamw", self._head, schedule.weight_decay)
        self.steps_done = 0
        self._restore()

    def _standardised(self, vectors: Tensor) -> Tensor:
        return (vectors - self._centre) / self._spread

    def _logits(self, vectors: Tensor) -> Tensor:
        return nn.functional.linear(self._standardised(vectors), *self._head)

    def _probe(self, vectors: Tensor) -> None:
        optimizer = Optimizer("adamw", self._head, self.schedule.weight_decay)
        schedule = replace(self.schedule, batch_size=_PROBE_BATCH, learning_rate=_PROBE_RATE)
        schedule = replace(schedule, epochs=-(-_PROBE_STEPS // schedule.steps_per_epoch))
        for epoch in range(schedule.epochs):
            for step, rows in enumerate(schedule.batches(epoch)):
                _loss(self._logits(vectors[rows]), self.targets[rows]).backward()
                optimizer.step(schedule.rate(epoch, step))
                optimizer.forget_gradients()

    def _state(self) -> dict[str, Tensor]:
        tensors = [
            self.targets,
            self._queue,
            self._queue_targets,
            *self._blocks,
            *self._head,
            *self._block_optimizer.state.values(),
            *self._head_optimizer.state.values(),
        ]
        return {str(index): tensor.detach() for index, tensor in enumerate(tensors)}

    def _restore(self) -> None:
        """Go on from the checkpoint, unless another machine found other copies, and so rows."""
        if saved := self.checkpoint and self.checkpoint.load():
            tensors, position = saved
            if position["rows"] == self.schedule.rows:
                for name, tensor in self._state().items():
                    tensor.copy_(tensors[name])
                self.steps_done = position["steps"]

    def step(self, rows: np.ndarray, rate: float) -> None:
        random = np.random.default_rng([self.schedule.seed, self.steps_done, 1])
        torch.manual_seed(int(random.integers(2**32)))  # Dropout draws from PyTorch's generator.
        vectors = self.network.vectors(rows, random)
        logits = self._logits(vectors)
        targets = moved_targets(self.targets[rows], logits.detach(), self._likelihood[rows])
        self.targets[rows] = targets
        embeddings = nn.functional.normalize(self._standardised(vectors))
        contrastive = queue_loss(embeddings, targets, self._queue, self._queue_targets)
        (_loss(logits, targets) + _CONTRASTIVE_WEIGHT * contrastive).backward()
        size = len(self._queue)
        self._queue = torch.cat([self._queue, embeddings.detach()])[-size:]
        self._queue_targets = torch.cat([self._queue_targets, targets])[-size:]
        nn.utils.clip_grad_norm_(self._blocks, _LONGEST_GRADIENT)
        for optimizer, speed in ((self._block_optimizer, 1), (self._head_optimizer, _HEAD_SPEED)):
            optimizer.step(rate * speed)
            optimizer.forget_gradients()
        self.steps_done += 1

    def run(self, advance: Callable[[int], None]) -> None:
        """Train to the last step, and call `advance` after each one for the progress bar."""
        schedule, device, saved_at = self.schedule, self.network.device, time.monotonic()
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            deferred_signals(enabled=self.checkpoint is not None) as stop,
        ):
            while self.steps_done < schedule.steps and not stop:
                epoch, step = divmod(self.steps_done, schedule.steps_per_epoch)
                self.step(schedule.batches(epoch)[step], schedule.rate(epoch, step))
                advance(1)
                is_due = time.monotonic() - saved_at > _SAVING_SECONDS
                if is_due or self.steps_done == schedule.steps:
                    self._save()
                    saved_at = time.monotonic()
            if stop:
                self._save()

    def _save(self) -> None:
        if self.checkpoint:
            position = {"steps": self.steps_done, "rows": self.schedule.rows}
            self.checkpoint.save(self._state(), position)


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits, targets, label_smoothing=_SMOOTHING)
