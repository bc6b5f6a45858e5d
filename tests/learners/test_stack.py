"""Folds that train as one network."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from partiallabel import losses
from partiallabel.encoders.networks import Architecture
from partiallabel.encoders.stack import Stack
from partiallabel.methods import CC, EM, PRODEN, REGISTRY, PiCO, Task
from partiallabel.methods.base import Batch
from partiallabel.training.feed import Feed
from partiallabel.training.loop import Trainer
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World

WORLD = World(torch.device("cpu"))


def trained(network, method, inputs, sets, parts=()):
    """Whole batches, so that the order of the rows does not matter."""
    rows = max(parts, default=len(sets))
    schedule = Schedule(rows, 6, rows, "sgd", 0.3, 0.01, 0, parts=parts)
    feed = Feed(lambda batch, epoch, view: inputs[batch], 5, schedule, WORLD)
    Trainer(
        network, method, Task(sets, 6, 6, rows, networks=len(parts) or 1), feed, schedule, WORLD
    ).run()
    return network


@pytest.mark.parametrize("hidden", [0, 7])
@pytest.mark.parametrize("name", [n for n in REGISTRY if REGISTRY[n].stackable])
def test_each_network_of_a_stack_ends_as_it_would_alone(name, hidden):
    if name in ("random", "majority"):
        name = "uniform"  # Their targets are fixed in the same way, from other sources.
    method = EM(mixup=0.0) if name == "em" else REGISTRY[name]()
    torch.manual_seed(0)
    inputs, sets = torch.randn(24, 5), torch.rand(24, 4) < 0.3
    sets[torch.arange(24), torch.arange(24) % 4] = True
    projection = 6 * method.contrastive
    if projection:  # The order of a batch would matter to prototypes that remember.
        method.set_params(prototype_momentum=1 - 1e-6, warmup_epochs=2, temperature=0.5)
    networks = [Architecture("mlp", (5,), 4, projection, hidden).build() for _ in range(3)]
    alone = deepcopy(networks)
    trained(Stack(networks), deepcopy(method), inputs, sets, (8, 8, 8)).copy_to(networks)
    for network, own, x, s in zip(networks, alone, inputs.split(8), sets.split(8), strict=True):
        trained(own, deepcopy(method), x, s)
        torch.testing.assert_close(network(inputs), own(inputs))


def test_each_network_sees_all_of_its_own_rows_and_no_others():
    schedule = Schedule(11, 1, 4, "sgd", 0.1, 0, 0, parts=(9, 11, 2))
    seen = np.concatenate([batch.reshape(3, -1) for batch in schedule.batches(0)], axis=1)
    assert [set(own) for own in seen] == [set(range(9)), set(range(9, 20)), {20, 21}]


def test_mixup_stays_within_a_network():
    owner = torch.arange(3.0).repeat_interleave(6)[:, None]
    batch = Batch(torch.arange(18), None, 0, None, np.random.default_rng(0), networks=3)
    mixed, targets = batch.mixup(owner, torch.eye(18), 4.0)
    assert (mixed == owner).all()
    assert (targets.diagonal() < 1).any()


def test_a_subclass_must_ask_to_be_stacked():
    assert CC.stackable and not type("Own", (PRODEN,), {}).stackable


def test_a_stackable_subclass_of_pico_still_gets_one_flat_batch():
    class WithCC(PiCO):
        stackable = True

        def step(self, network, batch):
            logits, _ = network(batch.view(0))
            assert (logits.shape, batch.rows.shape, batch.networks) == ((24, 4), (24,), 3)
            return super().step(network, batch) + losses.cc_loss(logits, batch.candidates)

    stack = Stack([Architecture("mlp", (5,), 4, 6, 7).build() for _ in range(3)])
    method = WithCC()
    trained(stack, method, torch.randn(24, 5), torch.ones(24, 4).bool(), (8, 8, 8))
    assert method.state.prototypes.shape == (3, 4, 6)


def test_the_step_of_a_stack_never_waits_for_the_device():
    """Meta tensors have no values, so any read of one by the host raises."""
    stack = Stack([Architecture("mlp", (5,), 4, 6, 7).build() for _ in range(3)]).to("meta")
    with torch.device("meta"):
        sets, rows, inputs = torch.ones(24, 4).bool(), torch.arange(12), torch.empty(12, 5)
    method = PiCO(warmup_epochs=1)
    method.setup(stack, Task(sets, 2, 4, 4, networks=3))
    for epoch in range(2):
        batch = Batch(rows, sets[rows], epoch, lambda view: inputs, networks=3)
        method.step(stack, batch).backward()
    assert stack.classifier.weight.grad.is_meta


@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_contrastive_loss_keeps_batches_along_leading_axes_apart(monkeypatch, on_gpu):
    torch.manual_seed(0)
    queries, keys, queue = torch.randn(3, 2, 3, 7, 5, dtype=torch.float64)
    tensors = queries, keys, torch.randint(4, (2, 3, 7)), queue, torch.randint(-1, 4, (2, 3, 7))
    batches = zip(*(tensor.flatten(0, 1) for tensor in tensors), strict=True)
    apart = torch.stack([losses.contrastive_loss(*batch, 4) for batch in batches])
    monkeypatch.setattr(torch.Tensor, "is_cuda", on_gpu)  # A GPU finds the positives by a mask.
    torch.testing.assert_close(losses.contrastive_loss(*tensors, 4), apart.mean())
