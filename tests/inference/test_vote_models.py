"""Each model of votes, their average and what gold teaches, against literal transcriptions."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from helpers import simulated_votes
from scipy.optimize import minimize
from scipy.stats import beta, binom, geom, poisson

from partiallabel import read_labels
from partiallabel.analysis.reliability import krippendorff_alpha
from partiallabel.data.scales import with_order
from partiallabel.inference import constants
from partiallabel.inference.gold.mapping import Lessons, chance_of_random
from partiallabel.inference.infer import infer
from partiallabel.inference.votes import (
    difficulty,
    hierarchical,
    mace,
    majority,
    ordinal,
    partial_answers,
    rules,
)
from partiallabel.inference.votes.averaging import average
from partiallabel.inference.votes.base import Guidance
from partiallabel.inference.votes.copying import find_copying
from partiallabel.inference.votes.crowd import Crowd
from partiallabel.inference.votes.shrinkage import shrunk_prior

K = 3


def small_crowd(rows=30):
    crowd = Crowd(read_labels(simulated_votes(rows, [2, 1, 1], [0.9, 0.7, 0.6, 0.4], 3)[0]))
    votes = crowd.votes
    return crowd, list(zip(votes.row, votes.annotator, votes.label, strict=True))


def normalised(values):
    return np.array(values) / np.sum(values)


def frame(task, worker, label):
    return pd.DataFrame({"task": task, "worker": [f"w{w}" for w in worker], "label": label})


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize("subtypes", [1, 2])
def test_the_e_step_of_the_hierarchical_model(subtypes, guided):
    crowd, votes = small_crowd()
    odds, prior = np.random.default_rng(0).uniform(0.5, 2, (30, K)), np.array([0.5, 0.3, 0.2])
    guidance = Guidance(crowd.shares(), odds.astype("f"), 0.7, np.ones(30), prior, 0.9)
    em = hierarchical.ExpectationMaximisation(crowd, subtypes, guidance if guided else None)
    for step in (em.maximise, em.expect, em.maximise):
        step()
    before = em.joint.astype(float)
    em.expect()
    fitted = em.annotators
    pattern = em.pattern.T if guided else np.zeros((K, K))

    def theta(row, a, said, k, m):
        s, b = fitted.skill[a], fitted.guesses[a]
        known = before[:, row, said].sum() * s / (s + (1 - s) * b[said])
        own_s = (s * fitted.skill_votes[a] - known) / (fitted.skill_votes[a] - 1)
        own_b = (b[said] * fitted.guess_votes[a] - (1 - known)) / (
            fitted.guess_votes[a] - (1 - known)
        )
        t = 1 - (1 - own_s) ** 2
        total = sum((s * (j == k) + (1 - s) * b[j]) * (1 + t * pattern[k, j]) for j in range(K))
        base = (own_s * (said == k) + (1 - own_s) * own_b) * (1 + t * pattern[k, said]) / total
        others = [(i, label) for i, who, label in votes if who == a and i != row]
        alike = sum(before[:, i, k] * (label == said) for i, label in others)
        every = sum(before[:, i, k] for i, _ in others)
        by_class = (alike.sum() + 5 * K * base) / (every.sum() + 5 * K)
        return by_class if subtypes == 1 else (alike[m] + K**2 * by_class) / (every[m] + K**2)

    for row in range(0, 30, 5):
        joint = em.mixture * (1 if guided else np.exp(em.assignment[row]))
        for m, k in np.ndindex(joint.shape):
            joint[m, k] *= math.prod(theta(row, a, said, k, m) for i, a, said in votes if i == row)
        np.testing.assert_allclose(em.posterior[row], normalised(joint.sum(axis=0)), rtol=2e-3)
        joint *= odds[row] if guided else 1
        np.testing.assert_allclose(em.joint[:, row], normalised(joint), rtol=2e-3)


def test_who_was_given_a_row_tells_its_class_only_where_batches_were_sorted():
    task = np.arange(600).repeat(3)
    for truth, tells in ((np.arange(600) // 200, True), (np.arange(600) % 3, False)):
        labels = read_labels(frame(task, task // 50 * 3 + np.arange(1800) % 3, truth[task]))
        odds = hierarchical.assignment_odds(Crowd(labels))[np.arange(600), truth]
        assert odds == pytest.approx(math.log(3) * tells, abs=0.07)


@pytest.mark.parametrize(("model", "within"), [(hierarchical, 0.04), (difficulty, 0.098)])
def test_em_recovers_the_skills_and_the_prior_that_made_the_votes(model, within, monkeypatch):
    """Without the anchor and the hard rows, which these votes lack. A grid step is 0.098."""
    for name, value in {"ANCHOR": 0, "HARD_ROW": 1, "ROUNDS": 60}.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(model, "shrunk_prior", lambda crowd, prior, skill: prior)
    accuracies = np.array([0.9, 0.8, 0.6, 0.4])
    votes, _ = simulated_votes(6000, [6, 3, 1], list(accuracies))
    fit = model.fit(Crowd(read_labels(votes)))
    np.testing.assert_allclose(fit.skill, (accuracies - 1 / K) / (1 - 1 / K), atol=within)
    np.testing.assert_allclose(fit.prior, [0.6, 0.3, 0.1], atol=0.025)


def test_rows_of_two_eases():
    crowd, votes = small_crowd()
    known = np.outer([1, 0.25], np.array([0.9, 0.6, 0.5, 0.1])[crowd.votes.annotator])
    prior = np.outer([0.7, 0.3], [0.5, 0.3, 0.2])
    found = difficulty.row_posteriors(crowd, known, prior)
    for row in range(5):
        joint = prior.copy()
        for (e, k), (vote, (i, _, said)) in itertools.product(np.ndindex(2, K), enumerate(votes)):
            joint[e, k] *= (
                known[e, vote] * (said == k) + (1 - known[e, vote]) / K if i == row else 1
            )
        np.testing.assert_allclose(found[:, row], normalised(joint), rtol=1e-4)


def test_the_majority_is_the_plain_shares_with_the_skill_that_agreement_shows():
    crowd, votes = small_crowd()
    fit, agreeing = majority.fit(crowd), 0
    for row, who, said in votes:
        others = [label for i, a, label in votes if i == row and a != who]
        agreeing += others.count(said) / 2
        assert fit.posterior[row, said] == pytest.approx((others.count(said) + 1) / 3, abs=1e-4)
    chance = (crowd.habit**2).sum()
    squared = ((agreeing - 90 * chance) / (1 - chance) + 0.81) / 91
    assert fit.skill == pytest.approx(squared**0.5, rel=1e-4)


def test_dawid_and_skene_as_published():
    crowd, votes = small_crowd(200)
    q = crowd.shares().astype(float)
    for _ in range(100):
        theta = np.full((4, K, K), 1e-10)
        for row, a, said in votes:
            theta[a, :, said] += q[row]
        q = np.tile(q.mean(axis=0), (200, 1))
        for row, a, said in votes:
            q[row] *= theta[a, :, said] / theta[a].sum(axis=1)
        q /= q.sum(axis=1, keepdims=True)
    result = infer(crowd.labels, vote_model="dawid-skene").distributions()
    np.testing.assert_allclose(result, 0.995 * q + 0.005 / K, atol=1e-3)


def test_mace_nears_the_posterior_that_made_the_votes():
    accuracies = np.array([0.9, 0.8, 0.6, 0.4])
    crowd = Crowd(read_labels(simulated_votes(6000, [6, 3, 1], list(accuracies))[0]))
    fit, votes = mace.fit(crowd), crowd.votes
    skills = (accuracies - 1 / K) / (1 - 1 / K)
    np.testing.assert_allclose(fit.skill, skills, atol=0.04)
    np.testing.assert_allclose(fit.prior, [0.6, 0.3, 0.1], atol=0.025)
    for vote in range(20):
        joint, row = np.array([0.6, 0.3, 0.1]), votes.row[vote]
        for other in np.flatnonzero(votes.row == row):
            s = skills[votes.annotator[other]]
            chances = s * np.eye(K)[votes.label[other]] + (1 - s) / K
            joint = joint * chances
            if other == vote:
                its = chances
        np.testing.assert_allclose(fit.posterior[row], normalised(joint), atol=0.08)
        assert fit.held_out[vote] == pytest.approx(joint.sum() / (joint / its).sum(), abs=0.05)


def test_a_partial_answer_means_one_of_its_classes():
    answers = [["a", "b"], "a", ["b", "c"], "b", ["a", "c"], "c", ["a", "b"], "c"] * 10
    crowd = Crowd(read_labels(frame(np.arange(40).repeat(2), [0, 1] * 40, answers)))
    fit = partial_answers.fit(crowd)
    for row in range(4):
        joint = fit.prior.copy()
        for s, named in zip(fit.skill, answers[2 * row : 2 * row + 2], strict=True):
            joint *= [s * (name in named) / len(named) + (1 - s) / K for name in "abc"]
        np.testing.assert_allclose(fit.posterior[row], normalised(joint), rtol=1e-4)
    assert fit.scope == pytest.approx(1) and partial_answers.fit(small_crowd()[0]) is None


def test_the_chance_that_rules_are_independent():
    overlaps, expected = np.array([3, 0, 14]), np.array([2.5, 0.4, 6.0])
    independent = poisson.pmf(overlaps, expected)
    dependent = 0.9 * independent + 0.1 * geom.pmf(overlaps + 1, 1 / (1 + expected))
    chance = independent.prod() / (independent.prod() + dependent.prod())
    assert rules.chance_of_independence(overlaps, expected) == pytest.approx(chance)


def test_independent_rules_near_the_posterior_that_made_them(monkeypatch):
    monkeypatch.setattr(rules, "chance_of_independence", lambda *overlaps: 1.0)
    random, named, prior = np.random.default_rng(0), np.array([0, 0, 1, 1, 1]), [0.8, 0.2]
    theta = np.where(np.arange(2)[:, None] == named, 0.55, 0.05)
    fires = random.random((8000, 5)) < theta[random.choice(2, 8000, p=prior)]
    fires = fires[fires.any(axis=1)]
    task, rule = np.nonzero(fires)
    fit = rules.fit(Crowd(read_labels(frame(task, rule, named[rule]))))
    joint = prior * np.where(fires[:, None], theta, 1 - theta).prod(axis=2)
    assert np.abs(fit.posterior - [*map(normalised, joint)]).mean() < 0.02
    np.testing.assert_allclose(fit.prior, prior, atol=0.03)


def test_dependent_rules_multiply_the_ratios_of_their_firing_rates(monkeypatch):
    monkeypatch.setattr(rules, "chance_of_independence", lambda *overlaps: 0.0)
    random, named = np.random.default_rng(0), np.arange(6) % K
    fires = random.random((300, 6)) < np.where(random.integers(K, size=(300, 1)) == named, 0.6, 0.1)
    fires = fires[fires.any(axis=1)]
    task, rule = np.nonzero(fires)
    crowd = Crowd(read_labels(frame(task, rule, named[rule])))
    fit, shares = rules.fit(crowd), fires @ np.eye(K)[named] / fires.sum(axis=1, keepdims=True)
    expected, sizes = np.ones_like(shares), shares.sum(axis=0) + 1
    for j, c in enumerate(named):
        f = (shares[fires[:, j], c].sum() + 2) / sizes[c]
        g = ((1 - shares[fires[:, j], c]).sum() + 2) / (sizes.sum() - sizes[c])
        expected[fires[:, j], c] *= f / g
    np.testing.assert_allclose(fit.posterior, [*map(normalised, expected)], rtol=1e-3)
    assert fit.scope.min() > 0.99 > 0.01 > rules.fit(small_crowd()[0]).scope.max()


def test_the_ordinal_model_nears_the_posterior_that_made_the_ratings():
    random, bias, spread = np.random.default_rng(0), np.array([-1, 0, 0, 1]), [0.6, 0.6, 1, 0.8]
    ratings = np.rint(random.normal(10, 2, (3000, 1)) + bias + random.normal(0, spread, (3000, 4)))
    votes = frame(np.arange(3000).repeat(4), np.tile(range(4), 3000), ratings.ravel().astype(int))
    labels = read_labels(votes)
    weights = 1 / (np.square(spread) + 1 / 12)
    score = ((ratings - bias) @ weights + 10 / 4) / (weights.sum() + 1 / 4)
    found = ordinal.fit(Crowd(labels)).posterior @ np.array(labels.classes, float)
    assert np.abs(found - score).mean() < 0.05


def test_the_average_of_the_models():
    crowd, votes = small_crowd(200)
    fits = {"plain": difficulty.fit(crowd), "biased": hierarchical.fit(crowd)}
    found = average(crowd, fits)
    evenly = normalised(1 / (np.bincount(crowd.votes.label) + 30)[crowd.votes.label])
    merits = [np.log(f.held_out) @ evenly * 600 / 601 for f in fits.values()]
    odds = [f.odds for f in fits.values()]
    weights = normalised(odds * np.exp(30 * np.array(merits)))
    assert list(found.weights.values()) == pytest.approx(weights, rel=1e-3)
    skill = sum(w * f.skill for w, f in zip(weights, fits.values(), strict=True))
    known = skill[crowd.votes.annotator]
    plain, biased = (np.log(f.held_out) @ known / (known.sum() + 1) for f in fits.values())
    panel = (np.bincount(crowd.votes.annotator) ** 2).sum() / 600 / 200
    c = 0.15 + max(biased - plain, 0) * panel
    for row in range(5):
        own = [(skill[a], said) for i, a, said in votes if i == row]
        n = sum(s for s, _ in own) ** 2 / sum(s**2 for s, _ in own)
        tempered = [normalised(f.posterior[row] ** (1 / (1 + c * (n - 1)))) for f in fits.values()]
        q, anchor = weights @ tempered, normalised(sum(s**2 * np.eye(K)[said] for s, said in own))
        q += 0.25 * (1 - 1 / n) * (anchor - q)
        np.testing.assert_allclose(found.posterior[row], 0.995 * q + 0.005 / K, rtol=1e-3)


def test_a_model_that_must_win_takes_its_posterior_probability():
    crowd, _ = small_crowd(200)
    fits = {"cautious": hierarchical.fit(crowd), "bold": mace.fit(crowd)}
    cautious, bold = (np.log(f.held_out.astype(float)).sum() for f in fits.values())
    odds = 0.01 * math.exp(bold - cautious)
    assert average(crowd, fits).weights["bold"] == pytest.approx(odds / (1 + odds), rel=1e-2)


def test_the_prior_shrinks_by_how_far_annotators_differ():
    frame = simulated_votes(300, [6, 3, 1], [0.9, 0.9, 0.6, 0.9])[0]
    crowd, prior, skill = Crowd(read_labels(frame)), np.array([0.6, 0.3, 0.1]), np.arange(1, 5) / 5
    x = np.eye(K)[frame.pivot(index="task", columns="worker", values="label").to_numpy()]
    gaps = (x - (x.sum(axis=1, keepdims=True) - x) / 3)[
        :, [int(a[1]) for a in crowd.votes.annotators]
    ]
    far = ((gaps.sum(axis=0) ** 2 - (gaps**2).sum(axis=0)) / crowd.habit).sum(axis=1) / 300
    share = 2 * (skill @ far) / (300 * skill.sum()) / ((prior - 1 / K) ** 2 * K).sum()
    assert 0.01 < share < 1
    found = shrunk_prior(crowd, prior, skill, in_full=True)
    np.testing.assert_allclose(found, normalised(prior ** (1 - share)), rtol=1e-3)


def test_the_dependence_of_two_who_copy():
    votes, _ = simulated_votes(20_000, [1, 1, 1], [("copies", 0.75, 0.99)] * 2 + [0.8] * 6)
    table = votes.pivot(index="task", columns="worker", values="label").to_numpy()

    def kappa(pairs):
        return np.mean([((table[:, a] == table[:, b]).mean() - 1 / K) * 1.5 for a, b in pairs])

    others, labels = range(2, 8), read_labels(votes)
    explained = kappa(itertools.product([0, 1], others)) ** 2
    explained /= kappa(itertools.combinations(others, 2))
    expected = np.zeros((8, 8))
    expected[[0, 1], [1, 0]] = (kappa([(0, 1)]) - explained) / (1 - explained)
    order = np.argsort(labels.votes.annotators)
    found = find_copying(labels.votes, K).dependence.toarray()[order][:, order]
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_gold_teaches_the_mode_of_the_mapping():
    frame, truth = simulated_votes(60, [1, 1], [0.9, 0.3, 0.6])
    labels = read_labels(frame)
    said = frame.pivot(index="task", columns="worker", values="label").to_numpy()
    q, gold = infer(labels).distributions(), np.arange(30)

    def mapped(point):
        t, c, m, w, d = np.split(point, [1, 3, 7, 10])
        logits = (1 + t) * np.log(q + 0.0025) + c + np.eye(2)[said].mean(axis=1) @ m.reshape(2, 2)
        for a in range(3):
            logits += (w[a] * np.eye(2)[said[:, a]] + d.reshape(3, 2, 2)[a, said[:, a]]) / 3**0.5
        return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)

    def loss(point):
        return point @ point / 2 / 1.2**2 - np.log(mapped(point)[gold, truth[gold]]).sum()

    found = Lessons(labels, q, gold, truth[gold], gold % 5).fit(gold, truth[gold], 1.2)
    np.testing.assert_allclose(
        found(np.arange(60)), mapped(minimize(loss, np.zeros(22)).x), atol=5e-3
    )


def test_the_chance_that_gold_is_a_random_sample():
    q = np.random.default_rng(0).dirichlet([2, 1], 400)
    kinds = [q[:, 0] > 0.5, q[:, 0] < 0.5, q.max(axis=1) < np.median(q.max(axis=1))]
    rows = np.r_[np.flatnonzero(kinds[1])[:13], np.flatnonzero(kinds[0])[:7]]
    shares = beta.ppf(np.linspace(0, 1, 2001), 1, 1)
    against = [
        binom.pmf(own[rows].sum(), 20, shares).mean() / binom.pmf(own[rows].sum(), 20, own.mean())
        for own in kinds
    ]
    assert chance_of_random(q, rows) == pytest.approx(1 / (1 + 0.01 * np.mean(against)), rel=1e-2)


@pytest.mark.parametrize("ordered", [False, True])
def test_krippendorffs_alpha_from_its_coincidences(ordered):
    votes = simulated_votes(40, [2, 1, 1, 1], [0.8] * 5, 3)[0][1:]
    coincidences = np.zeros((4, 4))
    for _, said in votes.groupby("task").label:
        for c, k in itertools.permutations(said, 2):
            coincidences[c, k] += 1 / (len(said) - 1)
    n, apart = coincidences.sum(axis=0), 1 - np.eye(4)
    for c, k in itertools.combinations(range(4), 2) if ordered else ():
        apart[c, k] = apart[k, c] = (n[c : k + 1].sum() - (n[c] + n[k]) / 2) ** 2
    alpha = 1 - (n.sum() - 1) * (coincidences * apart).sum() / (np.outer(n, n) * apart).sum()
    labels = with_order(read_labels(votes), range(4)) if ordered else read_labels(votes)
    assert krippendorff_alpha(labels).value == pytest.approx(alpha, abs=1e-5)


def test_identical_answers_with_two_choices_agree():
    choices = [["a", "b"], ["b", "c"], ["a"]] * 4
    votes = frame(np.arange(12).repeat(2), [0, 1] * 12, [own for own in choices for _ in "uv"])
    assert krippendorff_alpha(read_labels(votes)).value == pytest.approx(1)
