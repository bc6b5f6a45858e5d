"""Fine-tuning: a fit on frozen features, a tuning towards its labels, and a fit on the result.

Features that were tuned on a row are no longer held out for it. So some rows are kept from the
tuning, and they alone choose the second fit's trials, calibrate it, and decide whether it is kept.
They are whole clusters of alike rows, since on near copies both fits would seem to be perfect.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.labels import Labels
from partiallabel.data.table import Columns
from partiallabel.encoders.backbones import Backbone, ImageBackbone, has_plain_blocks
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.images import FrozenImages
from partiallabel.features.pixels import Pixels
from partiallabel.features.table import Features
from partiallabel.features.texts import Texts
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.calibration import CLEAR_GAIN
from partiallabel.inference.infer import Inference
from partiallabel.inference.ties import find_ties
from partiallabel.learners.base import Problem, Runtime, logits_of
from partiallabel.pipeline.folds import Folds, clustered_draws, split, without_last_examples
from partiallabel.pipeline.plan import PlannedTrial
from partiallabel.pipeline.search import Choice, Search, Trial
from partiallabel.support.machine import threads
from partiallabel.support.settings import Request, Settings
from partiallabel.training import TUNING
from partiallabel.training.schedule import Schedule

# So many unseen rows can calibrate a model and show a gain of a few points. Their share of all rows
# stays within bounds, so that the tuning keeps most of a small data set.
_UNSEEN_ROWS, _UNSEEN_SHARES = 300, (0.1, 0.25)
_FEWEST_ROWS = 20  # With fewer labelled rows on either side, no gain could be learnt or shown.
# No label can show harm to the rows that only the class names decide. Their share bounds that harm,
# so it must stay under what a tuning usually gains.
_MOST_TIED = 0.1
# A tuning draws about this many rows, within bounds on its epochs. These and the optimiser's
# settings were set by hand.
_ROWS_SEEN, _EPOCHS = 10_000, (2, 8)
_BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 32, 1e-4, 0.05
_OPERATIONS_PER_SECOND = 8e10  # One core with AVX-512 reached about this on DINOv2-small.


class Searched(NamedTuple):
    """Features, the search that ran on them, its trials and its choice among them."""

    features: Features | Pixels
    search: Search
    trials: list[Trial]
    choice: Choice


SearchAgain = Callable[[Features, Problem, Folds, Runtime], Searched]


def with_tuning(
    frozen: Searched, data: Dataset, request: Request, search_again: SearchAgain
) -> tuple[Searched, str]:
    """Tune the backbone where that is wanted, and return the better fit and a line of summary.

    It is wanted with `--fine-tune`, and by `auto` on a GPU. Otherwise the line offers it, or is
    empty if there is nothing to tune.
    """
    features, search = frozen.features, frozen.search
    if isinstance(features, Pixels) or search.problem.labels.are_tags:
        return frozen, ""
    if not (column_type := _tunable_type(features)):
        return frozen, ""
    has_gpu = _has_gpu(search.runtime)
    is_automatic = request.method == "auto" and not (request.time_budget or request.own_encoder)
    is_wanted = request.fine_tune or (has_gpu and is_automatic)
    tuning = _Tuning.of(frozen, features, column_type, data, clustered=is_wanted)
    if obstacle := tuning.obstacle():
        return frozen, f"The backbone was not tuned, since {obstacle}." if request.fine_tune else ""
    if not is_wanted:
        return frozen, "" if has_gpu else tuning.offer()
    if (backbone := tuning.tuned_backbone()) is None:
        return frozen, "Fine-tuning diverged, so the frozen model is kept. Lower --set tuning_rate."
    return _better(frozen, search_again(*tuning.second_fit(backbone)))


def _has_gpu(runtime: Runtime) -> bool:
    return bool(runtime.world.agree(runtime.world.device.type == "cuda"))


def _tunable_type(features: Features) -> str:
    """Return the column type whose backbone would be tuned, if any. Images go before texts."""
    if isinstance(images := features.featurisers.get("image"), FrozenImages):
        return "image" if has_plain_blocks(images.backbone.name, images.backbone.revision) else ""
    return "text" if isinstance(features.featurisers.get("text"), Texts) else ""


class _Tuning(NamedTuple):
    """The tuning of one column type's backbone.

    Attributes
    ----------
    rows
        The rows that it trains on. They have labels and no gold.
    unseen
        The rows that judge it. They are whole `units`.
    units
        As in `Folds`, but a unit is a cluster of alike rows, unless the user has named groups.
    """

    frozen: Searched
    features: Features
    column_type: str
    data: Dataset
    rows: np.ndarray
    unseen: np.ndarray
    units: np.ndarray

    @staticmethod
    def of(
        frozen: Searched, features: Features, column_type: str, data: Dataset, *, clustered: bool
    ) -> "_Tuning":
        """Split the rows. A tuning that is only offered can save the time to be `clustered`."""
        problem, folds = frozen.search.problem, frozen.search.folds
        labels, units = problem.labels, folds.units
        if clustered and data.groups is None:
            units = clustered_draws(units, problem.X, labels, problem.request.seed)
            units = frozen.search.runtime.world.agree_on_array(units)
        is_usable = labels.sizes > 0
        share = float(np.clip(_UNSEEN_ROWS / is_usable.sum(), *_UNSEEN_SHARES))
        held_out = split(labels, units, 1, share) if folds.held_out else []
        held_out = without_last_examples(labels, held_out)
        kept_away = np.unique(np.concatenate([folds.reserved, *held_out]))
        is_usable[kept_away] = False
        if data.gold is not None:
            is_usable &= data.gold < 0
        for images in data.examples.images:
            is_usable &= ~images.missing
        rows = np.flatnonzero(is_usable)
        return _Tuning(frozen, features, column_type, data, rows, kept_away, units)

    @property
    def featuriser(self) -> Any:
        return self.features.featurisers[self.column_type]

    @property
    def columns(self) -> Columns:
        return self.data.examples[self.column_type]

    @property
    def runtime(self) -> Runtime:
        """The runtime with a folder of its own, since both fits name their checkpoints alike."""
        runtime = self.frozen.search.runtime
        return replace(runtime, checkpoints=runtime.checkpoints and runtime.checkpoints / TUNING)

    @property
    def settings(self) -> Settings:
        epochs = round(np.clip(_ROWS_SEEN / len(self.rows), *_EPOCHS))
        settings = self.frozen.search.problem.settings
        return settings.filled(tuning_epochs=epochs, tuning_rate=_LEARNING_RATE)

    def obstacle(self) -> str:
        """Return why no tuning could be judged, or "" if one can."""
        search, labels = self.frozen.search, self.frozen.search.problem.labels
        if search.problem.settings.tuning_epochs == 0:
            return "tuning_epochs is 0"
        judges = int(np.count_nonzero(labels.sizes[self.unseen]))
        if min(len(self.rows), judges) < _FEWEST_ROWS:
            return (
                f"that needs {_FEWEST_ROWS} labelled rows to train on and as many held-out ones to "
                f"judge by, and there are {len(self.rows):,} and {judges:,}"
            )
        if search.names and tied_share(labels, _posteriors(self.frozen)) > _MOST_TIED:
            return "only their names tell some classes apart, and no label could show harm to those"
        return ""

    def offer(self) -> str:
        backbone = self.featuriser.backbone
        draws = self.settings.tuning_epochs * len(self.rows)
        operations = backbone.tuning_operations(self.columns.values, draws)
        minutes = max(float(f"{operations / _OPERATIONS_PER_SECOND / threads() / 60:.1g}"), 2)
        return (
            f"--fine-tune would also train the last blocks of {backbone.name}, in roughly "
            f"{minutes:,.0f} more minutes on this machine, and keep them only if that helps."
        )

    def tuned_backbone(self) -> Backbone | None:
        """Train the last blocks, and return the backbone with them, or None if they diverged."""
        from partiallabel.encoders.blocks import ImageBlocks, TextBlocks
        from partiallabel.training.checkpoint import Checkpoint
        from partiallabel.training.tuning import BlockTrainer

        runtime, problem, rows = self.runtime, self.frozen.search.problem, self.rows
        featuriser, world, inference = self.featuriser, runtime.world, self.frozen.choice.inference
        backbone, columns = featuriser.backbone.trainable(world.device), self.columns
        network: ImageBlocks | TextBlocks
        if isinstance(backbone, ImageBackbone):
            network = ImageBlocks(backbone, columns.values[rows], world.device)
        else:
            network = TextBlocks(backbone, featuriser.spelt_out(columns).values[rows], world.device)
            featuriser = featuriser.without_words()
        schedule = Schedule(
            len(rows),
            self.settings.tuning_epochs,
            _BATCH_SIZE,
            "adamw",
            self.settings.tuning_rate,
            _WEIGHT_DECAY,
            problem.request.seed,
            weights=None if problem.weights is None else problem.weights[rows],
        )
        folder = runtime.checkpoints
        trainer = BlockTrainer(
            network,
            featuriser.encode(columns.take(rows), Extractor(world=world)),
            _posteriors(self.frozen)[rows],
            inference.label_model.likelihood(rows),
            schedule,
            Checkpoint(folder / "blocks.safetensors", world) if folder else None,
        )
        title = f"Tuning the last {len(network.blocks)} blocks"
        with runtime.progress.task(
            title, schedule.steps, trainer.steps_done, announce=True
        ) as tick:
            trainer.run(tick)
        network.move_back()
        # Every process has trained the same blocks, up to rounding.
        if not np.isfinite(weights := world.agree_on_array(network.weights())).all():
            return None
        tuned: Backbone = replace(backbone, tuned=network.tuned(weights))
        if isinstance(network, ImageBlocks) and world.size == 1:
            network.cache_features(tuned, columns.values, runtime.progress)
        return tuned

    def second_fit(self, backbone: Backbone) -> tuple[Features, Problem, Folds, Runtime]:
        """Return what a search on the tuned features needs. Its folds hold out unseen rows only."""
        problem, folds, runtime = self.frozen.search.problem, self.frozen.search.folds, self.runtime
        changed = {self.column_type: replace(self.featuriser, backbone=backbone)}
        extractor = Extractor(progress=runtime.progress, world=runtime.world)
        features, X = Features.of(
            self.features.featurisers | changed, self.data.examples, extractor
        )
        held_out, count = [self.unseen], len(folds.held_out)
        if count > 1:
            unit = np.unique(self.units[self.unseen], return_inverse=True)[1]
            held_out = [self.unseen[unit % count == fold] for fold in np.unique(unit % count)]
        problem = replace(problem, X=X, settings=self.settings, starts={})
        return features, problem, replace(folds, held_out=held_out), runtime


def _posteriors(frozen: Searched) -> np.ndarray:
    """Return each row's distribution over the classes, as the frozen fit resolves it."""
    predictor = frozen.choice.trials[0].folds[0].predictor  # It serves rows that were not held out.
    return frozen.choice.inference.distributions(
        lambda rows: logits_of(predictor, frozen.search.problem.X, rows)
    )


def tied_share(labels: Labels, posteriors: np.ndarray) -> float:
    """Return the share of the rows whose class the labels leave open, because it is tied.

    It is Σ_g s_g P(g) over the groups g of tied classes, where s_g is the strength of the tie, and
    P(g) is the mean posterior of the group.
    """
    shares = posteriors.mean(axis=0)
    ties = zip(*find_ties(labels), strict=True)
    return float(sum(strength * shares[group].sum() for group, strength in ties))


def _better(frozen: Searched, tuned: Searched) -> tuple[Searched, str]:
    """Keep the tuned fit if its features predict the unseen rows better, and say which is kept.

    The frozen model's learners train again on the second fit's folds, so that both rivals have
    seen the same rows.
    """
    runtime, problem = tuned.search.runtime, replace(frozen.search.problem, starts={})
    runtime = replace(runtime, checkpoints=runtime.checkpoints and runtime.checkpoints / "frozen")
    search = replace(frozen.search, problem=problem, runtime=runtime, folds=tuned.search.folds)
    rival = search.choose(search.run([PlannedTrial(t.learner) for t in frozen.choice.trials]))
    before, after, labels = frozen.choice.inference, tuned.choice.inference, problem.labels
    assert rival.inference.beliefs is not None
    assert after.beliefs is not None
    rivals, rows = (rival.inference.beliefs, after.beliefs), after.beliefs.rows
    is_labelled = labels.answered[rows]
    count, posteriors = np.count_nonzero(is_labelled), _posteriors(frozen)[rows]
    gain = (search.judge.score(rivals[1])[1] - search.judge.score(rivals[0])[1]) * count
    predicted = (
        inference.calibrator(beliefs.logits).argmax(axis=1)
        for inference, beliefs in zip((rival.inference, after), rivals, strict=True)
    )
    old, new = (
        runtime.world.agree_on_array(posteriors[np.arange(len(rows)), classes][is_labelled])
        for classes in predicted
    )
    comparison = (
        f"On {count:,} rows that the tuning never saw, the predictions agree with the frozen "
        f"model's resolved labels for {new.mean():.1%} with tuning and for {old.mean():.1%} "
        f"without. Tuning changes the log-likelihood of the given labels by {gain:+.1f}."
    )
    are_sets = not labels.votes and bool((labels.sizes > 1).any())
    sets_hold_truth = are_sets and not frozen.search.judge.sets_miss_truth(before)
    if not (after.informative and has_helped(gain, new - old, sets_hold_truth)):
        verdict = "Fine-tuning did not clearly help, so the frozen model is kept."
        return frozen, f"{verdict} {comparison}"
    if not sets_hold_truth:
        inference = _with_frozen_beliefs(after, before)
        tuned = tuned._replace(choice=replace(tuned.choice, inference=inference))
        comparison += " The labels of the other rows were judged by the frozen model."
    helped = "helped" if gain > CLEAR_GAIN else "probably helped"
    return tuned, f"Fine-tuning {helped}, and the model keeps it. {comparison}"


def has_helped(likelihood_gain: float, agreement_gains: np.ndarray, sets_hold_truth: bool) -> bool:
    """Return whether a tuning has helped, from its gains on the unseen rows.

    A clear gain in the labels' log-likelihood is enough. But a candidate set cannot show a mistake
    within itself, and each row's agreement with the frozen fit's posterior can. The frozen rival
    shares the mistakes of those posteriors, so a tuning that draws level with it, to within a
    standard error, is taken to be the better one.
    """
    standard_error = agreement_gains.std() / np.sqrt(len(agreement_gains))
    is_level = agreement_gains.mean() + standard_error > 0
    return bool(likelihood_gain > CLEAR_GAIN or (sets_hold_truth and is_level))


def _with_frozen_beliefs(tuned: Inference, frozen: Inference) -> Inference:
    """Return the tuned inference, with the frozen fit's beliefs about the rows that were tuned on.

    The tuning learns a wrong label by heart, so only a held-out belief can still doubt it. The
    frozen logits are converted so that the tuned calibrator gives their own probabilities back.
    """
    assert frozen.beliefs is not None
    assert tuned.beliefs is not None
    old, new = frozen.calibrator, tuned.calibrator
    shift = np.subtract(old.offsets or 0, new.offsets or 0)
    converted = ((frozen.beliefs.logits * old.scale + shift) / new.scale).astype(np.float32)
    # A row that both fits held out takes the tuned belief, which comes first.
    rows, first = np.unique(np.append(tuned.beliefs.rows, frozen.beliefs.rows), return_index=True)
    logits = np.concatenate([tuned.beliefs.logits, converted])[first]
    label_model = frozen.label_model if frozen.informative else tuned.label_model
    return replace(tuned, label_model=label_model, beliefs=Beliefs(rows, logits))
