"""Answers for new people, from several rows for each: python -m benchmarks.groups

Each model learns from every second person and is judged on the others. It is set against one that
takes rows as independent, and one that gets a single row of each person.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import genlearn as gl
from tests.support import public_table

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


def main():
    warnings.simplefilter("ignore", UserWarning)
    print(f"{'log-loss, cover':26}{'by group':>14}{'by row':>14}{'one row each':>14}")
    for name, targets in TARGETS.items():
        table = public_table(f"histories/{name}.csv")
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
            figures = "".join(f"{loss:8.3f}{cover:6.3f}" for loss, cover in results)
            print(f"{name:12}{target:14}{figures}", flush=True)


if __name__ == "__main__":
    main()
