"""Tables and reference values that tests share."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genlearn.model.queries.quality import beside_truth, forecasts, truth_beside

HERE = Path(__file__).parent
# The public tables are not ours to ship, so they lie outside the repository.
DATA = Path(os.environ.get("GENLEARN_DATA", HERE.parents[1] / "shared" / "data"))


def reference(name):
    return json.loads((HERE / "reference" / f"{name}.json").read_text())


def case(name):
    return pd.read_csv(HERE / "cases" / f"{name}.csv")


def data_path(name):
    """The path of a public table such as "samples/lung.csv"; skips the test if it is absent."""
    path = DATA / name.removeprefix("data/")
    if not path.exists():
        pytest.skip(f"{name} is absent: set GENLEARN_DATA to the folder of public tables")
    return path


def public_table(name):
    return pd.read_csv(data_path(name), keep_default_na=False, na_values=[""])


def gaussian_classes(seed=0, n=300, d=4, k=3, holes=0.0):
    """Correlated normal rows with a mean and a covariance for each class."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % k)
    mixing = np.eye(d) + 0.5 * rng.normal(size=(k, d, d)) / np.sqrt(d)
    X = rng.normal(size=(k, d))[y] + np.einsum("nab,nb->na", mixing[y], rng.normal(size=(n, d)))
    X[rng.random(X.shape) < holes] = np.nan
    return X, y


def mixed_table(seed=0, n=300, holes=0.0):
    """A pandas frame of floats, counts, text and booleans, and labels that depend on them all."""
    X, y = gaussian_classes(seed, n)
    rng = np.random.default_rng(seed + 1)
    frame = pd.DataFrame(
        {
            "length": X[:, 0],
            "colour": np.array(["red", "green", "blue", "grey"])[y + rng.integers(2, size=n)],
            "width": np.round(np.exp(X[:, 1] / 2), 2),
            "visits": rng.poisson(2 + 2 * y),
            "insured": rng.random(n) < 0.2 + 0.3 * y,
        }
    )
    if holes:
        frame = frame.mask(rng.random(frame.shape) < holes)
    return frame, np.array(["ash", "birch", "cedar"])[y]


def assess(rows, y, weights=None):
    """The quality of a model on one batch of its `Rows`."""
    truth = truth_beside(rows.model, rows.table, y, weights)
    return beside_truth(rows.model, forecasts(rows), truth, rows.table, slice(None)).quality
