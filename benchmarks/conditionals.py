"""`AutoDensity.conditional` against a model of that column alone: python -m benchmarks.conditionals

The arguments are tables. Each is fitted on 3,000 rows, and scored on up to 2,000 others.
"""

import sys
import time
import warnings

import numpy as np
import polars as pl

import genlearn as gl

LEVELS = np.arange(1, 20) / 20


def loss(model, rows, name):
    """The log-loss of a classifier, or the CRPS of a regressor."""
    rows = rows.drop_nulls(name)
    truth = rows[name].to_numpy()[:, None]
    if isinstance(model, gl.AutoClassifier):
        chances = (model.predict_proba(rows) * (model.classes_ == truth)).sum(axis=1)
        return -np.log(chances.clip(1e-6)).mean()
    above = truth - model.predict_quantiles(rows, LEVELS)
    return 2 * np.maximum(LEVELS * above, (LEVELS - 1) * above).mean()


def main(paths):
    for path in paths:
        table = pl.read_csv(path, infer_schema_length=None)[:5000]
        cut = min(3000, 3 * len(table) // 4)
        density = gl.AutoDensity(random_state=0).fit(table[:cut])
        for name in (table.columns[at] for at in (-1, 1, table.width // 2)):
            start = time.process_time()
            view = density.conditional(name)
            middle = time.process_time()
            alone = type(view)(random_state=0).fit(table[:cut].drop_nulls(name), name)
            times = middle - start, time.process_time() - middle
            ours, theirs = (loss(model, table[cut:], name) for model in (view, alone))
            print(
                f"{path.rpartition('/')[2]:15} {name:22.22} {ours:10.4f} {theirs:10.4f} "
                f"ratio {ours / theirs:.3f}, {times[0]:.1f} s against {times[1]:.1f} s"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
