import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import cli, table

from partiallabel.learners.kernel import Smoother


@pytest.mark.parametrize("row_weights", [np.ones(12), np.linspace(0.1, 3, 12)])
@pytest.mark.parametrize("landmarks", [12, 5])
def test_left_out_predictions_equal_fits_without_the_row(landmarks, row_weights):
    inputs, targets = np.random.default_rng(0).normal(size=(2, 12, 3))
    kernel = np.exp(-((inputs[:, None] - inputs[:landmarks]) ** 2).sum(axis=2) / 3)
    whole = kernel @ np.linalg.inv(kernel[:landmarks]) @ kernel.T  # Nyström's approximation.
    smoother, ridge = Smoother(kernel, kernel[:landmarks], row_weights), np.diag(0.3 / row_weights)
    for row in range(12):
        rest = [other for other in range(12) if other != row]
        weights = np.linalg.solve((whole + ridge)[rest][:, rest], targets[rest])
        expected = whole[row, rest] @ weights
        np.testing.assert_allclose(
            smoother.left_out(targets, [9, 0.3])[1, :, row], expected, atol=1e-6
        )
    fitted = whole @ np.linalg.solve(whole + ridge, targets)
    np.testing.assert_allclose(kernel @ smoother.coefficients(targets, 0.3), fitted, atol=1e-6)


def test_more_landmarks_than_rows_and_repeated_ones_give_nystroms_kernel():
    random = np.random.default_rng(0)
    inputs, targets, landmarks = (random.normal(size=(rows, 3)) for rows in (8, 8, 12))

    def kernel(rows, others):
        return np.exp(-((rows[:, None] - others) ** 2).sum(axis=2) / 3)

    across, twice = kernel(inputs, landmarks), np.tile(landmarks, (2, 1))
    whole = across @ np.linalg.inv(kernel(landmarks, landmarks)) @ across.T
    smoother = Smoother(kernel(inputs, twice), kernel(twice, twice), np.ones(8))
    coefficients = smoother.coefficients(targets, 0.3)
    fitted = whole @ np.linalg.solve(whole + 0.3 * np.eye(8), targets)
    np.testing.assert_allclose(kernel(inputs, twice) @ coefficients, fitted, atol=1e-6)


def test_it_fits_predicts_and_exports():
    table()
    cli("fit", "data.csv", "--method", "kernel", "--out", "run")
    assert json.loads(cli("evaluate", "run", "data.csv", "--json").out)["accuracy"] > 0.9
    cli("predict", "run", "data.csv", "--out", "p.csv")
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    inputs = pd.read_csv("data.csv")[list("abcdef")].to_numpy("f")
    chances = onnxruntime.InferenceSession("model.onnx").run(None, {"input": inputs})[0]
    np.testing.assert_allclose(chances.max(axis=1), pd.read_csv("p.csv").confidence, atol=1e-4)
