"""Candidate sets made from true labels, as the benchmarks of the field make them."""

import numpy as np
from scipy.sparse import csr_array, vstack

from partiallabel.data.labels import Labels, as_tags
from partiallabel.data.names import class_finder
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError, listing

_CHUNK = 4096  # Rows are drawn this many at a time. Changing it changes the sets of a seed.
INSTANCE_DEPENDENT_Q = 0.4  # Papers on instance-dependent sets use this rate.


def single_labels(labels: Labels) -> np.ndarray:
    """Return each row's one class, and stop if a row has none or several."""
    if odd := np.flatnonzero(labels.sizes != 1).tolist():
        raise InputError(
            f"True labels are needed, one per row, but ids {listing(labels.ids[r] for r in odd)} "
            "have none or several. Name the true labels with --labels or --label-column, or add "
            "--tags if a row can have several."
        )
    return np.asarray(labels.candidates.indices)


def _families(classes: tuple[str, ...], taxonomy: Taxonomy) -> csr_array:
    """Return a (classes, classes) matrix of whether two classes share a parent."""
    column = class_finder([name.replace("_", " ") for name in classes])
    parents = {parent: index for index, parent in enumerate(taxonomy.children)}
    member = np.zeros((len(classes), len(parents)), bool)
    named = set()
    for parent, child in taxonomy.edges:
        if child not in taxonomy.children and (index := column(child.replace("_", " "))) >= 0:
            named.add(index)
            if parent:
                member[index, parents[parent]] = True
    if absent := [name for index, name in enumerate(classes) if index not in named]:
        raise InputError(f"The taxonomy lacks the classes {listing(absent)}. Add them.")
    sparse = csr_array(member)
    return sparse @ sparse.T


def check_simulation(truth: Labels, q: float, noise: float) -> None:
    """Stop unless `q` and `noise` are probabilities, and each row has one of several classes."""
    for flag, value in (("--q", q), ("--noise", noise)):
        if not 0 <= value <= 1:
            raise InputError(f"{flag} is {value}. It is a probability, from 0 to 1.")
    if truth.answers is None:
        single_labels(truth)
    elif truth.votes or truth.answers.unasked.nnz or not truth.answered.all():
        raise InputError(
            "True tags are needed, as one whole list for each row. Name the truth with --labels or "
            "--label-column."
        )
    if len(truth.classes) < 2:
        raise InputError(f"There is only the class {listing(truth.classes)}. Two are needed.")


def long_tail(truth: Labels, ratio: float, seed: int = 0) -> np.ndarray:
    """Choose rows so that the sizes of the classes fall off exponentially.

    The c-th of K classes, counting from 0, keeps ⌊n · ratio^(−c / (K − 1))⌋ rows, where n is as
    large as the classes allow. The classes are counted from the largest to the smallest, and
    classes of equal size keep their order.

    Parameters
    ----------
    truth : Labels
        The true labels, with one class a row.
    ratio : float
        The largest class's size over the smallest's. A ratio of 1 keeps every row.
    seed : int, default=0
        The seed of the choice.

    Returns
    -------
    ndarray of int
        The positions of the rows to keep, in rising order.
    """
    if not 1 <= ratio < np.inf:
        raise InputError(
            f"--imbalance is {ratio:g}. It is the largest class's size over the smallest's, so at "
            "least 1."
        )
    if ratio == 1:
        return np.arange(len(truth))
    true = single_labels(truth)
    sizes = np.bincount(true)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    shares = ratio ** -np.linspace(0, 1, len(order))
    wanted = ((sizes[order] / shares).min() * shares + 1e-6).astype(int)
    if not wanted.all():
        raise InputError(
            f"A ratio of {ratio:g} would leave a class without rows, as the largest has only "
            f"{sizes.max():,}. Use a smaller ratio."
        )
    random = np.random.default_rng([seed, 1])  # This stream is independent of the sets' draws.
    kept = [
        random.permutation(np.flatnonzero(true == c))[:n]
        for c, n in zip(order, wanted, strict=True)
    ]
    return np.sort(np.concatenate(kept))


def _relative_chances(logits: np.ndarray, true_class: np.ndarray) -> np.ndarray:
    """Return each wrong label's probability, over the mean of the row's wrong labels."""
    wrong = logits.astype(float)
    wrong[np.arange(len(true_class)), true_class] = -np.inf
    weights = np.exp(wrong - wrong.max(axis=1, keepdims=True)) + 1e-300
    return weights * ((logits.shape[1] - 1) / weights.sum(axis=1, keepdims=True))


def _candidate_tags(truth: Labels, q: float, noise: float, seed: int) -> Labels:
    """Let each absent tag join with the chance `q`, and each true one leave with `noise`."""
    random, parts = np.random.default_rng(seed), []
    for start in range(0, len(truth), _CHUNK):
        present = truth.candidates[start : start + _CHUNK].toarray()
        parts.append(csr_array(random.random(present.shape) < np.where(present, 1 - noise, q)))
    return as_tags(Labels(truth.ids, truth.classes, csr_array(vstack(parts))))


def simulate(
    truth: Labels,
    q: float,
    *,
    noise: float = 0.0,
    within: Taxonomy | None = None,
    seed: int = 0,
    logits: np.ndarray | None = None,
) -> Labels:
    """Make candidate sets from true labels, by adding wrong labels at random.

    This is how benchmarks of partial-label learning are made. With 10 classes and `q=0.3`, a set
    holds the true label and on average 2.7 wrong ones.

    Parameters
    ----------
    truth : Labels
        The true labels, with one class a row. If they are tags, each absent tag is added and each
        true tag is left out independently. A set may then be empty, and `within` and `logits` do
        not apply.
    q : float
        The probability that each wrong label joins the set.
    noise : float, default=0.0
        The probability that the true label is left out. A set that would be empty gets one wrong
        label, so this is also the share of the sets that lack the truth.
    within : Taxonomy, optional
        Groups of classes. Only wrong labels with the same parent as the true label can join a set.
    seed : int, default=0
        The seed of the draws.
    logits : ndarray of shape (rows, classes), optional
        A classifier's logits. The labels that it confuses with the true one then join more often,
        which makes the sets instance-dependent (Xu et al., NeurIPS 2021). Label j joins with
        probability min(1, q · p_j / p̄), where p_j is the classifier's probability for j, and p̄
        is the mean of those probabilities over the row's wrong labels.

    Returns
    -------
    Labels
        The candidate sets, with the ids and classes of `truth`.

    Examples
    --------
    >>> truth = Labels(["a", "b"], ("cat", "dog"), csr_array(np.eye(2, dtype=bool)))
    >>> simulate(truth, q=1).sets()
    [['cat', 'dog'], ['cat', 'dog']]
    >>> simulate(truth, q=0, noise=1).sets()
    [['dog'], ['cat']]
    """
    check_simulation(truth, q, noise)
    if truth.are_tags:
        return _candidate_tags(truth, q, noise, seed)
    true, count = single_labels(truth), len(truth.classes)
    families = _families(truth.classes, within) if within else None
    random = np.random.default_rng(seed)
    parts = []
    for start in range(0, len(true), _CHUNK):
        true_class = true[start : start + _CHUNK]
        rows = np.arange(len(true_class))
        draws = random.random((len(true_class), count))
        if logits is not None:
            draws /= _relative_chances(logits[start : start + _CHUNK], true_class)
        if families is not None:
            draws[~families[true_class].toarray()] += 1
        draws[rows, true_class] = np.inf
        sets = draws < q
        sets[rows, true_class] = random.random(len(true_class)) >= noise
        empty = np.flatnonzero(~sets.any(axis=1))
        sets[empty, draws[empty].argmin(axis=1)] = True
        parts.append(csr_array(sets))
    return Labels(truth.ids, truth.classes, csr_array(vstack(parts)))
