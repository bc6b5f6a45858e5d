"""Progress reports from slow tasks. The library is silent unless it is given a listener."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """A listener that ignores everything. The command line overrides both methods."""

    def say(self, message: str) -> None:
        """Report a fact or a decision in one sentence."""

    @contextmanager
    def task(
        self, title: str, total: int, done: int = 0, *, announce: bool = False
    ) -> Iterator[Callable[[int], None]]:
        """Follow `total` steps of work. Yields a function that counts finished steps.

        With `announce`, a log says that the task has begun.
        """
        yield lambda steps: None


SILENT = Progress()
