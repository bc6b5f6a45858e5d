"""The service gives `predict`'s rows, whatever else is in a request's batch."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, ROOT, cli, picture, read_rows, snapshot, tiny_bert
from PIL import Image

from partiallabel.encoders.backbones import ENGLISH_BACKBONE, THUMBNAIL_BACKBONE
from partiallabel.serving.bodies import Body
from partiallabel.serving.service import Service

FIXTURES = ROOT / "tests" / "fixtures"


def body(*rows):
    return Body(json.dumps({"rows": rows}).encode())


def form(*parts, end=b"--cut--\r\n"):
    """A multipart body of (name, text) and (name, bytes, file name)."""
    content = b""
    for name, value, *file in parts:
        header = f'Content-Disposition: form-data; name="{name}"'
        header += "".join(f'; filename="{file_name}"' for file_name in file)
        content += f"--cut\r\n{header}\r\n\r\n".encode()
        content += (value if file else value.encode()) + b"\r\n"
    return Body(content + end, "multipart/form-data; boundary=cut")


def encoded(content):
    return base64.b64encode(content).decode()


def png(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def predictions(service, *bodies):
    replies = service.answer(bodies)
    assert [reply.status for reply in replies] == [200] * len(bodies), replies
    return [row for reply in replies for row in reply.content["predictions"]]


def assert_as_written(served, path="p.csv"):
    written = read_rows(path)
    assert len(served) == len(written)
    for ours, theirs in zip(served, written, strict=True):
        assert [name for name in ours if not name.endswith("probabilities")] == list(theirs)
        for name, cell in theirs.items():
            if isinstance(ours[name], float):
                # Unfamiliarity is a rank among few rows, which rounding can move by one place.
                tolerance = 0.03 if name == "unfamiliarity" else 2e-5
                assert ours[name] == pytest.approx(float(cell), abs=tolerance), name
            else:
                assert (ours[name] or "") == cell, name


def assert_refused(service, request, status, *words):
    (reply,) = service.answer([request])
    assert reply.status == status, reply
    assert all(word in reply.content["error"] for word in words), reply


@pytest.mark.parametrize(
    ("folder", "run", "options"),
    [
        ("v1/ensemble", "run", {"min_confidence": 0.7}),
        ("v2", "knn", {"coverage": 0.9}),
        ("v2/categories", "run", {"coverage": 0.8}),
        ("v3", "auto", {"coverage": 0.8, "min_confidence": 0.8}),
        ("v3", "trees", {}),
        ("v4", "auto", {"coverage": 0.9}),
        ("v4", "tags", {"threshold": 0.4}),
        ("v4", "questions", {"coverage": 0.8}),
    ],
)
def test_tables_get_the_rows_of_predict_as_strings_and_as_numbers(folder, run, options):
    data, run = FIXTURES / folder / "data.csv", FIXTURES / folder / run
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    cli("predict", run, data, *flags, "--out", "p.csv")
    service = Service(run, **options)
    assert_as_written(predictions(service, body(*read_rows(data))))
    rows = json.loads(pd.read_csv(data, dtype={"id": str}).to_json(orient="records"))
    assert_as_written(predictions(service, *map(body, rows)))


def test_a_taxonomy_gives_groups_and_ranks(run):
    Path("tree.csv").write_text("parent,child\nsoft,ash\nsoft,elm\nhard,oak\n")
    cli("fit", "data.csv", "--taxonomy", "tree.csv", "--method", "kernel", "--out", "tree")
    cli("predict", "tree", "data.csv", "--min-confidence=0.99", "--coverage=0.9", "--out", "p.csv")
    service = Service(Path("tree"), min_confidence=0.99, coverage=0.9)
    served = predictions(service, *map(body, read_rows("data.csv")))
    assert_as_written(served)
    assert {"rank_1", "set_group"} <= served[0].keys()
    for row in served:
        assert row["probabilities"][row["best_class"]] == row["best_class_confidence"]
        assert sum(row["probabilities"].values()) == pytest.approx(1, abs=1e-5)


def test_one_requests_dates_and_units_are_no_evidence_for_another():
    service, row = Service(FIXTURES / "v4/auto"), read_rows(FIXTURES / "v4/data.csv")[0]
    requests = [
        body(row | cells)
        for cells in (
            {"planted": "25/03/2019"},
            {"planted": "03/25/2019"},
            {"planted": "03/04/2019"},
            {"planted": "soon"},
            {"weight": "26600 g"},
            {"weight": "26.6 km"},
            {"height": "1,234"},
            {},
        )
    ]
    requests.append(body(*[row | {"height": 1000 * (10 + n / 5)} for n in range(30)]))
    together = service.answer(requests)
    assert [reply.status for reply in together] == [200, 200, 422, 200, 200, 422, 200, 200, 422]
    for request, reply in zip(requests, together, strict=True):
        (alone,) = service.answer([request])
        assert (alone.status, alone.content.get("notes")) == (
            reply.status,
            reply.content.get("notes"),
        )
        if reply.status == 200:
            first, again = alone.content["predictions"][0], reply.content["predictions"][0]
            assert first["probabilities"] == pytest.approx(again["probabilities"], abs=1e-5)
    assert "times those in the training data" in together[-1].content["error"]
    assert "'soon'" in together[3].content["notes"][-1]
    confidences = [together[n].content["predictions"][0]["confidence"] for n in (0, 1, 4, 7)]
    assert confidences[::2] == pytest.approx(confidences[1::2], abs=1e-5)


def test_a_category_that_the_model_does_not_know_gets_a_note():
    service, row = Service(FIXTURES / "v4/auto"), read_rows(FIXTURES / "v4/data.csv")[0]
    replies = service.answer([body(row | {"soil": soil}) for soil in ("peat.", "Peat", None)])
    notes = [" ".join(reply.content["notes"]) for reply in replies]
    assert "'soil' has 'peat.'" in notes[0] and "'soil'" not in notes[1] + notes[2]


ROW = dict.fromkeys("abcdef", 0.5)


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"", 400, "not valid JSON"),
        (b"\xff\xfe\xfd", 400, "not valid JSON"),
        (b'{"rows": [{"a": NaN}]}', 400, "NaN"),
        (b'{"rows": [{"a": -Infinity}]}', 400, "Infinity"),
        pytest.param(b"[" * 100_000, 400, "nested too deeply", id="deep"),
        (b"[]", 422, 'no list under "rows"'),
        (b'{"rows": [], "coverage": 0.9}', 422, "'coverage'"),
        (b'{"rows": [[1, 2]]}', 422, "row 0: the row is not an object"),
        (b'{"rows": [{"a": 1}]}', 422, "lacks columns that the model needs: 'b'"),
        (body(ROW | {"a": 7}).content.replace(b"7", b"1e999"), 422, "'a' is infinite"),
        pytest.param(body(ROW | {"a": 10**400}).content, 422, "'a' is infinite", id="huge"),
        (body(ROW, ROW | {"b": "tall"}).content, 422, "row 1: 'tall' in 'b' is not a number"),
        (body(ROW | {"c": {"x": [1]}}).content, 422, "'c' holds a nested list or object"),
        (body(ROW | {"id": [[1]]}).content, 422, "'id' holds a nested list or object"),
        pytest.param(body(ROW | {"d": "1" * 10**5 + "x"}).content, 422, "100,001 char", id="long"),
        pytest.param(body(*[{}] * 10_001).content, 413, "limit is 10,000", id="rows"),
        pytest.param(body(dict.fromkeys(range(2000))).content, 413, "1,000 columns", id="keys"),
    ],
)
def test_a_bad_request_names_its_cause_and_fails_alone(_fitted, content, status, words):
    service = Service(_fitted / "run")
    before, bad, after = service.answer([body(ROW), Body(content), body(ROW)])
    assert (bad.status, before.status) == (status, 200)
    assert words in bad.content["error"]
    assert before == after


def test_keys_ids_and_missing_cells(run):
    service = Service(run)
    gap = ROW | {"a": None}
    spelt = {name.upper(): cell for name, cell in gap.items()} | {"Id": 7, "other": {"x": 1}}
    first, second = predictions(service, body(gap), body(), body(spelt))
    assert (first["id"], second["id"]) == ("0", "7")
    assert first | {"id": "7"} == second
    (reply,) = service.answer([body(ROW, dict.fromkeys("bcdef", 0.5))])
    assert reply.content["predictions"][1] == first | {"id": "1"}
    assert "1 row lacks 'a'" in reply.content["notes"][0]


def test_a_vector_is_one_column_of_a_fixed_length(run):
    frame = pd.read_csv("data.csv")
    rows = [
        {"id": id_, "v": vector, "candidates": candidates}
        for id_, vector, candidates in zip(
            frame.id, frame[[*"abcdef"]].to_numpy().tolist(), frame.candidates, strict=True
        )
    ]
    rows[1]["v"] = None
    Path("v.json").write_text(json.dumps(rows))
    cli("fit", "v.json", "--method", "kernel", "--out", "vectors")
    cli("predict", "vectors", "v.json", "--out", "p.csv")
    service = Service(Path("vectors"))
    assert_as_written(predictions(service, *map(body, rows)))
    for vector in ([1] * 5, [1] * 7, 3, ["x"] * 6):
        assert_refused(service, body({"v": vector}), 422, "a list of 6 numbers")


@pytest.fixture
def mixed(tiny_backbone):
    """A run on a photo and a number, and its rows with each photo in base64."""
    random, rows = np.random.default_rng(0), []
    for row in range(30):
        picture(row % 3, random, 28).save(f"{row}.png")
        rows.append({"id": f"r{row}", "photo": f"{row}.png", "length": round(random.normal(), 3)})
    pd.DataFrame(rows).assign(label=np.arange(30) % 3).to_csv("data.csv", index=False)
    cli("fit", "data.csv", "--encoder", tiny_backbone, "--method", "kernel", "--out", "run")
    return [row | {"photo": encoded(Path(row["photo"]).read_bytes())} for row in rows]


def test_images_come_as_base64_data_urls_or_uploads_and_nothing_is_stored(mixed):
    cli("predict", "run", "data.csv", "--out", "p.csv")
    service = Service(Path("run"))
    shutil.rmtree("cache")
    files = snapshot(".")
    assert_as_written(predictions(service, *map(body, mixed)))
    urls = [row | {"photo": "data:image/png;base64," + row["photo"]} for row in mixed]
    assert_as_written(predictions(service, body(*urls)))
    parts = []
    for row in mixed:
        parts += [
            ("file", base64.b64decode(row["photo"]), row["id"]),
            ("length", str(row["length"])),
        ]
    assert_as_written(predictions(service, form(*parts)))
    assert snapshot(".") == files
    assert_refused(service, form(*parts[:3]), 422, "differ in length", "photo: 2")
    assert_refused(service, form(*parts, end=b""), 400, "closing boundary")


def test_an_image_cell_is_never_opened_and_a_bad_image_fails_alone(mixed):
    service, row = Service(Path("run")), mixed[0]
    path = Path("0.png").resolve()
    for cell in (
        "0.png",
        str(path),
        path.as_uri(),
        {"path": "0.png"},
        ["0.png"],
        encoded(b"0.png"),
        3,
    ):
        assert_refused(service, body(row | {"photo": cell}), 422, "'photo'", "no path and no URL")
    assert_refused(service, form(("photo", "0.png"), ("length", "1")), 422, "no path and no URL")
    huge = row | {"photo": encoded(png(Image.new("1", (6000, 6000))))}
    assert_refused(service, body(huge, huge), 413, "row 1", "64,000,000 pixels")
    truncated = row | {"photo": encoded(path.read_bytes()[:200])}
    good, bad, missing = service.answer(
        [body(row), body(row, truncated), body(row | {"photo": None})]
    )
    assert (good, bad.status) == (service.answer([body(row)])[0], 422)
    assert "position 1" in bad.content["error"] and "truncated" in bad.content["error"]
    assert "1 row has no 'photo'" in missing.content["notes"][0]


def test_a_network_on_pixels():
    folder = FIXTURES / "v2/pixels"
    cli("predict", folder / "run", folder / "photos", "--out", "p.csv")
    ids = [row["id"] for row in read_rows("p.csv")]
    uploads = [form(("image", (folder / "photos" / id_).read_bytes(), id_)) for id_ in ids]
    assert_as_written(predictions(Service(folder / "run"), *uploads))


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_text_does_not_depend_on_the_texts_beside_it(precision):
    random, words = np.random.default_rng(0), [a + b for a in "bdfg" for b in "aeiou"]
    texts = [" ".join(random.choice(words, 2 + n % 25)) for n in range(60)]
    pd.DataFrame({"id": range(60), "text": texts, "label": ["ba" in t for t in texts]}).to_csv(
        "data.csv", index=False
    )
    model = tiny_bert("bert", words, max_position_embeddings=12)
    cli(
        "fit",
        "data.csv",
        "--encoder",
        model,
        "--set",
        f"precision={precision}",
        *QUICK,
        "--out",
        "run",
    )
    cli("predict", "run", "data.csv", "--out", "p.csv")
    service, rows = Service(Path("run")), read_rows("data.csv")
    Path("cache/features-v1.sqlite").unlink()
    assert_as_written(predictions(service, *map(body, rows)))
    assert_as_written([predictions(service, body(row))[0] for row in rows])
    assert not Path("cache/features-v1.sqlite").exists()
    short, cut = service.answer([body({"text": "ba " * 600}), body({"text": "ba " * 700})])
    assert "notes" not in short.content and "limit of 640 tokens" in cut.content["notes"][0]
    assert_refused(service, body(*[{"text": "ba " * 200_000}] * 2), 413, "1,000,000 characters")


def test_a_run_of_every_column_type(hub):
    hub(ENGLISH_BACKBONE), hub(THUMBNAIL_BACKBONE)
    folder = FIXTURES / "v3"
    rows = read_rows(folder / "mixed.csv")[:6]
    rows = [row | {"image": encoded((folder / row["image"]).read_bytes())} for row in rows]
    pd.read_csv(folder / "mixed-predictions.csv")[:6].to_csv("p.csv", index=False)
    assert_as_written(predictions(Service(folder / "mixed", coverage=0.8), *map(body, rows)))
