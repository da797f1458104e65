"""Processor seconds of every feature, in Python and as a command, on a small and a large input.

python -m benchmarks.features [GROUP...] [--rows SMALL LARGE] [--no-commands] [--profile FOLDER]

A call in Python has its table in memory and its libraries loaded. A command starts Python, reads
a CSV file and writes its answer. Each figure is of one run.
"""

import argparse
import contextlib
import cProfile
import re
import shlex
import tempfile
import time
import warnings
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

import genlearn as gl
from benchmarks.harness import print_machine, print_table, time_command
from genlearn.io.writing import write_table

SMALL, WARM_UP = 1000, 500


def loans(n, seed=0):
    """Six numbers, four categories, a date and a class, with 5% of two columns missing."""
    rng = np.random.default_rng(seed)
    age, branch = rng.integers(18, 80, n), (60 * rng.random(n) ** 2).astype(int)
    job = np.minimum(rng.poisson(age / 25), 5)
    income = rng.lognormal(10 + 0.15 * job, 0.4)
    debt = income * rng.beta(2, 5, n) * (rng.random(n) < 0.7)
    score = 600 + age + 80 * np.tanh(1 - 5 * debt / income) + rng.normal(0, 40, n)
    late = rng.poisson(np.exp((600 - score) / 120))
    owner = rng.random(n) < age / 90
    risk = 0.5 * late + np.sin(branch) / 2 + 3 * debt / income * ~owner + rng.logistic(size=n)
    columns = {
        "age": age,
        "income": pl.Series(np.where(rng.random(n) < 0.05, np.nan, income.round())).fill_nan(None),
        "debt": debt.round(2),
        "score": pl.Series(np.where(rng.random(n) < 0.05, np.nan, score.round())).fill_nan(None),
        "late": late,
        "amount": (rng.gamma(6, income / 30) * (1 + owner)).round(2),
        "job": np.array(["student", "clerk", "driver", "nurse", "teacher", "manager"])[job],
        "branch": np.char.add("branch ", branch.astype(str)),
        "home": np.where(owner, "owned", "rented"),
        "purpose": rng.choice(["car", "house", "study", "other"], n, p=[0.4, 0.3, 0.1, 0.2]),
        "opened": np.datetime64(date(2020, 1, 1)) + rng.integers(1500, size=n),
        "outcome": np.where(risk > 2, "bad", "good"),
    }
    return pl.DataFrame(columns)


def visits(n):
    """Each patient has two to eight visits, and a weight that wanders."""
    rng = np.random.default_rng(0)
    patient = np.arange(n).repeat(rng.integers(2, 9, n))[:n]
    columns = {
        "patient": patient,
        "day": rng.integers(7, 60, n),
        "sex": rng.choice(["f", "m"], n)[patient],
        "weight": rng.normal(size=n) + rng.normal(75, 12, n) * (np.diff(patient, prepend=-1) > 0),
        "treated": rng.random(n) < rng.beta(1, 2, n)[patient],
    }
    totals = pl.col("day", "weight").cum_sum().over("patient").round(1)
    return pl.DataFrame(columns).with_columns(totals)


def shop(n):
    """Customers, and four times as many orders."""
    rng, people = np.random.default_rng(0), n // 5
    age = rng.integers(18, 80, people)
    buyer = np.sort(rng.choice(people, n - people, p=age / age.sum()))
    customers = {"id": np.arange(people), "age": age, "plan": rng.choice(["free", "paid"], people)}
    orders = {
        "customer_id": buyer,
        "items": 1 + rng.poisson(2, len(buyer)),
        "total": rng.gamma(4, age[buyer]).round(2),
    }
    return {"customers": pl.DataFrame(customers), "orders": pl.DataFrame(orders)}


def written(table, name="rows"):
    table.write_csv(f"{name}.csv")
    return table


def files(measure, n):
    rows = loans(n)
    for suffix in "csv", "parquet", "xlsx":
        path = f"rows.{suffix}"
        measure(f"write {suffix}", lambda path=path: write_table([rows], path))
        measure(f"read {suffix}", lambda path=path: gl.read_table(path))


def classical(measure, n):
    rows, train = written(loans(n)), "train rows.csv -t outcome -o model.json --model"
    measure("train naive Bayes", lambda: gl.NaiveBayes().fit(rows, "outcome"), f"{train} naive")
    model = gl.GaussianDiscriminant(shared=False)
    measure("train QDA", lambda: model.fit(rows, "outcome"), f"{train} qda")
    predict = "predict model.json rows.csv -o out.csv"
    measure("predict with QDA", lambda: model.predict_proba(rows), predict)
    measure("explain with QDA", lambda: model.explain(rows), f"{predict} --explain")


def classifier(measure, n):
    rows, model = written(loans(n)), gl.AutoClassifier(random_state=0)
    new = written(loans(n, seed=1), "new")
    train = "train rows.csv -t outcome -o model.json"
    measure("train `AutoClassifier`", lambda: model.fit(rows, "outcome"), train)
    measure("save it", lambda: gl.save(model, "saved.json"))
    measure("load it, or `show`", lambda: gl.load("saved.json"), "show model.json")
    measure("predict", lambda: model.predict_proba(new), "predict model.json new.csv -o out.csv")
    evaluate = "evaluate model.json new.csv"
    measure("evaluate", lambda: model.score(new, "outcome"), evaluate)
    measure(
        "report on it",
        lambda: gl.report(model, "page.html", new, "outcome"),
        f"{evaluate} --report page.html",
    )
    few, predict = written(new.head(100), "few"), "predict model.json few.csv -o out.csv"
    measure("explain 100 rows", lambda: model.explain(few), f"{predict} --explain")
    measure("reasons for 100 rows", lambda: model.reasons(few), f"{predict} --reasons 4")
    measure(
        "anomalies", lambda: model.anomaly_scores(new), "anomalies model.json new.csv -o out.csv"
    )


def regressor(measure, n):
    rows, model = written(loans(n)), gl.AutoRegressor(random_state=0)
    train = "train rows.csv -t amount -o model.json"
    measure("train `AutoRegressor`", lambda: model.fit(rows, "amount"), train)
    predict = "predict model.json rows.csv -o out.csv"
    measure("predict intervals", lambda: model.predict_interval(rows), predict)


def density(measure, n):
    rows, model = written(loans(n)), gl.AutoDensity(random_state=0)
    measure(
        "synthesize",
        lambda: model.fit(rows).sample(n, rng=0),
        "synthesize rows.csv -o new.csv --seed 0",
    )
    measure("save that `AutoDensity`", lambda: gl.save(model, "model.json"))
    sample = f"sample model.json --rows {n} --seed 0 -o out.csv"
    new = written(measure("sample", lambda: model.sample(n, rng=0), sample), "new")
    measure(
        "ask",
        lambda: model.probability({"outcome": "bad"}, given={"age": (60, None)}),
        "ask model.json --of outcome=bad --given age=60..",
    )
    audit = measure("audit", lambda: gl.audit(rows, new), "audit rows.csv new.csv")
    measure("report on the audit", lambda: gl.report(audit, "page.html"))


def private(measure, n):
    rows = written(loans(n))
    measure(
        "private synthesis",
        lambda: gl.PrivateDensity(epsilon=1.0).fit(rows).sample(n, rng=0),
        "synthesize rows.csv --epsilon 1 -o new.csv",
    )


def histories(measure, n):
    rows, model = written(visits(n)), gl.AutoDensity(group="patient", time="day", random_state=0)
    measure(
        "synthesize histories",
        lambda: model.fit(rows).sample(groups=rows["patient"].n_unique(), rng=0),
        "synthesize rows.csv --group patient --time day -o new.csv --seed 0",
    )


def related(measure, n):
    tables = {name: written(table, name) for name, table in shop(n).items()}
    measure(
        "synthesize related tables",
        lambda: gl.RelatedDensity(random_state=0).fit(tables).sample(rng=0),
        "synthesize customers.csv orders.csv -o new/ --seed 0",
    )


def repairs(measure, n):
    rows, batch = written(loans(n)), written(loans(n, seed=1), "batch")
    measure("impute", lambda: gl.impute(rows, rng=0), "impute rows.csv -o out.csv --seed 0")
    measure("clean", lambda: gl.clean(rows), "clean rows.csv -o out.csv")
    measure("drift", lambda: gl.drift(rows, batch), "drift rows.csv batch.csv")


def clusters(measure, n):
    rows = written(loans(n).drop("outcome", "opened"))
    model = gl.MixtureModel(random_state=0)
    measure("cluster", lambda: model.fit_predict(rows), "cluster rows.csv -o out.csv")


def fits(measure, n):
    rng = np.random.default_rng(0)
    load, watch = rng.normal(size=n), rng.uniform(0, 400, n)
    life = 100 * np.exp(-0.3 * load) * rng.weibull(1.7, n)
    columns = {"hours": np.minimum(life, watch), "failed": life <= watch, "load": load}
    rows, fit = written(pl.DataFrame(columns)), "fit rows.csv -c hours --observed failed"
    hours = gl.Censored.right(columns["hours"], columns["failed"])
    measure(
        "fit a censored Weibull regression",
        lambda: gl.fit(hours, "weibull", covariates=rows.select("load")).summary(),
        f"{fit} -f weibull --covariates load",
    )
    measure("rank families, censored", lambda: gl.rank(hours), fit)


def studies(measure, n):
    measure(
        "study, with a repeat for a row",
        lambda: gl.study(gl.Gamma(shape=2, rate=0.5), repeats=n, rng=0),
        f"study gamma shape=2 rate=0.5 --repeats {n}",
    )


# Each group's large size: 30,000 rows where 100,000 would take it over a minute.
GROUPS = {
    files: 100_000,
    classical: 100_000,
    classifier: 30_000,
    regressor: 30_000,
    density: 30_000,
    private: 100_000,
    histories: 30_000,
    related: 30_000,
    repairs: 30_000,
    clusters: 100_000,
    fits: 100_000,
    studies: 100_000,
}


@dataclass
class Stopwatch:
    """Runs a feature both ways, and keeps its seconds by name."""

    commands: bool = False
    profiles: Path | None = None
    seconds: dict = field(default_factory=dict)

    def __call__(self, name, call, command=None):
        with cProfile.Profile() if self.profiles else contextlib.nullcontext() as profile:
            start = time.process_time()
            result = call()
            cells = [f"{time.process_time() - start:.2f}", ""]
        if self.profiles:
            profile.dump_stats(self.profiles / f"{re.sub(r'[^A-Za-z]+', '_', name)}.prof")
        if command and self.commands:
            cells[1] = f"{time_command(*shlex.split(command)):.1f}"
        self.seconds.setdefault(name, []).extend(cells)
        return result


def group_rows(group, sizes, stopwatch):
    for measure, n in [(Stopwatch(), WARM_UP), *((stopwatch, n) for n in sizes)]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            group(measure, n)
    return [[name, *cells, f"{sizes[-1]:,}"] for name, cells in stopwatch.seconds.items()]


def main():
    groups = {group.__name__: group for group in GROUPS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), help=", ".join(groups))
    parser.add_argument("--rows", type=int, nargs=2, help="the small and the large size")
    parser.add_argument("--no-commands", action="store_true")
    parser.add_argument("--profile", type=Path, help="a folder for the large calls' profiles")
    options = parser.parse_args()
    profiles = options.profile and options.profile.resolve()

    def rows():
        for group in map(groups.__getitem__, options.groups):
            sizes = options.rows or (SMALL, GROUPS[group])
            yield from group_rows(group, sizes, Stopwatch(not options.no_commands, profiles))

    warnings.simplefilter("ignore")
    print_machine("lightgbm", "polars")
    header = ["feature", "small, Python", "command", "large, Python", "command", "large rows"]
    print_table(header, rows())


if __name__ == "__main__":
    main()
