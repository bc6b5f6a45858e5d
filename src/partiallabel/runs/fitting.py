"""Fitting a classifier into a run folder, with the checks that `--resume` needs."""

import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.fingerprint import fingerprint, row_hashes
from partiallabel.errors import InputError, counted
from partiallabel.features.numbers import whole_name
from partiallabel.features.preview import preview
from partiallabel.learners.base import Runtime, Trained
from partiallabel.learners.outside import NOT_STORED
from partiallabel.learners.registry import describe_request, requested_learner
from partiallabel.pipeline.fit import FitInput, Fitted, fit
from partiallabel.pipeline.validation import check_labels
from partiallabel.report.gallery import collect_gallery
from partiallabel.runs import folder as files
from partiallabel.runs.continuing import EarlierRun
from partiallabel.runs.models import describe_model
from partiallabel.runs.record import Record, Source, StoredRequest
from partiallabel.runs.run import Run, finished, write_frame, write_history
from partiallabel.support.install import untried_sentence
from partiallabel.support.progress import SILENT, Progress
from partiallabel.support.settings import Request
from partiallabel.training import FOLD_PREFIX, MAIN, TUNING
from partiallabel.training.world import World


def started(data: Dataset, request: Request, source: Source | None = None) -> Record:
    """Return the record of a fit that has not finished yet."""
    return Record(
        finished=False,
        request=StoredRequest(**describe_request(request)),
        fingerprint=fingerprint(data),
        data=source,
        knowledge=data.knowledge.stored(),
        notes=data.notes,
    )


def run_of(
    start: Record, fitted: Fitted, data: Dataset, all_ids: Sequence[str] | None = None
) -> Run:
    """Return the finished run of a fit of `data` that began as `start`."""
    model, outcome = fitted.model, fitted.outcome
    types = {whole_name(name): kind for name, kind in model.features.schema.items()}
    columns = {name: (types.get(name, ""), made) for name, made in model.features.summary().items()}
    record = finished(
        start,
        outcome,
        method=fitted.method,
        settings=fitted.settings,
        resumed_from_epoch=fitted.resumed_from_epoch,
        trials=fitted.trials,
        untried=fitted.untried,
        warnings=fitted.warnings,
        model=describe_model(model),
        columns=columns,
    )
    if fitted.untried:
        record.summary.append(untried_sentence(fitted.untried))
    if fitted.tuning:
        record.summary.append(fitted.tuning)
    if not model.members[0].predictor.can_be_stored:
        record.cautions.append(NOT_STORED)
    gallery = collect_gallery(
        outcome.resolution,
        partial(preview, data.examples),
        partial(model.embeddings, fitted.X),
    )
    hashes = row_hashes(data.examples)
    return Run(
        record, outcome, model, fitted.history, gallery, all_ids, golden=data.golden, hashes=hashes
    )


def _check_resume(out: Path, old: Record, new: Record) -> None:
    """Stop unless the new fit has the data and the options of the one in `out`."""
    remedy = "Resume with the same data and flags, or give another --out."
    if old.continues != new.continues:
        raise InputError(f"The run in {out} was started with another --from. {remedy}")
    starts_again = old.outdated and not old.finished
    if (old.fingerprint != new.fingerprint and not starts_again) or old.request is None:
        raise InputError(f"The data or labels differ from those of the run in {out}. {remedy}")
    before, now = (msgspec.to_builtins(run.request) | run.knowledge for run in (old, new))
    for name in before | now:
        if before.get(name) != now.get(name):
            flag = {"overrides": "set", "descriptions": "describe"}.get(name, name).replace(
                "_", "-"
            )
            raise InputError(
                f"The run in {out} has --{flag} {before.get(name)}, not {now.get(name)}. {remedy}"
            )


def fit_run(
    data: Dataset,
    request: Request,
    out: Path,
    world: World,
    *,
    source: Source | None = None,
    usable: np.ndarray | None = None,
    earlier: EarlierRun | None = None,
    resume: bool = False,
    progress: Progress = SILENT,
) -> Record | None:
    """Fit what `assemble` returned, and write the run into the folder `out`.

    `usable` marks the rows whose images can be read. With `resume`, an unfinished run in `out` goes
    on from its checkpoints. Only the leading process gets the record, and the others get None.
    """
    all_ids = None
    if usable is not None and not usable.all():
        all_ids, data = data.ids, data.take(np.flatnonzero(usable))
    assert data.labels is not None
    requested_learner(request)
    check_labels(data.labels)
    start, checkpoints = started(data, request, source), out / files.CHECKPOINTS
    if earlier:
        start.continues = earlier.record.fingerprint or "labels alone"
    task = msgspec.json.encode([start.fingerprint, start.request, start.knowledge, start.continues])
    if ranks := world.differing(task):
        raise InputError(
            f"The process of rank {ranks[0]} has other data, labels or flags than the first "
            "process. Give every machine a copy of the same files, and the same command."
        )
    with ExitStack() as stack:
        old = None
        if world.leads:
            files.check_out(out, resume=resume)
            stack.enter_context(files.locked(out))
            if old := files.check_out(out, resume=resume):
                _check_resume(out, old, start)
            if old and old.finished:
                votes = data.labels.votes
                files.check_whole(out, old, has_annotators=bool(votes and votes.annotators))
        if world.agree(bool(old and old.finished)):
            progress.say(f"The run in {out} had already finished.")
            return old
        last_written = 0.0

        def observer(trained: Trained) -> None:
            nonlocal last_written
            if world.leads and time.monotonic() - last_written > 1:
                write_history(out, trained.history)
                last_written = time.monotonic()

        def begin() -> None:
            # The fit calls this after its checks, so one that is refused leaves no run behind.
            if old and old.outdated:
                progress.say(
                    "An earlier version left this run unfinished, so training starts again."
                )
                shutil.rmtree(checkpoints, ignore_errors=True)
            if world.leads:
                files.begin(out, start)

        fitted = fit(
            FitInput(data, request, earlier.start if earlier else None),
            Runtime(world, progress, checkpoints, observer, begin),
        )
        if not world.leads:
            return None
        run = run_of(start, fitted, data, all_ids)
        if earlier:
            write_frame(out / files.CHANGES, changes := earlier.changes(run.outcome.resolution))
            changed = counted(len(changes), "label has", "labels have")
            run.record.summary.append(f"{changed} changed since the earlier run ({files.CHANGES}).")
        run.write(out)
        for path in [*checkpoints.glob(f"{FOLD_PREFIX}*"), checkpoints / f"{MAIN}.previous"]:
            path.unlink(missing_ok=True)
        shutil.rmtree(checkpoints / TUNING, ignore_errors=True)
        return run.record
