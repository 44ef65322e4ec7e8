"""Small data for the tests of `Classifier` and its commands."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from cl_lightning.estimator.example import write_tickets


@cache
def week():
    with tempfile.TemporaryDirectory() as folder:
        write_tickets(folder)
        return {path.stem: pd.read_csv(path) for path in Path(folder).glob("*.csv")}


def mixed_table(rows, deciding, seed=0):
    """A table with a column of each kind, of which one decides the label."""
    draw = np.random.default_rng(seed)
    sides = {name: draw.integers(2, size=rows) for name in ("note", "plan", "amount", "opened")}
    topics = np.array(["my parcel has not arrived", "I forgot the password again"])[sides["note"]]
    days = 200 * sides["opened"] + draw.integers(60, size=rows)
    table = {
        "note": [f"{topic}, case {draw.integers(1000)}" for topic in topics],
        "plan": np.array(["basic", "premium"])[sides["plan"]],
        "amount": np.where(
            draw.random(rows) < 0.03, np.nan, 100 * sides["amount"] + draw.normal(50, 9, rows)
        ),
        "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D"),
    }
    return pd.DataFrame(table), np.array(["no", "yes"])[sides[deciding]]
