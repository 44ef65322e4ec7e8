import warnings

import numpy as np
import pandas as pd
import pytest

from cl_lightning import Classifier, UserError
from cl_lightning.errors import DataWarning

PHRASES = {"card": "my card was lost in", "login": "I cannot sign in from", "refund": "refund my order of"}


def tickets(labels, start, count=60):
    y = np.resize(labels, count)
    created = pd.Timestamp(start) + pd.to_timedelta(np.random.default_rng(0).uniform(0, 5, count), unit="D")
    texts = [f"{PHRASES[label]} the shop number {row}" for row, label in enumerate(y)]
    return pd.DataFrame({"created": created, "text": texts}), y


def test_a_label_that_arrives_later_is_not_tied_to_its_date():
    with pytest.warns(DataWarning, match="dates in 'created' are left out"):
        model = Classifier("hashed").fit(*tickets(["card", "login"], "2026-01-05"))
    model.partial_fit(*tickets(["refund"], "2026-02-02")).refit()
    assert model.score(*tickets(list(PHRASES), "2026-03-02")) == 1


@pytest.mark.parametrize(("columns", "is_used"), [(None, False), ({"created": "date"}, True)])
def test_a_date_in_use_is_left_out_once_a_new_label_has_later_ones(columns, is_used):
    (X, y), (later, new) = tickets(["card", "login"], "2026-01-05"), tickets(["refund"], "2026-02-02", 10)
    X["created"] += pd.to_timedelta(7 * (y == "card"), unit="D")
    model = Classifier(columns=columns).fit(X[["created"]].assign(amount=y == "card"), y)
    assert "dates" in model._fitted.encoding.summary()
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        model.partial_fit(later[["created"]].assign(amount=True), new)
    assert any("'created' changes from dates to not used" in str(one.message) for one in given) != is_used
    assert ("dates" in model._fitted.encoding.summary()) == is_used


def test_the_commands_use_a_date_on_request(cli):
    X, y = tickets(["card", "login"], "2026-01-05")
    X.assign(label=y).to_csv("tickets.csv", index=False)
    assert "left out" in cli("learn", "tickets.csv", "plain", "--features", "hashed").err
    assert (
        "left out"
        not in cli("learn", "tickets.csv", "dated", "--features", "hashed", "--dates", "created").err
    )
    with pytest.raises(UserError, match="no column of dates named 'text'"):
        Classifier("hashed", columns={"text": "date"}).fit(X, y)
