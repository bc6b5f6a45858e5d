"""Each epoch's figures of an experiment, sent to TensorBoard and to the user's function."""

from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from partiallabel.errors import InputError
from partiallabel.experiments.cells import Cell
from partiallabel.learners.base import History
from partiallabel.support.plugins import import_object, is_reference


class Watcher:
    """Passes on the epochs of the cells in the folder `out`. `callback` is a `module:function`."""

    def __init__(self, out: Path, *, tensorboard: bool, callback: str | None) -> None:
        if tensorboard and not find_spec("tensorboard"):
            raise InputError('--tensorboard needs: pip install "partiallabel[tensorboard]"')
        self._callback: Callable[[dict[str, Any]], object] | None = None
        if callback:
            self._callback = import_object(callback) if is_reference(callback) else None
            if not callable(self._callback):
                raise InputError(
                    f"--callback {callback!r} is not a function. Write MODULE:FUNCTION."
                )
        self._out, self._tensorboard = out, tensorboard
        self._writer: Any = None
        self._written_epochs = 0

    def _folder(self, cell: Cell) -> Path:
        return self._out / "tensorboard" / cell.path(self._out).stem

    def after_epoch(self, cell: Cell, fold: int, attempt: int, history: History) -> None:
        """Pass on the latest epoch of a cell's fold and try, which both count from 1."""
        if self._tensorboard:
            self._write(self._folder(cell) / f"fold{fold}-try{attempt}", history)
        if self._callback:
            names = {"method": cell.row, "data": cell.column, "seed": cell.request.seed}
            self._callback(names | {"fold": fold, "try": attempt} | history[-1])

    def catch_up(self, cell: Cell) -> None:
        """Write the stored curves of a cell that finished without TensorBoard."""
        if self._tensorboard and not self._folder(cell).exists():
            if history := (cell.result(self._out) or {}).get("history"):
                with closing(self):
                    self._write(self._folder(cell), history)

    def _write(self, folder: Path, history: History) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if self._writer is None or self._writer.log_dir != str(folder):
            self.close()
            # A resumed network writes all its epochs again, in place of those that were there.
            self._writer, self._written_epochs = SummaryWriter(str(folder), purge_step=0), 0
        for figures in history[self._written_epochs :]:
            for name in figures.keys() - {"epoch"}:
                self._writer.add_scalar(name, figures[name], int(figures["epoch"]))
        self._written_epochs = len(history)
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None
