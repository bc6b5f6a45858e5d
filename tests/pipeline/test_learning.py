import numpy as np
import pytest
from helpers import blobs, cli, read_rows, record, refused, table, write_rows

from partiallabel import PartialLabelClassifier, read_labels
from partiallabel.analysis.scores import calibration_error
from partiallabel.analysis.summary import learner_in_words
from partiallabel.data.simulate import simulate
from partiallabel.data.tallies import majority
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.infer import infer
from partiallabel.pipeline import folds, validation
from partiallabel.reading.matrices import as_labels


def crowd(rows=240):
    """Two careful annotators and three who guess."""
    features, truth, _ = blobs(rows, spread=1.0)
    random, lines = np.random.default_rng(0), [["task", "worker", "label"]]
    for row in range(rows):
        for who in random.permutation(5)[:3]:
            careful = who < 2 and random.random() < 0.95
            lines.append([row, f"w{who}", truth[row] if careful else random.integers(3)])
    return features, truth, read_labels(write_rows("votes.csv", lines))


def test_auto_beats_the_majority_and_finds_who_guesses():
    features, truth, labels = crowd()
    model = PartialLabelClassifier(epochs=15, settings={"folds": 3}, random_state=0).fit(
        features, labels
    )
    right = model.labels_.astype(int) == truth
    assert right.mean() > (majority(labels) == truth).mean() + 0.15
    # These annotators err independently, and real ones do not. The model allows for shared
    # mistakes, so here it is too modest by about 0.08. A bound of 0.07 either way would only pass
    # a model that is too sure on real votes, so the strict bound is on overconfidence alone.
    assert -0.1 < model.label_distributions_.max(axis=1).mean() - right.mean() < 0.03
    assert calibration_error(model.label_distributions_.max(axis=1), right) < 0.1
    quality = model.annotator_quality().set_index("annotator")["accuracy"]
    assert quality[["w0", "w1"]].min() > 0.85 > 0.5 > quality[["w2", "w3", "w4"]].max()
    assert (~right)[model.review_queue().index[:48]].mean() > 2 * (~right).mean()


def test_nine_votes_to_one_is_not_a_tie():
    counts = np.array([[9, 1], [1, 9]] * 20)
    model = PartialLabelClassifier(epochs=2, random_state=0).fit(np.zeros((40, 2)), counts)
    assert model.labels_.tolist() == [0, 1] * 20


def test_the_majority_breaks_ties_evenly():
    labels, _ = as_labels(np.array([[2, 2, 1]] * 200 + [[0, 1, 3]]))
    assert majority(labels)[-1] == 2
    assert 70 < majority(labels)[:200].sum() < 130


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_the_share_of_sets_without_the_truth_is_estimated(noise):
    features, truth, _ = blobs(900, 6, spread=0.4)
    labels = simulate(as_labels(truth)[0], 0.3, noise=noise)
    model = PartialLabelClassifier("em", epochs=10, settings={"folds": 3}, random_state=0).fit(
        features, labels
    )
    rows = model.review_queue()
    assert rows["outside_probability"].mean() == pytest.approx(noise, abs=0.04)
    doubted = rows["status"].isin(["outside", "suspect"])
    assert doubted.mean() == pytest.approx(noise, abs=0.04 if noise else 0)
    assert len(model.suspect_rows()) == pytest.approx(900 * noise, abs=36)
    missed = ~labels.candidates[np.arange(900), truth]
    assert missed[model.suspect_rows().index].sum() >= max(
        0.9 * len(model.suspect_rows()), 450 * noise
    )
    # Staying inside the sets could get at most 1 - noise right. This reads the distributions and
    # not `labels_`, where a set of one keeps its label even if the model has found it wrong.
    assert (model.label_distributions_.argmax(axis=1) == truth).mean() > max(0.93, 0.96 - noise / 2)


def test_calibration_recovers_a_known_temperature():
    random = np.random.default_rng(0)
    logits = (2 * random.normal(size=(6000, 5))).astype(np.float32)
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    calibrator = infer(
        simulate(as_labels(truth)[0], 0.4), Beliefs(np.arange(6000), 4 * logits)
    ).calibrator
    confidence = calibrator(4 * logits).max(axis=1)
    assert calibration_error(confidence, logits.argmax(axis=1) == truth) < 0.03


def test_balance_raises_the_recall_of_a_rare_class():
    random = np.random.default_rng(0)
    truth = (np.arange(800) % 20 == 0).astype(int)
    features = random.normal(size=(800, 2)) + 1.2 * truth[:, None]
    sets = np.eye(2, dtype=bool)[truth] | (random.random((800, 1)) < 0.3)
    rare = random.normal(size=(300, 2)) + 1.2
    plain, balanced = (
        PartialLabelClassifier(
            "em", epochs=10, balance=flag, settings={"folds": 2}, random_state=0
        ).fit(features, sets)
        for flag in (False, True)
    )
    assert balanced.predict(rare).mean() > max(0.65, plain.predict(rare).mean() + 0.2)
    assert balanced.predict(rare - 1.2).mean() < 0.4


@pytest.mark.parametrize("count", [1, 4])
def test_a_group_stays_on_one_side(count):
    groups = np.random.default_rng(0).integers(12, size=100)
    parts = folds.split(
        as_labels(np.arange(100) % 2)[0], folds.unit_draws(groups.tolist(), 0), count, 0.2
    )
    assert len(parts) == count
    for held in parts:
        assert 0 < len(held) < 60
        assert not set(groups[held]) & set(np.delete(groups, held))


def test_auto_says_what_it_chose_and_keeps_to_a_budget(monkeypatch):
    table(rows=120)
    result = cli("fit", "data.csv", "--out", "run", "--epochs", 2, "--set", "folds=2")
    trials = record("run")["trials"]
    assert learner_in_words(trials[0]["name"]) in result.out.splitlines()[1]
    assert trials[0]["likelihood"] == max(trial["likelihood"] for trial in trials)
    monkeypatch.setattr("partiallabel.pipeline.search.Trial.seconds", 0.2)
    cli("fit", "data.csv", "--out", "short", "--epochs", 10_000, "--time-budget", 0.005)
    assert len(record("short")["trials"]) < len(trials)
    assert record("short")["settings"]["epochs"] < 1000


def test_warnings_about_the_data():
    features, truth, _ = blobs(60)
    rows = [[*features[i], "uvw"[t], ["a", "b|c", "d"][t]] for i, t in enumerate(truth)]
    write_rows("data.csv", [[*"abcdef", "folder", "candidates"], *rows])
    message = cli(
        "fit", "data.csv", "--out", "run", "--method", "pico", "--epochs", 5, "--set", "folds=2"
    ).err
    assert "--ignore 'folder'" in message
    assert "'b', 'c' always appear together" in message
    # Nothing tells b from c, so neither may be claimed with confidence.
    assert (
        max(float(r["confidence"]) for r in read_rows("run/labels.csv") if r["label"] in "bc")
        <= 0.5
    )


def test_a_fit_too_large_for_memory_says_so_first(monkeypatch):
    table()
    monkeypatch.setattr(validation, "available_memory", lambda: 1000)
    refused("fit", "data.csv", "--out", "run", says=["GB of memory"])


@pytest.mark.parametrize("method", ["auto", "pico"])
@pytest.mark.parametrize(
    "fault", ["two rows", "last batch", "seen once", "full sets", "constant", "huge", "duplicates"]
)
def test_awkward_data_trains(method, fault):
    features, truth, sets = blobs(33)
    if fault == "two rows":
        features, sets = features[:2], np.eye(2)
    elif fault == "seen once":
        sets = np.column_stack([sets, np.arange(33) == 0])
    elif fault == "full sets":
        sets[:] = True
    elif fault == "constant":
        features[:, :3] = [0, 7, np.nan]
    elif fault == "huge":
        features[:, 0] *= 1e300
        features[0, 1] = 1e38
    elif fault == "duplicates":
        features[:] = features[0]
    model = PartialLabelClassifier(
        method, epochs=15, settings={"batch_size": 32, "folds": 2}, random_state=0
    )
    model.fit(features, sets).save("run")
    np.testing.assert_allclose(model.predict_proba(features).sum(axis=1), 1)
    np.testing.assert_allclose(model.label_distributions_.sum(axis=1), 1, rtol=1e-5)
    if fault in ("huge", "last batch"):
        assert model.score(features, truth) > 0.8
