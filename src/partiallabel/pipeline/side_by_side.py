"""Training several learners at once. A small fit keeps one core busy, however many it is given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from partiallabel.learners.base import Learner, Trained
from partiallabel.support.machine import threads

Rows = Mapping[int, np.ndarray]


def side_by_side(
    train: Callable[[Learner, Rows], list[Trained]], learners: Sequence[Learner], folds: Rows
) -> list[list[Trained]]:
    """`train(learner, folds)` for each learner.

    One that may be `in_background` gets a thread, and a task for each fold, so that Ctrl-C waits
    for one fold at most. The others take turns in this thread.
    """
    apart = [index for index, learner in enumerate(learners) if learner.in_background]
    if not apart or len(learners) == 1 or threads() == 1:
        return [train(learner, folds) for learner in learners]
    # Two threads that import SciPy at once can each get half a module.
    import sklearn.tree  # noqa: F401

    with ExitStack() as stack:
        stack.enter_context(_threads_each(max(threads() // (len(apart) + 1), 1)))
        tasks, trained = {}, {}
        for index in apart:
            stack.callback((lane := ThreadPoolExecutor(1)).shutdown, cancel_futures=True)
            tasks[index] = [lane.submit(train, learners[index], {f: folds[f]}) for f in folds]
        for index, learner in enumerate(learners):
            if index not in tasks:
                trained[index] = train(learner, folds)
        trained |= {index: [task.result()[0] for task in own] for index, own in tasks.items()}
    return [trained[index] for index in range(len(learners))]


@contextmanager
def _threads_each(count: int) -> Iterator[None]:
    """These libraries' threads spin while they wait, so more of them than cores is very slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(count, before))
    try:
        with threadpool_limits(count, "blas"):
            yield
    finally:
        torch.set_num_threads(before)
