"""The coverage of pooled intervals, and the calibration, ranking and speed of anomaly scores.

python -m benchmarks.imputing coverage DATA [STUDY...] [--methods genlearn mice]
python -m benchmarks.imputing anomalies DATA [TABLE...]
python -m benchmarks.imputing speed DATA

DATA is the folder of public tables, with larger/ and regression/ in it. `--methods genlearn mice`
also runs R's mice (Debian's r-cran-mice) on the same samples.
"""

import argparse
import dataclasses
import pickle
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.metrics import roc_auc_score

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, race

ROWS, DRAWS = 300, 10


@dataclasses.dataclass
class Study:
    """A regression of the first of `terms` on the rest, with gaps in the columns `holed`.

    Unless `raw`, the imputer sees only those columns, with logarithms taken. Else it sees the
    whole table as it is, and does not know what will be done with it.
    """

    path: str
    terms: tuple[str, ...]
    logged: tuple[str, ...]
    holed: tuple[str, ...]
    raw: bool = False

    def analysed(self, table):
        return table[list(self.terms)].assign(**{c: np.log(table[c]) for c in self.logged})


CREDIT = Study(
    "larger/credit.csv",
    ("Amount", "Price", "Income", "Time", "Records", "Status"),
    ("Amount", "Price", "Income"),
    ("Price", "Income", "Records"),
)
STUDIES = {
    "credit": CREDIT,
    "credit_raw": dataclasses.replace(CREDIT, raw=True),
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


def with_slacks(table, study, rng):
    """A third of each holed column is emptied, more often where the outcome is high."""
    rank = table[study.terms[0]].rank(pct=True).to_numpy() - 0.5 / len(table)
    chance = special.expit(stats.norm.ppf(rank) - 0.83)
    return table.assign(**{c: table[c].mask(rng.random(len(table)) < chance) for c in study.holed})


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
    before, after = (pd.DataFrame, study.analysed) if study.raw else (study.analysed, pd.DataFrame)
    rng = np.random.default_rng(options.seed)
    whole = [before(population.sample(ROWS, random_state=rng)) for _ in range(options.samples)]
    rng = np.random.default_rng([options.seed, 1])
    holed = [with_slacks(table, study, rng) for table in whole]

    def intervals(tables):
        fits = np.array([least_squares(after(table)) for table in tables])
        return gl.pool(fits[:, 0], fits[:, 1], df=df).select("low", "high").to_numpy().T

    runs = {"no gaps": ([table] * 2 for table in whole)}
    for name, completed in (runs | {own: METHODS[own](holed) for own in options.methods}).items():
        low, high = np.array([intervals(tables) for tables in completed]).transpose(1, 0, 2)
        yield name, ((low <= truth) & (truth <= high)).mean(axis=0), (high - low).mean(axis=0)


def coverage(options):
    """95% intervals of a linear regression, pooled over 10 draws of 300 rows with gaps."""

    def lines():
        for name in options.names or STUDIES:
            found = list(covered(STUDIES[name], options))
            for method, shares, widths in found:
                listed = " ".join(f"{100 * share:.1f}" for share in shares)
                yield name, method, listed, f"{np.mean(widths / found[0][2]):.2f}"

    print_table(["study", "method", "covered, %, intercept first", "relative width"], lines())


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


def speed(options):
    """`anomaly_scores` against `predict_proba`, on 1,000 rows of 48 columns with 30% holes."""
    warnings.filterwarnings("ignore", "Unseen categories")
    table = read_typed(options.data / "larger" / "readmission.csv")
    X, y, rows = table.iloc[:5000, :-1], table.iloc[:5000, -1], with_holes(table.iloc[-1000:, :-1])
    model = gl.AutoClassifier(random_state=0).fit(X, y)
    # A copy has none of what the first call works out.
    fresh = [pickle.loads(pickle.dumps(model)) for _ in range(6)]
    first, later, base = race(
        lambda: fresh.pop().anomaly_scores(rows),
        lambda: model.anomaly_scores(rows),
        lambda: model.predict_proba(rows),
    )
    lines = (("first", first), ("later", later))
    print_table(
        ["call", "anomaly_scores", "predict_proba", "ratio"],
        ((name, duration(own), duration(base), f"{own / base:.1f}") for name, own in lines),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    for run in (coverage, anomalies, speed):
        own = commands.add_parser(run.__name__, help=run.__doc__)
        own.set_defaults(run=run)
        own.add_argument("data", type=Path)
        if run is not speed:
            own.add_argument("names", nargs="*")
        if run is coverage:
            own.add_argument("--samples", type=int, default=200)
            own.add_argument("--methods", nargs="+", choices=METHODS, default=["genlearn"])
            own.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_machine("scikit-learn")
    options.run(options)


if __name__ == "__main__":
    main()
