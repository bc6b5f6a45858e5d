"""Steps as CUDA graphs: launching a step's kernels one by one takes longer than running them."""

import gc
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

View = Callable[[int], Tensor]
# Such a function maps a step's rows and views to its metrics, and leaves gradients on the weights.
Work = Callable[[Tensor, View], dict[str, Tensor]]

# Libraries set themselves up in the first steps of each shape, which cannot be recorded.
_PLAIN_STEPS = 2


@dataclass(frozen=True)
class _Recording:
    """A graph, with the memory that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    rows: Tensor
    views: dict[int, Tensor]
    metrics: dict[str, Tensor]
    gradients: list[Tensor | None]


@contextmanager
def _without_collector() -> Iterator[None]:
    """Pause the garbage collector, which would abort a capture if it freed an older graph."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Replay:
    """Records a step once for each batch size, and replays it on the other batches.

    Python values in the step are frozen into the graph. When they change, call `renew`.
    """

    def __init__(self, weights: list[nn.Parameter]) -> None:
        self._weights = weights
        # The weights' GPU need not be the current one. Entering a stream makes its GPU current.
        self._device = next((weight.device for weight in weights), None)
        self._stream, self._pool = torch.cuda.Stream(self._device), torch.cuda.graph_pool_handle()
        self._taken: Counter[int] = Counter()
        self._recordings: dict[int, _Recording] = {}

    def __call__(
        self, work: Work, rows: Tensor, view: View, used: Collection[int]
    ) -> dict[str, Tensor]:
        """Return `work(rows, view)`, valid until the next call. `used` lists the views it reads."""
        size = len(rows)
        self._taken[size] += 1
        if self._taken[size] <= _PLAIN_STEPS:
            with self._side_stream():
                return work(rows, view)
        if size not in self._recordings:
            views = {which: view(which).clone() for which in used}
            self._recordings[size] = self._record(work, rows.clone(), views)
        recording = self._recordings[size]
        recording.rows.copy_(rows)
        for which, memory in recording.views.items():
            memory.copy_(view(which))
        recording.graph.replay()
        for weight, gradient in zip(self._weights, recording.gradients, strict=True):
            weight.grad = gradient
        return recording.metrics

    def renew(self, work: Work) -> None:
        """Record `work` in place of the step. Recording runs nothing on the device."""
        for size, old in self._recordings.items():
            self._recordings[size] = self._record(work, old.rows, old.views)

    def _record(self, work: Work, rows: Tensor, views: dict[int, Tensor]) -> _Recording:
        # `torch.cuda.graph` would wait for the device and empty the allocator's cache.
        graph = torch.cuda.CUDAGraph()
        with self._side_stream(), _without_collector():
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                metrics = work(rows, views.__getitem__)
            finally:
                graph.capture_end()
        return _Recording(graph, rows, views, metrics, [w.grad for w in self._weights])

    @contextmanager
    def _side_stream(self) -> Iterator[None]:
        """Switch to a side stream, because the default stream cannot be recorded."""
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream(self._device).wait_stream(self._stream)
