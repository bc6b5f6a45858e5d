"""What is asked of devices that a test machine may lack, checked against mocks."""

from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from partiallabel.support.devices import to_device_of
from partiallabel.training import world
from partiallabel.training.inputs import Inputs
from partiallabel.training.replay import Replay


def test_copies_to_an_apple_gpu_block(monkeypatch):
    device, copy = torch.device("mps"), MagicMock()
    monkeypatch.setattr(torch.Tensor, "to", copy)
    to_device_of(np.arange(3), MagicMock(device=device, is_cuda=False))
    Inputs(np.ones((3, 2), np.float32), device)[np.arange(2)]
    assert [call.kwargs.get("non_blocking", False) for call in copy.call_args_list] == [False] * 2


def test_graphs_use_the_streams_of_the_gpu_that_holds_the_weights(monkeypatch):
    device, cuda = torch.device("cuda", 1), MagicMock()
    monkeypatch.setattr(torch, "cuda", cuda)
    replay = Replay([MagicMock(device=device)])
    for _ in range(3):
        replay(lambda rows, view: {}, torch.arange(4), MagicMock(), ())
    cuda.CUDAGraph().replay.assert_called_once()
    cuda.Stream.assert_called_once_with(device)
    assert {call.args for call in cuda.current_stream.call_args_list} == {(device,)}


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "nccl"), (False, "gloo")])
def test_gpus_exchange_by_gloo_where_there_is_no_nccl(monkeypatch, has_nccl, backend):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "set_device", MagicMock())
    monkeypatch.setattr(torch, "distributed", dist := MagicMock(is_nccl_available=lambda: has_nccl))
    with world.joined(torch.device("cuda", 0)):
        assert dist.init_process_group.call_args.args == (backend,)
