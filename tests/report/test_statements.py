"""The report agrees with the run's files, with the summary and with itself, in a real Chromium."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cli, picture, read_rows, record, simulated_votes, tiny_bert
from playwright.sync_api import expect
from scipy.sparse import csr_array

from partiallabel import load, resolve
from partiallabel.analysis.summary import on_the_model
from partiallabel.data.labels import Labels, positions
from partiallabel.inference.gold.measuring import Measured, Share
from partiallabel.inference.outcome import Outcome, TrialScore
from partiallabel.inference.resolution import choose_labels
from partiallabel.report.gallery import collect_gallery
from partiallabel.runs.record import Record
from partiallabel.runs.run import Run

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
ROWS, WIDTHS = 120, [1100, 360]
NAMES = np.array(["household appliances, large", "garden furniture", "toys and games"])
SAFE, WRONG = "Which are safe to use?", "How many labels are wrong?"


def visit(page, run, width=360):
    """Open a report, check that it fits the screen, and return its opening's cards."""
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(Path(run, "report.html").resolve().as_uri())
    too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
    assert page.locator("html, .card").evaluate_all(too_wide) == 0
    assert not re.search(r"\b(nan|undefined|None%|1 (rows|answers|more are))\b", text(page))
    return cards(page)


def cards(page):
    texts = page.locator(".answers > div").all_inner_texts()
    return {question: rest for question, *rest in (re.split("\n+", one) for one in texts)}


def text(page):
    return page.inner_text("main")


def line_of(page, name):
    return page.locator("#people > *", has=page.get_by_text(name, exact=True))


def crowd_votes():
    """`w3` guesses, and `twin` repeats `w0`."""
    votes, truth = simulated_votes(ROWS, [1, 1, 1], [0.75, 0.9, 0.85, 1 / 3, 0.85], seed=2)
    votes = pd.concat([votes, votes[votes.worker == "w0"].assign(worker="twin")])
    return votes.assign(label=NAMES[votes.label]), truth


@pytest.fixture(scope="module", params=["photos", "texts", "table", "tags"])
def fits(request, tmp_path_factory):
    """Two fits of one kind of data: `spring` has gold, and `single` has one vote a row."""
    folder, random = tmp_path_factory.mktemp(request.param), np.random.default_rng(0)
    (votes, truth), flags = crowd_votes(), ["--method", "kernel", "--set", "folds=2"]
    data = pd.DataFrame(np.eye(3)[truth] + random.normal(0, 0.5, (ROWS, 3)), columns=[*"abc"])
    if request.param == "photos":
        data = pd.DataFrame({"photo": [f"{row}.png" for row in range(ROWS)]})
        for row, index in enumerate(truth):
            picture(index, random, side=16).save(folder / f"{row}.png")
        flags = ["--method", "em", "--encoder", "small-cnn", "--epochs", 1, "--set", "folds=2"]
    elif request.param == "texts":
        words = [" ".join(random.choice(["cat", "dog", "query"], 9)) for _ in truth]
        data = pd.DataFrame({"text": words})
        flags += ["--encoder", tiny_bert(folder / "bert")]
    flags += ["--tags"] * (request.param == "tags")
    data.to_csv(folder / "data.csv", index_label="id")
    votes.to_csv(folder / "spring.csv", index=False)
    votes[votes.worker == "w" + (votes.task % 3).astype(str)].to_csv(
        folder / "single.csv", index=False
    )
    pd.Series(NAMES[truth[:40]], name="label").to_csv(folder / "gold.csv", index_label="id")
    for run, more in [("spring", ["--gold", folder / "gold.csv"]), ("single", [])]:
        given = "--labels", folder / f"{run}.csv", "--out", folder / run
        (folder / f"{run}.txt").write_text(
            cli("fit", folder / "data.csv", *given, *flags, *more).out
        )
    return folder


@pytest.mark.parametrize("width", WIDTHS)
def test_a_measured_fit_shows_the_figures_of_its_files(fits, page, width):
    first = next(iter(visit(page, run := fits / "spring", width).values()))
    expect(page).to_have_title(re.compile(r"^spring \(data.csv\)"))
    share, are_tags = record(run)["measured"]["labels"], record(run)["tags"]
    assert first[1].startswith("measured") and f"{share['accuracy']:.0%}" in " ".join(first)
    for row in read_rows(run / "annotators.csv"):
        facts = line_of(page, row["annotator"]).locator(".facts").inner_text()
        score = float(row["f1" if are_tags else "accuracy"])
        assert re.findall(r"estimated (?:F1 of )?(\d+%)", facts) == [f"{score:.0%}"]
    expect(line_of(page, "twin").locator(".flag").first).to_have_text(
        re.compile("^(cop|match).* w0")
    )
    pairs = {frozenset([p["annotator"], p["other"]]): p for p in read_rows(run / "pairs.csv")}
    names = page.locator("#kappas th span").all_inner_texts()
    assert abs(names.index("twin") - names.index("w0")) == 1 and len(names) == 6
    page.locator("#kappas tr").nth(1 + names.index("w3")).locator("td").nth(
        names.index("w1")
    ).click()
    pair = pairs[frozenset(["w1", "w3"])]
    figures = f"kappa {float(pair['kappa']):.2f}, and {float(pair['agreement']):.0%} agreement"
    expect(page.locator("#pair")).to_contain_text(f"w3 and w1: {figures} on their {ROWS} shared")
    card = page.locator(".card", has=page.locator("#map")).bounding_box()
    for label in page.locator("#legend button, #map text").all():
        box = label.bounding_box()
        assert card["x"] <= box["x"] <= box["x"] + box["width"] <= card["x"] + card["width"]
    assert (page.locator("#gallery img").count() > 0) == fits.name.startswith("photos")


@pytest.mark.parametrize("width", WIDTHS)
def test_with_one_vote_a_row_no_figure_is_made_up(fits, page, width):
    answers = visit(page, run := fits / "single", width)
    if not (record(run)["tags"] and record(run)["held_out"]["informative"]):
        assert [answer for answer, _ in answers.values()][:3] == ["Not known"] * 3
        assert "no estimate" in (fits / "single.txt").read_text()
        assert page.locator("#classes .range").count() == 0
    assert answers[SAFE][0] == "Not known"
    assert page.locator(".basis.measured, #kappas").count() == 0


def test_a_fit_says_what_it_made_how_good_that_is_and_what_to_run(fits):
    made, model, quality, *_, step = (fits / "spring.txt").read_text().splitlines()
    assert made.startswith("The labels are in") and quality.startswith("Measured on 40 gold rows")
    assert model in ("Model: kernel ridge regression.", "Model: a neural network.")
    assert step.startswith("Next") and step.endswith(f"review {fits / 'spring'}`")
    assert (fits / "single.txt").read_text().endswith("--audit 50`\n")


def test_an_ensemble_is_named_in_plain_words():
    shares = {"em": 0.38, "trees": 0, "kernel": 0.57}
    trials = [TrialScore(name, 0, 0, share > 0, share) for name, share in shares.items()]
    assert list(on_the_model(trials)) == [
        "Model: an ensemble of kernel ridge regression (60%) and a neural network (40%), chosen "
        "from 3 learners by cross-validation."
    ]


@pytest.mark.parametrize("tags", [False, True])
def test_gold_that_is_no_random_sample_measures_nothing(page, tags):
    votes, truth = simulated_votes(600, [1, 1, 1], [0.85] * 3)
    votes["label"], truth = NAMES[votes.label], pd.Series(NAMES[truth])
    doubtful = resolve(votes, tags=tags).labels.confidence.nsmallest(50).index
    (result := resolve(votes, tags=tags, gold=truth[doubtful])).save("run")
    answers = visit(page, "run")
    assert page.locator(".basis.measured, #reliability").count() == 0
    assert "not a random sample" in next(iter(answers.values()))[1]
    assert "Measured" not in repr(result)
    expect(page.locator(".verdict")).to_contain_text("Check a sample")
    expect(page.locator("#next")).to_contain_text("--audit 50")
    counts, true = result.classes.set_index("class"), truth.value_counts()
    assert counts["count"].to_dict() == pytest.approx(true.to_dict(), abs=15)
    page.goto("about:blank")
    page.set_content(result._repr_html_())
    assert cards(page) == answers


@pytest.mark.parametrize(("accuracy", "safe"), [(0.985, "The surest"), (0.91, "The confidences")])
def test_no_rows_are_safe_beside_confidences_that_fail(page, accuracy, safe):
    """The sure rows are over 90% right either way, but 91% is far below their confidence."""
    labels = Labels(positions(900), ("a", "b"), csr_array(np.ones((900, 2), bool)))
    resolution = choose_labels(labels, np.tile([0.99, 0.01], (900, 1)))
    measured = Measured(Share(200, accuracy, 0.86, 1), None, [(0.99, accuracy, 200)])
    write(Outcome(resolution, measured=measured))
    assert visit(page, "run")[SAFE][0].startswith(safe)
    assert page.inner_text("#holds").startswith("Yes" if safe == "The surest" else "No:")


def write(outcome, **more):
    start = Record(finished=False, request=None, fingerprint="", data=None, notes=[])
    Run(start, outcome, **more).write(Path("run"))


@pytest.mark.parametrize("width", WIDTHS)
def test_true_classes_that_nobody_gave_are_measured_or_not_known(page, width):
    votes, seen = simulated_votes(400, [1] * 4, [0.97] * 3)
    truth = np.where(np.random.default_rng(0).random(400) < 0.4, (seen + 1) % 4, seen)
    resolve(votes).save("blind")
    assert visit(page, "blind", width)[SAFE][0] == "Not known"
    expect(page.locator("#misses")).to_contain_text("not known")
    (result := resolve(votes, gold=pd.Series(truth[:80]))).save("run")
    visit(page, "run", width)
    missed = ~(votes.label == truth[votes.task]).groupby(votes.task).any()
    rows, count, low, high, _ = map(int, re.findall(r"\d+", page.inner_text("#misses")))
    assert (rows, count) == (80, missed[:80].sum()) and low < missed[80:].sum() < high
    assert f"{count / 80:.0%} of the rows have a true class that nobody gave" in repr(result)


def test_copies_share_mistakes_and_two_experts_only_match(page):
    votes, _ = simulated_votes(200, [1, 1, 1], [1, 1, 0.7, 0.7, 0.7, *[("copies", 0.6, 1)] * 2])
    (result := resolve(votes)).save("run")
    flags = result.annotators.set_index("annotator")["flags"]
    assert flags[["w0", "w2", "w5"]].tolist() == ["matches w1", "", "copies w6"]
    visit(page, "run")
    expect(line_of(page, "w0")).to_contain_text("200 of their 200 shared rows, 0 of them against")


@pytest.mark.parametrize("width", WIDTHS)
def test_the_confused_classes_are_those_that_annotators_confuse(page, width):
    """The final labels undo the one annotator's habit, so they show nothing of it."""
    votes, truth = simulated_votes(400, [1] * 5, [0.97] * 5)
    votes.loc[(votes.worker == "w0") & (truth[votes.task] == 3), "label"] = 1
    resolve(votes).save("run")
    visit(page, "run", width)
    of_three = votes.label[truth[votes.task] == 3]
    true, answer, count, share = page.locator("#confusions tr").nth(1).inner_text().split()
    assert (true, answer) == ("3", "1") and int(count) == pytest.approx(sum(of_three == 1), rel=0.1)
    assert int(share[:-1]) == pytest.approx(100 * (of_three == 1).mean(), abs=2)


@pytest.mark.parametrize("width", WIDTHS)
def test_the_advice_the_panel_and_the_harsh_raters_are_shown(page, width):
    votes, truth = simulated_votes(300, [1] * 5, [0.99, *[0.5] * 4, ("always", 2)])
    noise = np.random.default_rng(1).choice([-1, 0, 1], (3, 300))
    for name, shift in [("w1", -1), ("w2", 1)]:
        votes.loc[votes.worker == name, "label"] = (truth + shift + noise[shift]).clip(0, 4)
    (result := resolve(votes, order=range(5), gold=pd.Series(truth[:60]))).save("run")
    visit(page, "run", width)
    table = result.annotators.set_index("annotator")
    for advice in ("keep", "drop"):
        named = page.locator(f"#{advice} .name").all_inner_texts()
        assert sorted(named) == sorted(table.index[table.advice == advice]) and named
    expect(page.locator("#drop")).to_contain_text("w5 is worth")
    expect(page.locator("#drop")).to_contain_text("always says '2': 300 of 300 answers")
    assert "'w0'" in (panel := page.inner_text("#panel p")) and panel in repr(result)
    raters = page.locator("#raters tr")
    expect(raters.nth(1)).to_contain_text(re.compile(f"w1 harsh.*{-table.severity['w1']:.2f}"))
    expect(raters.last).to_contain_text("w2 lenient")


def test_a_page_stays_small_with_hundreds_of_annotators_and_classes(page):
    votes, _ = simulated_votes(1200, [1] * 120, [0.85] * 700, each=4)
    votes["label"] = "Consumer electronics / Audio accessories / kind " + votes.label.astype(str)
    run = resolve(votes, model="mace")._run
    places = np.random.default_rng(0).normal(size=(1200, 3))
    write(run.outcome, gallery=collect_gallery(run.outcome.resolution, embed=places.__getitem__))
    visit(page, "run")
    expect(page.locator("#annotators + p")).to_contain_text(
        re.compile(r"These are 5\d\d of \d\d\d")
    )
    expect(page.locator("#agreement + p")).to_contain_text("no map of the pairs")
    assert page.locator("#legend").bounding_box()["height"] <= 170
    assert Path("run/report.html").stat().st_size < 1_500_000


def test_each_question_has_its_own_title(page):
    votes, _ = crowd_votes()
    votes.rename(columns={"label": "kind"}).assign(
        size=np.where(votes.label == NAMES[0], "large", "small")
    ).to_csv("votes.csv", index=False)
    cli("resolve", "votes.csv", "--label-column", "kind", "--label-column", "size", "--out", "run")
    for question in ("kind", "size"):
        assert visit(page, f"run/{question}")[WRONG][1].startswith("estimated")
        expect(page.locator("h1")).to_contain_text(f"{question}: {ROWS} rows")


@pytest.mark.parametrize("name", ["run-v1", "v2/resolved", "v2/auto", "v3/resolved", "v3/trees"])
def test_a_notebook_says_how_an_old_runs_figures_are_known(page, name):
    shutil.copytree(ROOT / "tests" / "fixtures" / name, "run")
    page.set_content(load("run")._repr_html_())
    measured = record("run").get("measured")
    is_measured = bool(measured and measured["labels"]["rows"] >= 30)
    assert cards(page)[WRONG][1].startswith("measured" if is_measured else "estimated")
