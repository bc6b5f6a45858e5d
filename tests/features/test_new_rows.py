"""New rows are read as the training rows were, or are refused with the column's name."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refused

from partiallabel import InputError, PartialLabelClassifier, load

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(2, size=200)
KILOS = RANDOM.normal(12 + 8 * Y, 1.2).round(1)
DAYS = pd.Timestamp("2025-01-01") + pd.to_timedelta(RANDOM.integers(365, size=200), unit="D")


def column(cells):
    return pd.DataFrame({"x": cells})


def fitted(cells, y=Y):
    model = PartialLabelClassifier("kernel", settings={"folds": 1}, random_state=0)
    return model.fit(column(cells), y)


def written(pattern, values):
    return [pattern.format(value) for value in values]


@pytest.mark.parametrize(
    ("at_fit", "later"),
    [
        (np.where(Y, "yes", "no"), Y),
        (np.where(Y, "True", "False"), Y == 1),
        (np.where(Y, "Y", "N"), np.where(Y, "yes", "no")),
        (Y == 1, np.where(Y, "TRUE", "FALSE")),
        (Y, np.where(Y, "yes", "no")),
        (np.where(Y, "01067", "99084"), np.where(Y, 1067, 99084)),
        (written("{} kg", KILOS), written("{:.6f} lb", KILOS / 0.45359237)),
        (written("{} kg", KILOS), [f"{k * 1000:.0f} g" if k < 15 else f"{k} KG" for k in KILOS]),
        (written("{} kg", KILOS), KILOS),
        (DAYS, DAYS.strftime("%d/%m/%Y")),
        (DAYS.strftime("%d.%m.%Y"), DAYS.strftime("%m.%d.%Y")),
        (pd.to_timedelta(KILOS * 2, unit="h"), written("{:.0f}m 0s", KILOS * 120)),
    ],
)
def test_another_notation_that_the_cells_settle_gives_the_same_predictions(at_fit, later):
    fitted(at_fit).save("run")
    model = load("run")
    expected = model.predict_proba(column(at_fit))
    np.testing.assert_allclose(model.predict_proba(column(later)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("at_fit", "later", "says"),
    [
        (np.where(Y, "male", "female"), np.where(Y, "M", "F"), "does not know"),
        (np.where(Y, "yes", "no"), Y + 1, "does not know"),
        (np.where(Y, "open", "closed"), np.where(Y, "open", "shut"), "'shut'.*'closed'"),
        (written("s{}", np.arange(200) % 30), written("t{}", np.arange(200) % 30), "does not know"),
        (KILOS, KILOS * 2.2046, "2.2 times"),
        (KILOS, KILOS / 100, "0.01 times"),
        (KILOS + 20, (KILOS + 20) * 1.8 + 32, "times"),
        (KILOS / 100, ["12%"], "times"),
        (written("${}", KILOS), ["€12"], "fitted on '\\$'"),
        (KILOS, ["yes"], "has yes or no"),
        (DAYS, ["03/04/2025"], "day or the month"),
        (DAYS, ["25/03/2025", "03/25/2025"], "two orders"),
        (DAYS, [45_700, 45_701], "needs a date"),
        (DAYS, ["12:30"], "needs dates"),
        (pd.to_timedelta(KILOS, unit="D"), KILOS, "needs a duration"),
    ],
)
def test_another_notation_that_they_do_not_settle_is_refused(at_fit, later, says):
    with pytest.raises(InputError, match=says) as error:
        fitted(at_fit).predict(column(later))
    assert "'x'" in str(error.value)


@pytest.mark.parametrize(
    ("at_fit", "later"),
    [
        (np.where(Y, "red", "blue"), ["green"]),
        (np.where(Y, "red", "blue"), ["green"] * 10),
        (np.where(Y, "red", "blue"), ["red"] * 200),
        (np.where(Y, "red", "blue"), ["red", "blue", "green"] * 70),
        (np.where(Y, "red", "blue"), [None] * 200),
        (KILOS, [60.0]),
        (KILOS, KILOS[Y == 1]),
        (KILOS, KILOS * 1.2),
        (KILOS, KILOS + 50),
        (2020 + Y, [2026] * 50),
        (np.sort(KILOS).cumsum(), np.sort(KILOS).cumsum() * 5),
        (DAYS.strftime("%d/%m/%Y"), ["03/04/2025"]),
        (DAYS, ["unknown"]),
    ],
)
def test_ordinary_new_rows_are_predicted(at_fit, later):
    assert len(fitted(at_fit).predict(column(later))) == len(later)


def test_the_command_refuses_too_and_its_remedies_work():
    table = pd.DataFrame({"sex": np.where(Y, "male", "female"), "weight": KILOS})
    table.assign(label=Y).to_csv("data.csv", index=False)
    fit = ("fit", "data.csv", "--method", "kernel", "--set", "folds=1", "--out")
    cli(*fit, "run")
    table.assign(sex=Y).to_csv("new.csv", index=False)
    refused("predict", "run", "new.csv", "--out", "p.csv", says=["'sex'", "--ignore"])
    cli(*fit, "without", "--ignore", "sex")
    table.assign(sex="").to_csv("emptied.csv", index=False)
    for run, data in (("without", "new.csv"), ("run", "emptied.csv")):
        cli("predict", run, data, "--out", "p.csv")
        assert (pd.read_csv("p.csv").label == Y).mean() > 0.9


def test_unfamiliarity_measures_rows_that_predict_refuses():
    assert fitted(KILOS).unfamiliarity(column(KILOS * 100)).min() > 0.95


def test_later_years_have_the_seasons_of_the_training_year():
    summer = DAYS.month.isin([6, 7, 8, 12])
    later = DAYS + pd.DateOffset(years=4)
    assert fitted(DAYS, summer).score(column(later), summer) > 0.95


def test_a_change_between_years_lasts():
    days = pd.date_range("2024-01-01", "2025-09-30")
    model = fitted(days, days >= "2025-03-01")
    assert model.predict(column(pd.date_range("2026-04-01", "2026-09-30"))).mean() > 0.95
