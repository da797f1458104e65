"""Costs by row, budgets, explanations, and what asking the right questions saves.

python -m benchmarks.decisions FOLDER [costs] [error] [ask]
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, race
from genlearn.model.queries import explanations

# Missing a diabetic costs three times a needless treatment.
PIMA_LOSS = {"neg": {"neg": 0, "pos": 1}, "pos": {"neg": 3, "pos": 0}}


def costs(_):
    rng, n = np.random.default_rng(0), 1_000_000
    bad = rng.random(n) < 0.3
    table = pd.DataFrame(rng.normal(size=(n, 10)) + 0.4 * bad[:, None]).add_prefix("x")
    model = gl.NaiveBayes().fit(table, np.where(bad, "bad", "good"))
    table["amount"] = rng.integers(100, 5000, n)
    fixed = {"bad": {"lend": 1000, "deny": 0}, "good": {"lend": 0, "deny": 80}}
    by_row = {"bad": {"lend": "amount", "deny": 0}, "good": {"lend": 0, "deny": "0.08 * amount"}}
    calls = {
        "a fixed loss": lambda: model.decide(table, fixed),
        "costs by row": lambda: model.decide(table, by_row),
        "costs by row and a budget": lambda: model.decide(table, by_row, budget={"deny": 0.2}),
    }
    times = race(*calls.values())
    rows = zip(calls, map(duration, times), (f"{own / times[0]:.2f}" for own in times), strict=True)
    print_table(["a million decisions with", "time", "against a fixed loss"], rows)


def _errors(name, X, y):
    model, rows = gl.AutoClassifier(random_state=0).fit(X, y), X[:: len(X) // 6]

    # Every subset of many columns is out of reach, but 600 orders come close.
    with mock.patch.multiple(explanations, MOST_EXACT=13, _LEAST_PAIRS=300):
        exact = model.explain(rows, rng=99)[:, :-1]
    squares = [(model.explain(rows, rng=seed)[:, :-1] - exact) ** 2 for seed in range(10)]
    d, ratio = X.shape[1], np.sqrt(np.mean(squares) / np.mean(exact**2))
    return [name, d, "every subset" if d <= 13 else "600 orders", f"{ratio:.0%}"]


def error(data):
    names = "wine", "breast_cancer", "sonar"
    tables = {name: pd.read_csv(data / f"{name}.csv") for name in names}
    rows = (
        _errors(name, own.iloc[:, :-1].to_numpy(float), own.iloc[:, -1])
        for name, own in tables.items()
    )
    print_table(["table", "columns", "against", "relative error"], rows)


def interview(estimator, table, repeats=20):
    """The held-out cost a row when all cells are hidden and two are asked for in turn.

    A cell that the table lacks stays empty when asked for, and that question is spent.
    """
    X, y = table.drop(columns="class").to_numpy(float), table["class"].to_numpy()
    rng, totals = np.random.default_rng(0), {}
    for training, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        model = clone(estimator).set_params(loss=PIMA_LOSS).fit(X[training], y[training])
        cells, asked = X[test], np.zeros(X[test].shape, bool)
        for _ in range(2):
            values = model.value_of_information(np.where(asked, cells, np.nan))
            asked[np.arange(len(test)), np.where(asked, -1, values).argmax(axis=1)] = True
        plans = {
            "none": [np.zeros_like(asked)],
            "at random": [rng.permuted(asked, axis=1) for _ in range(repeats)],
            "most valuable": [asked],
            "all": [np.ones_like(asked)],
        }
        for name, masks in plans.items():
            for known in masks:
                pairs = zip(y[test], model.decide(np.where(known, cells, np.nan)), strict=True)
                cost = sum(PIMA_LOSS[true][action] for true, action in pairs)
                totals[name] = totals.get(name, 0) + cost / len(masks) / len(X)
    return totals


def ask(data):
    table = pd.read_csv(data / "pima.csv")
    models = gl.NaiveBayes(), gl.GaussianDiscriminant(), gl.AutoClassifier(random_state=0)
    rows = (
        [type(own).__name__, *(f"{cost:.3f}" for cost in interview(own, table).values())]
        for own in models
    )
    print_table(
        ["cost a row on pima", "no cell", "two at random", "the two most valuable", "all"], rows
    )


def main():
    parts = {"costs": costs, "error": error, "ask": ask}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the small tables")
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    print_machine()
    for name in options.parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
