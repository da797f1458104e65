"""Costs by row and budgets, against a search of every choice."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import genlearn as gl
from genlearn.model.queries.costs import allocate
from tests.support import mixed_table

X, y = mixed_table(holes=0.1)
CLASSES = ["ash", "birch", "cedar"]
ROWS = X.assign(**{"net-sum": np.arange(4.0, 1204, 4), "rate": np.linspace(0, 1, 300)})
LOSS = {label: {"go": 0 if label == "ash" else "net-sum", "stop": 40} for label in CLASSES}


@pytest.fixture(scope="module")
def model():
    return gl.GaussianDiscriminant().fit(X, y)


@pytest.mark.parametrize("seed", range(5))
def test_decisions_are_those_of_a_search_of_every_action(model, seed):
    rng = np.random.default_rng(seed)
    total, rate, own = ROWS["net-sum"].to_numpy(), ROWS.rate.to_numpy(), rng.normal(0, 90, 300)
    cells = [
        (7, 7),
        ("20 + 1e1", 30),
        ("net-sum", total),
        ("0.08 * Net-Sum", 0.08 * total),
        ("-net-sum/4 + 50", 50 - total / 4),
        ("(1 - rate)*net-sum", (1 - rate) * total),
        (own, own),
        (pd.Series(own, index=own), own),
        (list(own), own),
    ]
    picks = rng.integers(len(cells), size=(3, 4))
    loss = {
        g: {a: cells[at][0] for a, at in zip("abcd", line, strict=True)}
        for g, line in zip(CLASSES, picks, strict=True)
    }
    costs = np.array([[np.broadcast_to(cells[at][1], 300) for at in line] for line in picks])
    risks = np.array([p @ costs[:, :, i] for i, p in enumerate(model.predict_proba(X))])
    assert_allclose(model.expected_loss(ROWS, loss), risks, atol=1e-10)
    assert_array_equal(model.decide(ROWS, loss), np.array([*"abcd"])[risks.argmin(axis=1)])


def test_every_kind_of_table_and_of_loss_gives_the_same(model, tmp_path):
    expected = model.decide(ROWS, LOSS)
    assert set(expected) == {"go", "stop"}
    # The costs are no input, and are written as a spreadsheet writes money.
    ROWS.assign(**{"net-sum": [f"${own:.2f}" for own in ROWS["net-sum"]]}).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    ROWS.to_csv(tmp_path / "plain.csv", index=False)
    for table in (
        gl.scan_table(path, units=["$"]),
        tmp_path / "plain.csv",
        pl.from_pandas(ROWS).lazy(),
    ):
        assert_array_equal(model.decide(table, LOSS), expected)
    frame = pd.DataFrame(LOSS).T
    for loss in (frame, frame.reset_index(), pl.from_pandas(frame.astype(str).reset_index())):
        assert_array_equal(model.decide(ROWS, loss), expected)
    dd = pytest.importorskip("dask.dataframe")
    assert_array_equal(model.decide(dd.from_pandas(ROWS, 3), LOSS).compute(), expected)


def test_a_models_own_costs_reach_predict_explain_and_the_file(tmp_path):
    loss = [[0, 1, 1], ["net-sum", 0, "net-sum"], [1, 1, 0]]
    gl.save(gl.NaiveBayes(loss=loss).fit(X, y), tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    p, total = model.predict_proba(X), ROWS["net-sum"].to_numpy()
    risks = [p[:, 1] * total + p[:, 2], p[:, 0] + p[:, 2], p[:, 0] + p[:, 1] * total]
    expected = model.classes_[np.argmin(risks, axis=0)]
    assert_array_equal(model.predict(ROWS), expected)
    assert_array_equal(model.explain(ROWS, classes=True).chosen, expected)
    assert model.score(ROWS, y) == np.mean(expected == y)


def test_sparse_rows_take_arrays():
    counts = sparse.csr_array([[3, 0], [0, 3], [2, 1]])
    model = gl.NaiveBayes(families="multinomial").fit(counts, [0, 1, 0])
    assert model.decide(counts, [[0, 1], [[1, 1, 1e6], 0]]).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("length", r"'length', is empty in row \d+, counting from 0"),
        ("1 / rate", "is infinite in row 0"),
        (np.where(np.arange(300) == 17, np.inf, 1), r"loss\['ash'\]\['go'\] is infinite in row 17"),
        ([1, 2], "has 2 costs, but there are 300 rows"),
        ("2 * rates", "no column 'rates'. Did you mean 'rate'"),
        ("colour", "'colour' must hold numbers"),
        ("abs(rate)", "no formula"),
        ("1,5", "not a number or a column"),
    ],
)
def test_a_wrong_cost_is_named(model, cell, cause):
    with pytest.raises(ValueError, match=cause):
        model.decide(ROWS, LOSS | {"ash": {"go": cell, "stop": 1}})


def test_a_threshold_refuses_costs_by_row():
    with pytest.raises(ValueError, match="'rate', but here a loss must hold only numbers"):
        gl.ThresholdClassifier(loss=[[0, "rate"], [1, 0]]).fit(ROWS, y == "ash")


@pytest.mark.parametrize("tied", [False, True])
def test_a_budget_is_the_best_of_all_ways_to_keep_it(tied):
    rng = np.random.default_rng(tied)
    ways = np.array(list(itertools.product(range(4), repeat=6)))
    counts = (ways[:, :, None] == np.arange(4)).sum(axis=1)
    for _ in range(200):
        risks = rng.integers(3, size=(6, 4)).astype(float) if tied else rng.normal(size=(6, 4))
        shares = {int(a): rng.random() * 0.6 for a in rng.permutation(4)[: rng.integers(1, 5)]}
        limits = np.array([shares.get(a, 1) * 6 for a in range(4)])
        if not (allowed := (counts <= limits).all(axis=1)).any():
            with pytest.raises(ValueError, match="limits every action"):
                allocate(risks, tuple(range(4)), shares)
            continue
        chosen, prices = allocate(risks, tuple(range(4)), shares)
        assert (np.bincount(chosen, minlength=4) <= limits).all()
        assert risks[range(6), chosen].sum() == pytest.approx(
            risks[range(6), ways[allowed]].sum(axis=1).min()
        )
        assert min(prices.values()) >= 0
        priced = risks + [prices.get(a, 0) for a in range(4)]
        assert_allclose(priced[range(6), chosen], priced.min(axis=1), atol=1e-12)
        assert tied or (priced.argmin(axis=1) == chosen).all()


def test_two_rival_budgets_match_a_linear_program():
    rng = np.random.default_rng(0)
    risks = rng.normal(size=(400, 1)) * [0, 1, 1] + rng.normal(size=(400, 3)) * 0.01
    chosen, _ = allocate(risks, (0, 1, 2), {1: 0.1, 2: 0.05})
    best = optimize.linprog(
        risks.ravel(), np.tile(np.eye(3)[1:], 400), [40, 20], np.eye(400).repeat(3, 1), np.ones(400)
    )
    assert risks[range(400), chosen].sum() == pytest.approx(best.fun)


def test_the_cut_off_decides_rows_one_at_a_time(model):
    decided = model.decide(ROWS, LOSS, budget={"stop": 0.29})
    savings = -np.diff(model.expected_loss(ROWS, LOSS))[:, 0]
    assert_array_equal(np.flatnonzero(decided == "stop"), np.sort(np.argsort(-savings)[:87]))
    price = model.budget_prices(ROWS, {"stop": 0.29}, LOSS)["stop"]
    assert price == pytest.approx(np.sort(savings)[-88:-86].mean())
    later = {label: line | {"stop": 40 + price} for label, line in LOSS.items()}
    assert_array_equal(model.decide(ROWS, later), decided)
    assert model.budget_prices(ROWS, {"stop": 0.99}, LOSS) == {"stop": 0}


@pytest.mark.parametrize(
    ("budget", "cause"),
    [(0.1, "must map each"), ({"stp": 0.1}, "Did you mean 'stop'"), ({"go": 5}, "from 0 to 1")],
)
def test_a_wrong_budget_is_named(model, budget, cause):
    with pytest.raises(ValueError, match=cause):
        model.decide(ROWS, LOSS, budget=budget)
