"""Answers for new people, from several rows for each: python -m benchmarks.groups FOLDER

Each model learns from every second person and is judged on the others. It is set against one that
takes rows as independent, and one that gets a single row of each person.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import genlearn as gl
from benchmarks.harness import print_table

TARGETS = {
    "wages": ("wage", "union", "gender"),
    "careers": ("DP", "weight", "throws"),
    "purchases": ("dollar_value", "number_of_cds"),
}


def judged(training, new, target, **options):
    """The log-loss, for a number over 20 bins, and how often 90% intervals hold a number."""
    truth = new[target].to_numpy()
    if not pd.api.types.is_numeric_dtype(new[target]):
        model = gl.AutoClassifier(random_state=0, **options).fit(training, target)
        return log_loss(truth, model.predict_proba(new)), np.nan
    model = gl.AutoRegressor(random_state=0, **options).fit(training, target)
    cuts = np.unique(np.quantile(truth, np.arange(1, 20) / 20, method="lower"))
    ends = np.concatenate([[truth.min() - 1e6], cuts, [truth.max() + 1e6]])
    found = np.searchsorted(cuts, truth)
    mass = model.predict_cdf(new, ends[found + 1]) - model.predict_cdf(new, ends[found])
    low, high = model.predict_interval(new).T
    return -np.log(np.maximum(mass, 1e-9)).mean(), np.mean((low <= truth) & (truth <= high))


def lines(folder):
    for name, targets in TARGETS.items():
        table = pd.read_csv(folder / f"{name}.csv", keep_default_na=False, na_values=[""])
        table = table.assign(date=pd.to_datetime(table.date)) if "date" in table else table
        key = table.columns[0]
        training, new = (table[table[key] % 2 == half] for half in (0, 1))
        for target in targets:
            rows, others = training.dropna(subset=target), new.dropna(subset=target)
            single = rows.groupby(key).sample(random_state=0).drop(columns=key)
            results = (
                judged(rows, others, target),
                judged(rows.drop(columns=key), others, target, group=None),
                judged(single, others, target, group=None),
            )
            yield name, target, *(cell(*result) for result in results)


def cell(loss, cover):
    return f"{loss:.3f}" if np.isnan(cover) else f"{loss:.3f}, {cover:.1%}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    header = ["table", "target", "by group", "by row", "one row each"]
    print_table(header, lines(Path(sys.argv[1])))
