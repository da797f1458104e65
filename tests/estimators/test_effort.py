"""Every row counts, up to a memory budget; and `effort` trades time for accuracy."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import genlearn as gl
from genlearn.conditional import boosting, fitting
from genlearn.core.limits import BUDGETS
from genlearn.model.automatic import selection
from genlearn.model.automatic.pools import Pools
from genlearn.model.histories.histories import Histories
from genlearn.model.model import Deferred
from genlearn.model.queries.description import describe
from genlearn.model.related.tables import RelatedTables
from tests.model.histories.tables import readings
from tests.model.related.shop import shop


def board(n):
    """A number and a class that depend on the square of a fine board on which a point lies."""
    rng = np.random.default_rng(0)
    squares, points = rng.choice([0.1, 0.9], (12, 12)), rng.uniform(0, 12, (n, 2))
    chances = squares[tuple(points.astype(int).T)]
    table = pd.DataFrame(points, columns=["x", "y"])
    return table, chances, rng.random(n) < chances, chances + 0.1 * rng.normal(size=n)


def test_more_rows_halve_a_classifiers_excess_loss(monkeypatch):
    table, chances, classes, _ = board(20_000)

    def fit():
        model = gl.AutoClassifier(trees=True, random_state=0).fit(table[4000:], classes[4000:])
        loss = log_loss(classes[:4000], model.predict_proba(table[:4000]))
        rows = model._fitted.parts[0].facts()["rows_learnt_from"]
        return loss - log_loss(classes[:4000], chances[:4000]), rows

    of_all, rows = fit()
    monkeypatch.setattr(BUDGETS, "tree_cells", 12 * 1500)
    monkeypatch.setattr(selection, "SHAPING_ROWS", 1500)
    of_few, few = fit()
    assert (rows, few) == (16_000, pytest.approx(1500, abs=150)) and of_all < of_few / 2


def test_fills_learn_from_the_rows_that_the_mixtures_do_not(monkeypatch):
    table, chances, classes, values = board(9000)
    hidden = np.arange(len(table)) < 1000
    table = table.assign(value=np.where(hidden, np.nan, values))
    table["kind"] = np.where(np.roll(hidden, 1000), None, np.where(classes, "dark", "light"))
    monkeypatch.setattr(BUDGETS, "filling_rows", 500)

    def errors():
        filled = gl.impute(table, rng=0)
        wrong = (filled.kind == "dark") != (chances > 0.5)
        return np.mean((filled.value - chances)[hidden] ** 2), wrong[np.roll(hidden, 1000)].mean()

    of_all = errors()
    monkeypatch.setattr(BUDGETS, "tree_cells", 14 * 500)
    assert of_all[0] < errors()[0] * 0.6 and of_all[1] < 0.02


def test_histories_learn_from_all_rows_that_the_budget_holds(monkeypatch):
    table = readings([10] * 60)[["machine", "second", "heat"]]

    def steps():
        model = gl.AutoDensity(group="machine", time="second", effort=0.1, random_state=0)
        return model.fit(table)._fitted.part(Histories)

    of_all = steps()
    assert of_all.facts()["rows_learnt_from"] == 600
    monkeypatch.setattr(BUDGETS, "tree_cells", 3000 * (len(of_all.rows.context.all_widths) + 10))
    assert steps().facts()["rows_learnt_from"] == pytest.approx(300, abs=60)


def test_a_child_table_has_the_budget_of_the_fits_effort(monkeypatch):
    tables = {name: shop()[name].drop("email", strict=False) for name in ("customers", "orders")}
    monkeypatch.setattr(BUDGETS, "tree_cells", 100_000)

    def seen(effort):
        model = gl.RelatedDensity(effort=effort, random_state=0).fit(tables)._fitted
        return model.part(RelatedTables).by_name["orders"].rows_learnt_from

    assert 0 < seen(0.1) < seen(1) / 2 and seen(1) == len(tables["orders"])


def test_a_conditional_says_how_many_rows_its_own_trees_saw(monkeypatch):
    table, _, classes, values = board(600)
    table = table.assign(value=values, kind=np.where(classes, "dark", "light"), flag=1 * classes)
    table.loc[:99, "value"] = np.nan
    monkeypatch.setattr(BUDGETS, "tree_cells", 15 * 1500)
    model = gl.AutoDensity(effort=0.2, links=None, random_state=0).fit(table)
    sampled = model._fitted.part(Pools).facts()["rows_learnt_from"]
    assert sampled == pytest.approx(300, abs=40)
    seen = {
        name: model.conditional(name)._fitted.parts[0].facts()["rows_learnt_from"]
        for name in ("x", "kind", "flag", "value")
    }
    assert seen.pop("value") == pytest.approx(sampled * 5 / 6, abs=20)
    assert set(seen.values()) == {sampled}


def test_a_lone_column_gets_all_threads_and_the_same_trees(monkeypatch):
    table, asked = board(400)[0], []
    monkeypatch.setattr(boosting, "_MANY_EXAMPLES", 1)
    monkeypatch.setattr(fitting, "_SCORED_ROWS", 30)
    monkeypatch.setattr(fitting, "boost", lambda *x: asked.append(x[-1]) or boosting.boost(*x))
    table["z"] = np.sin(table.x) + table.y

    def predicted(n_threads):
        model = gl.AutoDensity(effort=0.1, random_state=0, n_threads=n_threads).fit(table)
        return model.conditional("z").predict(table[["x", "y"]])

    on_two = predicted(2)
    assert set(asked) == {2} and np.array_equal(on_two, predicted(1))


def test_more_effort_takes_more_and_shorter_steps_and_predicts_better():
    table = board(3000)[0]
    chances = np.sin(table.x / 2) * np.cos(table.y / 2)
    values = chances + 0.2 * np.random.default_rng(1).normal(size=3000)
    fits = [
        gl.AutoRegressor(effort=effort, random_state=0).fit(table[1000:], values[1000:])
        for effort in (0.1, 1)
    ]
    trees = [fit._fitted.parts[0].facts()["trees"] for fit in fits]
    errors = [np.mean((fit.predict(table[:1000]) - chances[:1000]) ** 2) for fit in fits]
    assert trees[1] > 2 * trees[0] and errors[1] < errors[0]


@pytest.mark.parametrize("effort", [0, -1, 100, "high", None, np.nan])
def test_an_effort_out_of_range_is_refused(effort):
    table = board(50)[0]
    for job in gl.AutoDensity(effort=effort).fit, gl.Imputer(effort=effort).fit:
        with pytest.raises(ValueError, match=r"effort.*from 0\.1 to 10"):
            job(table)


def test_on_dask_a_worker_learns_every_part_and_no_rows_come_back():
    import dask.dataframe as dd

    table = board(300)[0].assign(z=lambda t: t.x // 3)
    local = gl.AutoDensity(trees=True, random_state=0).fit(table)
    remote = gl.AutoDensity(trees=True, random_state=0).fit(dd.from_pandas(table, npartitions=3))
    assert not any(isinstance(part, Deferred) for part in remote._fitted.parts)
    assert describe(remote._fitted)["rows_learnt_from"] == 300
    assert np.allclose(remote.sample(20, rng=0), local.sample(20, rng=0))
