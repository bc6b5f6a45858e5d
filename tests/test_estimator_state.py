"""What a classifier keeps through saving, pickling and failure."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import blobs

from partiallabel import InputError, PartialLabelClassifier, load

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

X, TRUTH, _ = blobs(90, spread=1.5)


def quick(**more):
    return PartialLabelClassifier("mixture", random_state=0, **more)


def test_a_loaded_classifier_has_the_parameters_of_the_saved_one():
    model = quick(classes=[2, 0, 1], order=[1, 0, 2], balance=True, descriptions={1: "one"})
    model.fit(X, TRUTH).set_params(min_confidence=0.8).save("run")
    assert load("run").get_params() == model.get_params()
    assert load("run").predict(X).tolist() == model.predict(X).tolist()
    assert None in model.predict(X)
    quick().fit(X, TRUTH).save("plain")
    assert load("plain").get_params() == quick().get_params()


def test_a_pickle_holds_no_examples_and_can_still_be_saved():
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(pin=918_273_000.0 + np.arange(90))
    model = quick().fit(frame, TRUTH)
    model.save("run")
    for name, fitted in {"fitted": model, "loaded": load("run")}.items():
        stored = pickle.dumps(fitted)
        assert b"9182730" not in stored and not any(cell.tobytes() in stored for cell in X[:, 0])
        pickle.loads(stored).save(name)
        np.testing.assert_array_equal(load(name).predict_proba(frame), model.predict_proba(frame))


def test_features_that_were_made_in_pieces_do_not_stop_a_pickle(monkeypatch):
    monkeypatch.setattr("partiallabel.features.table.IN_MEMORY", 0)
    model = quick().fit(X, TRUTH)
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_pickled_network_is_on_the_cpu(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")
    encoder = torch.nn.Linear(6, 8)
    model = PartialLabelClassifier("cc", encoder=encoder, epochs=1, device=device).fit(X, TRUTH)
    copy = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    for fitted, expected in ((copy, "cpu"), (model, device)):
        assert fitted._model.members[0].predictor.network.classifier.weight.device.type == expected
    np.testing.assert_allclose(copy.predict_proba(X), model.predict_proba(X), atol=1e-4)


def test_a_fit_that_fails_changes_nothing():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    for model in (quick(), quick().fit(frame, TRUTH)):
        before = dict(vars(model))
        for other in (X[:, :2], frame[["a"]], ["some text"] * 90):
            with pytest.raises(InputError):
                model.fit(other, np.zeros(90))
            assert vars(model).keys() == before.keys()
            assert all(value is before[name] for name, value in vars(model).items())


@pytest.mark.parametrize(
    ("y", "weights", "says"),
    [
        ([None] * 90, None, "nothing to score"),
        (np.zeros((90, 3)), None, "nothing to score"),
        ([0, *[None] * 89], np.arange(90), "no weight"),
        (TRUTH, [1, 2], "each of 90"),
    ],
)
def test_a_score_without_rows_to_count_is_refused(y, weights, says):
    with pytest.raises(InputError, match=says):
        quick().fit(X, TRUTH).score(X, y, weights)
