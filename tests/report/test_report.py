"""What the report shows, in a real Chromium."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, put, read_rows, record, simulated_votes, write_rows
from playwright.sync_api import expect
from reviewing import not_serving, run_as_printed
from scipy.sparse import csr_array

from partiallabel import PartialLabelClassifier, load, resolve
from partiallabel.data.labels import Labels, positions
from partiallabel.inference.gold.measuring import Measured, Share
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution, choose_labels
from partiallabel.report.calibration import calibration
from partiallabel.report.gallery import MAP_POINTS, collect_gallery
from partiallabel.runs.record import Record
from partiallabel.runs.run import Run

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
LONG = [f"Consumer electronics / Audio and video accessories / kind {i:02}" for i in range(60)]
TEXT = "A sentence that goes on. " * 40 + "The end."


def visit(page, run="run"):
    page.goto(Path(run, "report.html").resolve().as_uri())


def write_report(folder, resolution, **more):
    start = Record(finished=False, request=None, fingerprint="", data=None, notes=[])
    Run(start, Outcome(resolution), **more).write(Path(folder))


@pytest.fixture(scope="module")
def sixty(tmp_path_factory):
    """60 long class names, long ids and long texts. The first 30 rows' sets miss the truth.

    26 of them are corrected. The other labels stay inside the sets, as in an old run.
    """
    folder, rows, random = (
        tmp_path_factory.mktemp("sixty"),
        np.arange(149),
        np.random.default_rng(0),
    )
    truth = np.where(rows < 148, rows % 59, 59)
    given = np.where(rows < 30, truth + 1, truth)
    chances = np.eye(60)[truth] * random.uniform(0.6, 0.9, (len(rows), 1))
    chances[rows, truth + np.where(truth < 59, 1, -1)] = 1 - chances.sum(axis=1)
    chances[:26] = np.eye(60)[truth[:26]]
    ids = [f"warehouse-north/2024/batch-0007/item-{row:05}" for row in rows]
    sets = np.eye(60, dtype=bool)[given] | np.eye(60, dtype=bool)[(given + 7) % 60]
    labels = Labels(ids, tuple(LONG), csr_array(sets), corrections=np.where(rows < 26, truth, -1))
    resolution = Resolution(labels, chances, np.where(rows < 26, truth, given))
    gallery = collect_gallery(
        resolution,
        lambda row, side, length: {"text": TEXT[:length]},
        lambda sample: random.normal(size=(len(sample), 4)),
    )
    write_report(folder, resolution, gallery=gallery, history=[{"loss": 2.0}, {"loss": 1.0}])
    return folder


@pytest.mark.parametrize("width", [360, 1100])
def test_nothing_is_cut_off(sixty, page, width):
    page.set_viewport_size({"width": width, "height": 700})
    visit(page, sixty)
    card = page.locator("#suspects figure").first
    card.locator("summary").first.click()
    assert card.locator(".excerpt").inner_text().split() == TEXT.split()
    expect(card).to_contain_text(re.compile(r"id warehouse-north/2024/batch-0007/item-\d{5}"))
    assert set(card.locator("li").all_inner_texts()) < set(LONG)
    assert card.locator("li").count() == 2
    too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
    assert page.locator("html, .card, figcaption > *, #legend button").evaluate_all(too_wide) == 0
    page.locator("#map").click()
    scrolling = """all => all.filter(one => one.scrollHeight > one.clientHeight + 1
        && /auto|scroll/.test(getComputedStyle(one).overflowY)).length"""
    assert page.locator("main *").evaluate_all(scrolling) == 0


def test_every_class_can_be_found(sixty, page):
    visit(page, sixty)
    for place, words in [("classes", "a class"), ("legend", "a class on the map")]:
        assert sorted(page.locator(f"#{place} .name").all_text_contents()) == LONG
        page.get_by_label(f"Find {words}", exact=True).fill("KIND 59")
        expect(page.locator(f"#{place} .name:visible")).to_have_text([LONG[59]])
        page.get_by_label(f"Find {words}", exact=True).fill("zebra")
        expect(page.locator(f"#{place} + .none")).to_have_text("Nothing matches “zebra”.")
    expect(page.locator("#gallery > details")).to_have_count(60)
    assert "· 1 row," in page.text_content("#gallery")
    assert not re.search(r"\b1 rows", page.inner_text("main"))
    links = page.locator("nav a").evaluate_all("all => all.map(one => one.hash.slice(1))")
    assert links == page.locator("h2").evaluate_all("all => all.map(one => one.id)")
    assert links[-1] == "training"


def test_suspects_are_open_rows_with_the_likely_class_in_bold(sixty, page):
    visit(page, sixty)
    assert sorted(page.locator("#suspects b").all_inner_texts()) == LONG[26:30]
    expect(page.locator("#suspects figure", has_text="item-00026")).to_contain_text(
        f"labelled {LONG[27]}"
    )
    rows = read_rows(sixty / "labels.csv")[26:30]
    chances = sorted((float(row["outside_probability"]) for row in rows), reverse=True)
    expect(page.locator("#suspects .chance")).to_contain_text([f"{p:.0%}" for p in chances])


@pytest.mark.parametrize("classes", [2, 60])
def test_the_map_marks_the_least_sure_rows(page, classes):
    rows, random = np.arange(120), np.random.default_rng(0)
    sure = np.where(rows < 7, 0.6, 0.97)[:, None]
    chances = np.eye(classes)[rows % classes] * sure + np.eye(classes)[~rows % classes] * (1 - sure)
    labels = Labels(positions(120), tuple(LONG[:classes]), csr_array(chances > 0))
    resolution = choose_labels(labels, chances)
    gallery = collect_gallery(resolution, embed=lambda rows: random.normal(size=(len(rows), 4)))
    write_report("run", resolution, gallery=gallery)
    visit(page)
    expect(page.locator("#map .doubtful")).to_have_count(7)
    expect(page.locator("#places + p")).to_contain_text("7 least sure rows, at 60% or less")


def test_the_map_holds_a_row_and_takes_the_keyboard(sixty, page):
    visit(page, sixty)
    chart, detail = page.locator("#map"), page.locator("#detail")
    least_sure = sorted(read_rows(sixty / "labels.csv"), key=lambda row: float(row["confidence"]))
    chart.focus()
    for key, row in [("ArrowRight", 0), ("ArrowRight", 1), ("ArrowLeft", 0)]:
        page.keyboard.press(key)
        expect(detail).to_contain_text(least_sure[row]["id"])
    chart.click(position={"x": 40, "y": 40})
    held = re.search(r"item-\d+", detail.inner_text())[0]
    chart.hover(position={"x": 500, "y": 400})
    expect(detail).to_contain_text(held)
    page.keyboard.press("Escape")
    chart.hover(position={"x": 500, "y": 401})
    expect(detail).not_to_contain_text(held)


def test_the_maps_sample_has_the_doubtful_rows_and_every_class():
    chosen = np.minimum(np.arange(20_000), 59)
    chances = np.eye(60, dtype=np.float32)[chosen]
    chances[-50:] *= 0.6
    labels = Labels(positions(len(chosen)), tuple(LONG), csr_array(chances > 0))
    gallery = collect_gallery(Resolution(labels, chances, chosen), embed=lambda rows: rows)
    sample = {row for row, _, _ in gallery.points}
    assert len(sample) == MAP_POINTS
    assert sample >= {*range(59), *range(19_950, 20_000)}


def test_without_gold_it_says_so_and_what_to_do(crowd, page):
    visit(page)
    expect(page).to_have_title("run (votes.csv): report · partiallabel")
    expect(page.locator("h1")).to_contain_text("run: 150 rows")
    expect(page.get_by_text("No row was checked").first).to_be_in_viewport()
    expect(page.locator(".verdict")).to_contain_text("Check a sample")
    assert answers(page)["Do they beat the majority vote?"] == "Not known"
    expect(page.locator("#holds")).to_contain_text("not known")
    assert "Use the labels" not in page.inner_text("#next")
    assert str(Path.cwd().name) not in page.content()
    top = page.inner_text(".partiallabel-opening") + page.inner_text("#next")
    assert not re.search("resolved|held.out|likelihood|alpha|calibrat", top)
    expect(page.locator("#terms")).to_contain_text("candidate set")


def answers(page):
    cards = page.locator(".answers > div").all_inner_texts()
    return dict(card.splitlines()[:2] for card in cards)


def test_each_command_of_the_report_runs_as_printed(crowd, page):
    cli("resolve", "votes.csv", "--out", "it's a run")
    visit(page, "it's a run")
    with not_serving() as served:
        for command in page.locator("code", has_text="partiallabel ").all_inner_texts():
            run_as_printed(command)
    assert {review.file for review in served} == {"gold.csv", "corrections.csv"}
    assert sum(int(row["votes"]) for row in read_rows("more-votes.csv")) == 100


def test_gold_leads_and_annotators_show_their_faults(crowd, page):
    put("gold.csv", "".join(Path("truth.csv").read_text().splitlines(keepends=True)[:61]))
    cli("resolve", "votes.csv", "--gold", "gold.csv", "--out", "measured")
    visit(page, "measured")
    share = record("measured")["measured"]["labels"]
    assert share["accuracy"] == 1  # No checked row was wrong, which does not make the others right.
    most = round(90 * (1 - share["low"]))
    assert most > 0 and answers(page)["How many labels are wrong?"] == f"At most {most} of 90"
    assert "No row was checked" not in page.inner_text("main")
    assert "--audit" not in page.inner_text("#next") and "Use the labels" in page.inner_text(
        "#next"
    )
    expect(page.locator("#holds")).to_contain_text("Yes, as far as")
    assert (
        page.locator("#reliability line").count() == page.locator("#reliability circle").count() > 1
    )
    assert "w4" not in page.inner_text(".answers") and "paying" not in page.inner_text("main")
    annotators = read_rows("measured/annotators.csv")
    expect(page.locator("#people summary b")).to_have_text([one["annotator"] for one in annotators])
    worst = page.locator("#people details").first
    on_gold = f"checked rows, {float(annotators[0]['gold_accuracy']) * 60:.0f} of 60"
    for words in ("w4 one class", on_gold, "always says 'cat': 150 of 150 answers"):
        expect(worst).to_contain_text(words)
    expect(worst.locator("tr:has([scope]) td")).to_have_text(["", "100", ""] * 3)
    expect(page.locator("#people .matrix")).to_have_count(5)
    expect(page.locator("#flags")).to_contain_text("one class")


def test_labels_that_are_measured_to_be_poor_are_not_recommended(page):
    """All annotators share a mistake, so the votes are sure and wrong."""
    votes, truth = simulated_votes(200, [1, 1, 1], [0.95] * 3)
    votes.to_csv("votes.csv", index=False)
    truth = np.where(np.arange(200) % 2, truth, (truth + np.arange(200) // 2 % 2 + 1) % 3)
    write_rows("gold.csv", [["id", "label"], *enumerate(truth[:80])])
    cli("resolve", "votes.csv", "--gold", "gold.csv", "--out", "run")
    visit(page)
    expect(page.locator(".verdict")).to_contain_text("Do not use")
    assert answers(page)["Which are safe to use?"] == "Only the 80 that a person decided"
    assert "Use the labels" not in page.inner_text("#next")


@pytest.mark.parametrize(
    ("bins", "answer"),
    [
        ([(0.6, 0.55, 20), (0.95, 0.9, 20)], "Yes"),
        ([(0.6, 0.8, 20), (0.95, 0.7, 20)], "No"),
        ([(0.7, 0.55, 20)] * 5, "No"),
        ([(0.5, 0.9, 20), (0.9, 1.0, 20)], "They are too modest"),
    ],
)
def test_whether_the_confidences_hold(bins, answer):
    assert calibration(Measured(Share(40, 0.7, 0.6, 0.8), None, bins)).answer.startswith(answer)


def test_the_promised_gain_of_a_review_is_what_a_reviewer_gets(page):
    promised = fixed = 0
    for seed in range(4):
        votes, truth = simulated_votes(1500, [1, 1, 1], [0.7] * 3, seed=seed)
        result = resolve(votes, gold=pd.Series(truth[:200]))
        page.set_content(result._repr_html_())
        fixes, first = map(int, re.findall(r"\d+", answers(page)["What would a review gain?"]))
        queue = result.labels.sort_values("confidence", kind="stable")[:first]
        promised += fixes
        fixed += (queue.label.astype(int) != truth[queue.index]).sum()
    assert fixed == pytest.approx(promised, rel=0.2)


def test_a_notebook_shows_the_reports_opening(run, page):
    visit(page)
    opening = page.inner_text(".partiallabel-opening")
    assert "on new data" in opening
    page.goto("about:blank")
    page.set_content(load(run)._repr_mimebundle_()["text/html"])
    assert page.inner_text(".partiallabel-opening") == opening
    assert "partiallabel-opening" not in PartialLabelClassifier()._repr_html_()


def test_annotators_reasons_have_counts_and_none_rests_on_one_answer(page):
    crowd = [0.8, 0.9, 0.9, 1 / 3, *[("copies", 0.6, 1)] * 2, 0.9]
    votes, _ = simulated_votes(300, [1, 1, 1], crowd, seed=1)  # With 0, w3 is lucky: 42% right.
    votes.loc[len(votes)] = [0, "<i>once", (votes.label[votes.task == 0].mode()[0] + 1) % 3]
    resolve(votes).save("run")
    visit(page)
    for name, words in [
        ("w3", "no more than guesses would"),
        ("w4", "answers as 'w5' does on 300 of their 300 shared rows"),
        ("w0", r"gives '\d' for \d+% of '\d'"),
        ("<i>once", r"^1 answer, an estimated \d+% right$"),
    ]:
        line = page.locator("#people > *", has=page.get_by_text(name, exact=True))
        assert re.search(words, line.locator(".facts").inner_text())


def test_matrices_are_bounded_and_keep_the_largest_mistake(page):
    votes, truth = simulated_votes(600, [1] * 60, [0.9] * 80, each=4)
    answers = np.where(truth == 41, 7, truth)
    rows = [*votes.values.tolist(), *([i, "muddled", k] for i, k in enumerate(answers))]
    write_rows("votes.csv", [["task", "worker", "label"], *([t, w, LONG[k]] for t, w, k in rows)])
    cli("resolve", "votes.csv", "--out", "run")
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page)
    assert 50 <= page.locator("#people .matrix").count() <= 60
    assert page.locator("#people .matrix td").count() <= 60 * 80
    muddled = page.locator("#people details[open]", has_text="muddled")
    names = [text.partition(". ")[2] for text in muddled.locator("[scope]").all_inner_texts()]
    cells = muddled.locator("tr", has_text=LONG[41]).locator("td").all_inner_texts()
    assert int(cells[names.index(LONG[7])]) > 90
    assert page.locator("#people").evaluate("one => one.scrollWidth <= one.clientWidth")
    people, last = page.locator("#people > :visible"), read_rows("run/annotators.csv")[-1]
    expect(people).to_have_count(12)
    page.emulate_media(media="print")
    expect(people).to_have_count(81)
    page.emulate_media(media="screen")
    page.get_by_label("Find an annotator").fill(last["annotator"])
    expect(people.last).to_contain_text(last["annotator"])
    page.get_by_label("Find an annotator").fill("")
    page.get_by_role("button", name="Show all 81").click()
    expect(people).to_have_count(81)


def test_one_who_is_steadily_wrong_is_named_and_a_scale_keeps_its_order(page):
    votes, truth = simulated_votes(330, range(1, 12), [0.9] * 4)
    votes.loc[votes.worker == "w3", "label"] = np.where(np.arange(330) % 5, (truth + 1) % 11, truth)
    resolve(votes, gold=dict(enumerate(truth[:30].tolist()))).save("run")
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page)
    expect(page.locator("#people summary").first).to_contain_text("w3 often wrong")
    assert re.fullmatch(r"At most \d\d of 300", answers(page)["How many labels are wrong?"])
    scale = [str(number) for number in range(11)]
    expect(page.locator("#classes .name")).to_have_text(scale)
    expect(page.locator("#people details[open] [scope]")).to_have_text(scale)
    assert page.locator("#people").evaluate("one => one.scrollWidth <= one.clientWidth")


def test_the_wrong_labels_are_counted_from_gold(crowd, page):
    gold = [(row["id"], row["label"]) for row in read_rows("truth.csv")[:60]]
    write_rows("gold.csv", [("id", "label"), *((id_, "cat") for id_, _ in gold[:20]), *gold[20:]])
    cli("resolve", "votes.csv", "--gold", "gold.csv", "--out", "measured")
    visit(page, "measured")
    wrong = round(90 * (1 - record("measured")["measured"]["labels"]["accuracy"]))
    assert wrong > 5 and answers(page)["How many labels are wrong?"] == f"About {wrong} of 90"
