"""The automatic models on a long table and on a wide one, both simulated.

python -m benchmarks.sizes classifier|regressor [--rows N]
python -m benchmarks.sizes wide [--columns NARROW WIDE]
"""

import argparse
import warnings

import numpy as np

import genlearn as gl
from benchmarks.harness import duration, peak_bytes, print_machine, print_table, timed
from benchmarks.trees import COLUMNS, table

WIDE_ROWS, WARM_UP = 1000, 500


def long(job, rows):
    """The peak is that of the whole process, with the table and the libraries."""
    x, y = table(rows)
    kind, y = (gl.AutoRegressor, y) if job == "regressor" else (gl.AutoClassifier, y > 0)
    kind(random_state=0).fit(x[:WARM_UP], y[:WARM_UP])
    seconds = timed(kind(random_state=0).fit, x, y)[1]
    line = kind.__name__, duration(seconds), f"{peak_bytes() / 1e9:.1f} GB"
    print_table([f"{rows:,} x {COLUMNS}", "fit", "peak memory"], [line])


def wide_table(columns):
    """Columns that share five factors, with a tenth of the cells missing."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(WIDE_ROWS, 5)) @ rng.normal(size=(5, columns))
    x += rng.normal(size=x.shape)
    return np.where(rng.random(x.shape) < 0.1, np.nan, x)


def wide(widths):
    def synthesize(x):
        return gl.AutoDensity(random_state=0).fit(x).sample(len(x), rng=0)

    def line(name, work):
        work(wide_table(5))
        few, many = (timed(work, wide_table(columns))[1] for columns in widths)
        return name, duration(few), duration(many), f"{many / few:.0f}x"

    works = {"`gl.impute`": lambda x: gl.impute(x, rng=0), "`AutoDensity` and a draw": synthesize}
    header = [f"{WIDE_ROWS:,} rows", *(f"{columns} columns" for columns in widths), "ratio"]
    print_table(header, map(line, works, works.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["classifier", "regressor", "wide"])
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--columns", type=int, nargs=2, default=[20, 200])
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_machine("lightgbm")
    if options.job == "wide":
        wide(options.columns)
    else:
        long(options.job, options.rows)


if __name__ == "__main__":
    main()
