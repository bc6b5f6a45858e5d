"""A queue that hands the requests which are waiting to one worker thread together."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from partiallabel.serving.bodies import Body
from partiallabel.serving.service import Reply

# A batch is answered as a whole, so these bound how long its first request waits for its last.
_BATCH_REQUESTS, _BATCH_BYTES = 64, 1_000_000


class Batcher:
    """A batch is what arrived while the last one was answered, so a lone request never waits.

    `answer` takes bodies, and returns a result for each. It must not raise.
    """

    def __init__(self, answer: Callable[[Sequence[Body]], Sequence[Reply]]) -> None:
        self._answer, self._thread = answer, ThreadPoolExecutor(1)
        self._waiting: deque[tuple[Body, asyncio.Future[Reply]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, body: Body) -> Reply:
        """Return the result for `body`, once its batch has been answered."""
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((body, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await future

    def _next_batch(self) -> list[tuple[Body, asyncio.Future[Reply]]]:
        batch = [self._waiting.popleft()]
        size = len(batch[0][0].content)
        while self._waiting and len(batch) < _BATCH_REQUESTS:
            if (size := size + len(self._waiting[0][0].content)) > _BATCH_BYTES:
                break
            batch.append(self._waiting.popleft())
        return batch

    async def _work(self) -> None:
        while self._waiting:
            bodies, futures = zip(*self._next_batch(), strict=True)
            results = await asyncio.wrap_future(self._thread.submit(self._answer, bodies))
            for future, result in zip(futures, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)
