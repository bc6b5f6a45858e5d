"""The equations for tags, against literal transcriptions, and the model on simulated crowds."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.sparse import csr_array
from scipy.special import expit, logit
from sklearn import metrics

from partiallabel import read_labels
from partiallabel.analysis.tags.scores import tag_evaluation
from partiallabel.analysis.tags.tables import annotator_pairs, annotator_quality
from partiallabel.data.labels import TagAnswers, with_answers
from partiallabel.data.tallies import undecided
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.expected_votes import expected_votes
from partiallabel.inference.infer import infer
from partiallabel.inference.outcome import outcome_of
from partiallabel.inference.tags import votes as model
from partiallabel.inference.tags.decision import f1_thresholds, tag_cells
from partiallabel.inference.tags.gold import TagGoldAnswers, TagLessons
from partiallabel.inference.tags.metrics import f1_scores, measured_f1
from partiallabel.inference.tags.ticks import Ticks

TAGS = "a", "b", "c", "d"


def true_tags(rows, seed=0):
    return np.random.default_rng(seed).random((rows, 4)) < [0.4, 0.3, 0.2, 0.1]


def crowd(truth, hits=(0.7, 0.7, 0.7), slips=0.03, unasked=0.0):
    """Return labels in which each annotator answers every row, and (rows, annotators, tags) ticks.

    A tick is NaN where its tag was not asked about.
    """
    draw, shape = np.random.default_rng(1), (len(truth), len(hits), 4)
    rates = (np.reshape(rate, (len(hits), -1)) if np.ndim(rate) else rate for rate in (hits, slips))
    ticks = (draw.random(shape) < np.where(truth[:, None], *rates)).astype(float)
    ticks[draw.random(shape) < unasked] = np.nan
    row, who = np.indices(shape[:2], np.int32).reshape(2, -1)
    frame = pd.DataFrame({"task": row, "worker": who, "label": "|".join(TAGS)})
    flat = ticks.reshape(-1, 4)
    answers = TagAnswers(row, who, csr_array(flat == 1), csr_array(np.isnan(flat)))
    return with_answers(read_labels(frame, tags=True), answers), ticks


def micro(labels, truth, **options):
    return f1_scores(outcome_of(infer(labels), **options).resolution.chosen, truth)[0]


def test_sums_skip_the_tags_that_were_not_asked_about():
    labels, ticks = crowd(true_tags(20), unasked=0.3)
    draw = np.random.default_rng(0)
    yes, no, values = draw.random((3, 4)), draw.random((3, 4)), draw.random((20, 4))
    by_row, asked, ticked = np.zeros((20, 4)), np.zeros((3, 4)), np.zeros((3, 4))
    for (row, who, tag), tick in np.ndenumerate(ticks):
        if not np.isnan(tick):
            by_row[row, tag] += (yes if tick else no)[who, tag]
            asked[who, tag] += values[row, tag]
            ticked[who, tag] += values[row, tag] * tick
    assert Ticks(labels).by_row(yes, no) == pytest.approx(by_row, abs=1e-5)
    assert np.array(Ticks(labels).by_annotator(values)) == pytest.approx(np.array([asked, ticked]))


def test_the_rates_reach_the_mode_of_their_posterior():
    draw, assumed = np.random.default_rng(0), np.array([0.9, 0.8, 0.7])
    trials = draw.integers(0, 9, (4, 3))
    ticks, rates = draw.binomial(trials, 0.6), model.Rates(assumed, 4)
    for _ in range(300):
        fitted = rates.update(ticks, trials)

    def loss(point):
        crowd_effect, tag, annotator, pair = parts = np.split(point, [1, 4, 8])
        value = sum(part @ part / 2 / v for part, v in zip(parts, rates.variances, strict=True))
        for a, t in product(range(4), range(3)):
            p = expit(logit(assumed[t]) + crowd_effect[0] + tag[t] + annotator[a] + pair[3 * a + t])
            value -= ticks[a, t] * np.log(p) + (trials[a, t] - ticks[a, t]) * np.log(1 - p)
        return value

    assert approx_fprime(np.concatenate(rates.effects, axis=None), loss) == pytest.approx(
        0, abs=1e-3
    )
    information = trials * fitted * (1 - fitted)
    determined = (information / (information + 1 / rates.variances[3])).sum()
    variance = ((rates.effects[3] ** 2).sum() + 4) / (determined + 4)
    assert rates.variances[3] == pytest.approx(variance, rel=1e-3)


def literal_context(weights, surprises):
    return [
        weights[t, t] + sum(surprises[u] * weights[u, t] for u in range(len(weights)) if u != t)
        for t in range(len(weights))
    ]


def test_the_cooccurrence_maximises_the_pseudo_likelihood():
    ratios, prior = np.random.default_rng(0).normal(0, 3, (25, 3)), np.array([0.2, 0.4, 0.5])

    def loss(point):
        value = point @ point / 2
        for row in ratios:
            surprises = expit(logit(prior) + row) - prior
            p = expit(logit(prior) + literal_context(point.reshape(3, 3), surprises))
            value -= np.log(p * np.exp(row) + 1 - p).sum()
        return value

    fitted = model.Cooccurrence.fit(np.tile(logit(prior), (25, 1)), ratios)
    assert fitted.weights.ravel() == pytest.approx(minimize(loss, np.zeros(9)).x, abs=2e-3)


@pytest.mark.parametrize("has_belief", [False, True])
def test_the_posterior_is_its_equation(has_belief):
    labels, ticks = crowd(true_tags(60), unasked=0.4)
    inference = infer(labels)
    logits = np.random.default_rng(0).normal(size=(60, 4)) if has_belief else None
    fitted, q = inference.label_model, inference.posterior(np.arange(60), logits)
    for row in range(60):
        before = logit(fitted.prior)
        if has_belief:
            several = np.isfinite(ticks[row]).sum(axis=0) > 1
            before = np.where(several, (before + logits[row]) / 2, logits[row])
        odds = before + fitted.log_ratios[row]
        context = literal_context(fitted.cooccurrence.weights, expit(odds) - expit(before))
        for tag in range(4):
            p, given = expit(odds[tag] + context[tag] / 2), ticks[row, :, tag]
            if np.isnan(given).all():
                assert fitted.log_ratios[row, tag] == pytest.approx(0, abs=1e-5)
            else:
                p = 0.85 * p + 0.15 * np.nanmean(given)
            assert q[row, tag] == pytest.approx(p, abs=1e-5)


def test_the_sigmoid_link():
    logits = np.array([[-200, 0.5], [3, 200]], np.float32)
    expected = 0.95 * expit(2 * logits + [1, -1]) + 0.025
    assert Calibrator(2, 0.1, offsets=[1, -1], link="sigmoid")(logits) == pytest.approx(expected)


def test_no_other_thresholds_expect_a_clearly_higher_f1():
    q = np.random.default_rng(0).beta([0.5, 0.3], [0.5, 2], (2000, 2))
    thresholds, grid = f1_thresholds(q), np.linspace(0.1, 0.7, 25)
    best = max(sum(f1_scores(q >= pair, q)) for pair in product(grid, grid))
    assert sum(f1_scores(q >= thresholds, q)) > best - 1e-4
    assert thresholds[1] < thresholds[0] < 0.5
    assert not (np.full((50, 1), 0.01) >= f1_thresholds(np.full((50, 1), 0.01))).any()


def test_the_scores_are_scikit_learns():
    truth = true_tags(200)
    q = (np.random.default_rng(1).random(truth.shape) + 0.4 * truth).round(1) / 1.4
    labels = read_labels(
        pd.DataFrame({"id": range(200), "label": tag_cells(TAGS, truth)}), tags=True
    )
    scores = tag_evaluation(TAGS[::-1], q[:, ::-1] > 0.6, q[:, ::-1], labels)
    for kind in ("micro", "macro"):
        assert scores[f"{kind}_f1"] == pytest.approx(metrics.f1_score(truth, q > 0.6, average=kind))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(truth, q))
    assert scores["exact_match"] == pytest.approx(metrics.accuracy_score(truth, q > 0.6))
    lacking = tag_evaluation(TAGS[:3], truth[:, :3], q[:, :3], labels)
    assert (lacking["unknown_classes"], lacking["macro_f1"]) == (["d"], 0.75)


def test_agreement_is_cohens_and_fleiss():
    labels, ticks = crowd(true_tags(80), unasked=0.2)
    pairs = annotator_pairs(labels)
    for place, (first, second) in enumerate(combinations(range(3), 2)):
        cells = same = chance = 0
        for tag in range(4):
            x, y = pd.DataFrame(ticks[:, [first, second], tag]).dropna().to_numpy().T
            cells, same = cells + len(x), same + (x == y).sum()
            chance += len(x) * (x.mean() * y.mean() + (1 - x.mean()) * (1 - y.mean()))
        assert pairs["agreement"][place] == pytest.approx(same / cells)
        assert pairs["kappa"][place] == pytest.approx((same - chance) / (cells - chance))
    labels, ticks = crowd(true_tags(80))
    p = ticks.mean(axis=(0, 1))
    agreeing = np.mean([ticks[:, a] == ticks[:, b] for a, b in combinations(range(3), 2)], (0, 1))
    kappa = 1 - (1 - agreeing) / (2 * p * (1 - p))
    assert Ticks(labels).kappa() == pytest.approx(kappa)
    shares = (ticks.sum(axis=1) + (1 / kappa - 1) * p) / (3 + 1 / kappa - 1)
    assert expected_votes(labels) == pytest.approx(shares, abs=1e-5)


def test_the_gold_mapping_is_its_equation():
    truth = true_tags(14)
    labels, ticks = crowd(truth, hits=(0.8, 0.4))
    q, rows = np.random.default_rng(0).uniform(0.05, 0.95, truth.shape), np.arange(10)

    def chances(point):
        a, b, m, w, d = np.split(0.7 * point, [3, 15, 31, 33])
        result = logit(q)
        for row, t in product(range(14), range(4)):
            x = np.array([1, logit(q[row, t]) / 4, ticks[row, :, t].any()])
            result[row, t] += (2 * a + b.reshape(3, 4)[:, t]) @ x
            result[row, t] += ticks[row].mean(axis=0) @ m.reshape(4, 4)[:, t]
            result[row, t] += ticks[row, :, t] @ (w + d.reshape(2, 4)[:, t]) / 2**0.5
        return expit(result)

    def loss(point):
        p = chances(point)
        return point @ point / 2 - np.log(np.where(truth, p, 1 - p))[rows].sum()

    mapping = TagLessons(labels, q, rows, truth[rows], rows % 5).fit(rows, truth[rows], 0.7)
    expected = chances(minimize(loss, np.zeros(41), tol=1e-3).x)
    assert mapping(np.arange(14)) == pytest.approx(expected, abs=3e-3)


def test_the_intervals_of_f1_hold_about_as_often_as_they_say():
    truth = true_tags(2000)
    chosen = truth ^ (np.random.default_rng(1).random(truth.shape) < 0.1)
    held = [
        [
            share.low <= score <= share.high
            for share, score in zip(
                measured_f1(chosen[rows], truth[rows]), f1_scores(chosen, truth), strict=True
            )
        ]
        for rows in np.random.default_rng(2).integers(2000, size=(200, 50))
    ]
    assert np.mean(held, axis=0) == pytest.approx(0.955, abs=0.04)


def test_lone_ticks_of_a_crowd_that_misses_are_kept():
    truth = true_tags(500)
    labels, _ = crowd(truth, hits=[0.35] * 6, slips=0.003)
    assert micro(labels, truth) > 0.8 > 0.4 > f1_scores(Ticks(labels).majority(), truth)[0]


def test_each_tag_follows_those_who_know_it():
    truth, knows = true_tags(500), np.repeat([[1, 1, 0, 0], [0, 0, 1, 1]], 3, axis=0)
    labels, _ = crowd(truth, np.where(knows, 0.9, 0.3), np.where(knows, 0.02, 0.3))
    assert micro(labels, truth) > 0.97 > 0.9 > f1_scores(Ticks(labels).majority(), truth)[0]


def test_a_tag_is_likelier_beside_its_companion():
    truth = true_tags(500)
    truth[:, 1] = truth[:, 0]
    labels, ticks = crowd(truth)
    q, counts = infer(labels).distributions()[:, 1], ticks.sum(axis=1)
    lone = counts[:, 1] == 1
    assert q[lone & (counts[:, 0] > 1)].mean() > q[lone & (counts[:, 0] == 0)].mean() + 0.3


def test_one_answer_a_row_is_kept_and_is_not_certain():
    labels, ticks = crowd(true_tags(200), hits=[0.8])
    resolution = outcome_of(infer(labels)).resolution
    assert (resolution.chosen == ticks[:, 0]).all()
    assert 0.8 < resolution.distributions[resolution.chosen].mean() < 0.96


@pytest.mark.parametrize(("signal", "gain"), [(0, -0.01), (2.5, 0.03)])
def test_beliefs_help_as_far_as_they_predict_the_ticks(signal, gain):
    truth = true_tags(600)
    labels, _ = crowd(truth, hits=(0.6, 0.6), slips=0.06)
    logits = np.random.default_rng(5).normal(signal * truth).astype(np.float32)
    inference = infer(labels, Beliefs(np.arange(600), 5 * logits))
    assert inference.informative == bool(signal)
    assert (
        f1_scores(outcome_of(inference).resolution.chosen, truth)[0] > micro(labels, truth) + gain
    )


def test_gold_finds_the_one_annotator_who_is_right():
    truth = true_tags(500)
    labels, ticks = crowd(true_tags(500, seed=7) | truth, hits=[0.9] * 4)
    ticks[:, 0] = truth
    labels = with_answers(
        labels, replace(labels.answers, ticked=csr_array(ticks.reshape(-1, 4) > 0))
    )
    gold = undecided(labels)
    gold[:50] = truth[:50]
    outcome = outcome_of(infer(labels), gold=gold)
    score, share = f1_scores(outcome.resolution.chosen[50:], truth[50:])[0], outcome.measured.labels
    assert score > 0.93 > 0.8 > micro(labels, truth)
    assert share.low <= score <= share.high
    assert (outcome.resolution.distributions[:50] == truth[:50]).all()


def test_answers_that_repeat_the_gold_do_not_score_it():
    truth = true_tags(300)
    labels, _ = crowd(truth, hits=(1, 0.5, 0.5), slips=(0, 0.1, 0.1))
    answers, gold = labels.answers, undecided(labels)
    gold[:50] = truth[:50]
    labels = with_answers(labels, answers.select((answers.annotator > 0) | (answers.row < 50)))
    labels = replace(labels, corrections=gold.copy())
    assert TagGoldAnswers(labels, gold).sources == ["the corrections", "'0'"]
    outcome = outcome_of(infer(labels), gold=gold)
    score = f1_scores(outcome.resolution.chosen[50:], truth[50:])[0]
    assert outcome.measured.labels.low <= score <= outcome.measured.labels.high < 0.9


def test_careless_annotators_are_flagged_and_honest_ones_are_not():
    hits = 0.8, 0.7, 0.8, 0.6, 0, 0.3, 0.2, 0.95
    labels, _ = crowd(true_tags(400), hits, (0.02, 0.02, 0.05, 0.02, 0, 0.3, 0.01, 0.5))
    flags = annotator_quality(outcome_of(infer(labels))).sort_values("annotator")["flags"]
    assert flags.tolist() == [*[""] * 4, "no tags", "random", "misses many", "ticks too many"]
