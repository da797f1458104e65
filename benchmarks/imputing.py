"""The coverage of pooled intervals, and the calibration and ranking of anomaly scores.

python -m benchmarks.imputing coverage DATA [STUDY...] [--methods genlearn mice]
python -m benchmarks.imputing anomalies DATA [TABLE...]

DATA is the folder of public tables, with larger/ and regression/ in it. `--methods genlearn mice`
also runs R's mice (Debian's r-cran-mice) on the same samples.
"""

import argparse
import dataclasses
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.metrics import roc_auc_score

import genlearn as gl
from benchmarks.harness import print_machine, print_table

ROWS, DRAWS = 300, 10


@dataclasses.dataclass
class Study:
    """A regression of the first of `terms` on the rest, with cells missing in `incomplete`.

    The imputer sees only those terms, with logarithms taken.
    """

    path: str
    terms: tuple[str, ...]
    logged: tuple[str, ...]
    incomplete: tuple[str, ...]

    def analysed(self, table):
        return table[list(self.terms)].assign(**{c: np.log(table[c]) for c in self.logged})


STUDIES = {
    "credit": Study(
        "larger/credit.csv",
        ("Amount", "Price", "Income", "Time", "Records", "Status"),
        ("Amount", "Price", "Income"),
        ("Price", "Income", "Records"),
    ),
    "insurance": Study(
        "regression/insurance.csv",
        ("charges", "age", "bmi", "children", "smoker"),
        ("charges",),
        ("age", "bmi", "smoker"),
    ),
    "california": Study(
        "regression/california.csv",
        ("median_house_value", "median_income", "housing_median_age", "total_rooms", "population"),
        ("median_house_value", "median_income", "total_rooms", "population"),
        ("median_income", "total_rooms"),
    ),
    "concrete": Study(
        "regression/concrete.csv",
        ("compressive_strength", "cement", "blast_furnace_slag", "water", "age"),
        ("age",),
        ("cement", "blast_furnace_slag", "water"),
    ),
}


def read(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)


def least_squares(table):
    """The coefficients and their variances. Text must have two levels."""
    y, *columns = (c if c.dtype.kind in "if" else c == c.max() for _, c in table.items())
    x = np.column_stack([np.ones(len(y)), *columns]).astype(float)
    estimates, squares = np.linalg.lstsq(x, y.to_numpy(float))[:2]
    return estimates, np.diag(np.linalg.inv(x.T @ x)) * squares / (len(x) - len(x.T))


def with_missing(table, study, rng):
    """A third of each incomplete column is emptied, more often where the outcome is high."""
    rank = table[study.terms[0]].rank(pct=True).to_numpy() - 0.5 / len(table)
    chance = special.expit(stats.norm.ppf(rank) - 0.83)
    return table.assign(
        **{c: table[c].mask(rng.random(len(table)) < chance) for c in study.incomplete}
    )


def by_genlearn(samples):
    for seed, sample in enumerate(samples):
        yield gl.impute(sample, draws=DRAWS, rng=seed, n_threads=1)


def by_mice(samples):
    with tempfile.TemporaryDirectory() as folder:
        given, drawn = Path(folder, "given.csv"), Path(folder, "drawn.csv")
        pd.concat(samples, keys=range(len(samples))).droplevel(1).to_csv(given)
        script = Path(__file__).with_name("mice.R")
        subprocess.run(["Rscript", script, given, drawn, str(DRAWS)], check=True)
        rows = read(drawn)[samples[0].columns]
    tables = [rows[start : start + ROWS] for start in range(0, len(rows), ROWS)]
    return [tables[start : start + DRAWS] for start in range(0, len(tables), DRAWS)]


METHODS = {"genlearn": by_genlearn, "mice": by_mice}


def covered(study, options):
    """For each method, how often each coefficient is covered, and the intervals' mean width."""
    population = read(options.data / study.path).dropna()
    population = population[(population[list(study.logged)] > 0).all(axis=1)]
    truth, df = least_squares(study.analysed(population))[0], ROWS - len(study.terms)
    rng = np.random.default_rng(options.seed)
    whole = [
        study.analysed(population.sample(ROWS, random_state=rng)) for _ in range(options.samples)
    ]
    rng = np.random.default_rng([options.seed, 1])
    incomplete = [with_missing(table, study, rng) for table in whole]

    def intervals(tables):
        fits = np.array([least_squares(table) for table in tables])
        return gl.pool(fits[:, 0], fits[:, 1], df=df).select("low", "high").to_numpy().T

    runs = {"no cell missing": ([table] * 2 for table in whole)}
    for name, completed in (
        runs | {key: METHODS[key](incomplete) for key in options.methods}
    ).items():
        low, high = np.array([intervals(tables) for tables in completed]).transpose(1, 0, 2)
        yield name, ((low <= truth) & (truth <= high)).mean(axis=0), (high - low).mean(axis=0)


def coverage(options):
    """95% intervals of a linear regression, pooled over 10 draws of 300 rows with gaps."""

    def lines():
        for name in options.names or STUDIES:
            found = list(covered(STUDIES[name], options))
            for method, shares, widths in found:
                span = f"{100 * shares.min():.1f} to {shares.max():.1%}"
                yield name, method, span, f"{np.mean(widths / found[0][2]):.2f}"

    print_table(
        ["study", "method", "the coefficients' coverage", "width, to that with no cell missing"],
        lines(),
    )


def read_typed(path):
    """Text as categories, since codes such as 250 beside V58 would be refused as spoilt numbers."""
    table = read(path)
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def with_holes(table):
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.3)


def anomalies(options):
    """Fit on three quarters of the rows. For the AUC, the rarest class is held out too."""
    warnings.filterwarnings("ignore", "Unseen categories")

    def lines():
        for path in sorted((options.data / "larger").glob("*.csv")):
            if options.names and path.stem not in options.names:
                continue
            table = read_typed(path)
            X, y, cut = table.iloc[:, :-1], table.iloc[:, -1], len(table) * 3 // 4
            odd, tests = (y == y.value_counts().idxmin()).to_numpy(), (X[cut:], with_holes(X[cut:]))
            model = gl.AutoClassifier(trees=False, random_state=0).fit(X[:cut], y[:cut])
            flagged = [100 * np.mean(model.anomaly_scores(rows) > 0.99) for rows in tests]
            model = gl.AutoDensity(trees=False, random_state=0).fit(X[:cut][~odd[:cut]])
            areas = [roc_auc_score(odd[cut:], model.anomaly_scores(rows)) for rows in tests]
            yield path.stem, *(f"{own:.2f}" for own in flagged), *(f"{own:.3f}" for own in areas)

    print_table(["table", "flagged, %", "with 30% holes", "AUC", "with 30% holes"], lines())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    for run in (coverage, anomalies):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.set_defaults(run=run)
        command.add_argument("data", type=Path)
        command.add_argument("names", nargs="*")
        if run is coverage:
            command.add_argument("--samples", type=int, default=200)
            command.add_argument("--methods", nargs="+", choices=METHODS, default=["genlearn"])
            command.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_machine("scikit-learn")
    options.run(options)


if __name__ == "__main__":
    main()
