import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import QUICK, cli, inspect, put, read_rows, record, refused, table


def test_a_newer_format_is_refused_by_name(run):
    put("run/run.json", json.dumps(record(run) | {"format_version": 99}))
    refused("predict", run, "data.csv", "--out", "p.csv", says=["version 99", "Upgrade"])


@pytest.mark.parametrize("name", ["run.json", "model.safetensors"])
def test_a_damaged_file_is_named(run, name):
    (run / name).write_bytes((run / name).read_bytes()[:-9])
    refused("predict", run, "data.csv", "--out", "p.csv", says=[name, "damaged"])


def test_onnx_matches_predict_from_its_description_alone():
    table()
    frame = pd.read_csv("data.csv").assign(site=["North", "south"] * 45)
    frame.loc[2, "b"] = np.nan
    frame.to_csv("data.csv", index=False)
    cli("fit", "data.csv", "--out", "run", *QUICK[2:], "--method", "auto")
    cli("predict", "run", "data.csv", "--out", "p.csv")
    cli("export", "run", "--to", "onnx", "--with-values", "--out", "model.onnx")
    description, columns = json.loads(Path("model.json").read_text()), []
    for entry in description["preprocessing"]["columns"]:
        values = frame[entry["column"]]
        if "level" in entry:
            values = values.str.lower() == entry["level"]
        columns.append(values.isna() if "if missing" in entry["holds"] else values)
    inputs = np.column_stack(columns).astype(description["input"]["type"])
    chances = onnxruntime.InferenceSession("model.onnx").run(None, {"input": inputs})[0]
    expected = pd.read_csv("p.csv")
    assert (
        np.array(description["classes"])[chances.argmax(axis=1)].tolist() == expected.label.tolist()
    )
    np.testing.assert_allclose(chances.max(axis=1), expected.confidence, atol=1e-4)


def test_label_studio_tasks_come_in_review_order(run):
    cli("export", run, "--to", "label-studio", "--out", "tasks.json")
    tasks = json.loads(Path("tasks.json").read_text())
    scores = [task["predictions"][0]["score"] for task in tasks]
    assert scores == sorted(scores)
    choices = {t["data"]["id"]: t["predictions"][0]["result"][0]["value"]["choices"] for t in tasks}
    assert choices == {row["id"]: [row["label"]] for row in read_rows(run / "labels.csv")}
    # Once annotated, the tasks are labels for the same data.
    done = [task | {"id": n, "annotations": task["predictions"]} for n, task in enumerate(tasks)]
    found = json.loads(
        cli("inspect", "data.csv", "--labels", put("done.json", json.dumps(done)), "--json").out
    )
    assert found["candidates"] == choices
    # JSON-MIN and CSV flatten the fields, and put the task's number in `id`.
    flat = [
        t["data"] | {"id": n, "annotator": 1, "annotation_id": n, "label": choices[t["data"]["id"]]}
        for n, t in enumerate(tasks)
    ]
    labels = put("flat.json", json.dumps(flat))
    assert inspect("data.csv", "--labels", labels)["candidates"] == choices
