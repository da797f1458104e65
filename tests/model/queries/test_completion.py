"""Filling a table from itself: pooled best guesses, and proper draws."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import genlearn as gl
from genlearn.core.records import built
from genlearn.io import codec
from genlearn.model.automatic.pools import Pools
from genlearn.model.density import Opinions
from tests.support import case, gaussian_classes, mixed_table


def stepped(n=900):
    """A number and a level that hang on thresholds, and the same table with gaps in them."""
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (2, n))
    cost = np.maximum(3 * (a > 0.2) - 2 * (b > 0) + rng.normal(0, 0.1, n), 0)
    band = np.array(list("xyz"))[(b > -0.4).astype(int) + (a > -0.5)]
    table = pd.DataFrame({"a": a, "b": b, "cost": cost, "band": band}, index=np.arange(n) + 7)
    return table, table.mask((rng.random((n, 4)) < 0.25) & [False, False, True, True])


@pytest.fixture(scope="module")
def imputer():
    return gl.Imputer(random_state=0).fit(stepped()[1])


def test_an_opinion_is_the_guess_with_that_cell_emptied():
    X = mixed_table(holes=0.2)[0]
    model = gl.MixtureModel(n_components=11, n_init=1, tol=1e-2, random_state=0).fit(X)
    mixture, cells = model._model.mixture, model._rows(X).encoder.cells(slice(0, len(X)))
    opinions = Opinions(mixture, cells)
    for j in range(5):
        expected = mixture.guess(np.where(np.arange(5) == j, np.nan, cells), np.full(len(X), -1))
        found = opinions.of(j, np.arange(len(X)))
        assert_allclose(found.argmax(axis=1) if found.ndim == 2 else found, expected[:, j], 1e-8)


def test_trees_follow_thresholds_and_guesses_stay_possible(imputer):
    table, holed = stepped()
    filled, plain = imputer.transform(holed), imputer.model_.impute(holed)
    errors = [(own.cost - table.cost)[holed.cost.isna()].std() for own in (filled, plain)]
    assert errors[0] < min(0.3, errors[1])
    assert (filled.band != table.band)[holed.band.isna()].mean() < 0.03
    assert filled.cost.min() == 0
    assert filled.mask(holed.isna()).equals(holed)


def test_later_rows_may_have_any_gaps_and_any_company(imputer):
    rows = stepped()[1][:40].copy()
    rows.iloc[::3, 0], rows.iloc[1], rows.iloc[2, 1] = np.nan, np.nan, 1e200
    filled = imputer.transform(rows)
    assert np.isfinite(filled.iloc[:, :3].to_numpy()).all()
    assert filled[:5].equals(imputer.transform(rows[:5]))


def test_the_function_agrees_whatever_the_threads():
    holed = stepped()[1]
    imputer = gl.Imputer(min_count=1, random_state=0).fit(holed)
    assert gl.impute(holed, n_threads=3).equals(imputer.transform(holed))


def test_a_stored_filler_answers_alike_and_is_checked(imputer):
    filler, widths = imputer._model.settled().part(Pools), imputer._model.schema.widths
    again, cells = codec.decode(codec.encode(filler), built), np.array([[0.5, -1, np.nan, np.nan]])
    again.check(widths, 1)
    assert_array_equal(*(own.guess(cells, np.array([-1])) for own in (filler, again)))
    with pytest.raises(ValueError, match="pool"):
        dataclasses.replace(group := filler.groups[0], pools=group.pools[::-1]).check(widths)


def test_a_team_shows_its_division():
    table = case("nested_fill")
    truth = table.team.map(table.groupby("team").division.first())
    assert (gl.Imputer(random_state=0).fit_transform(table).division != truth).sum() <= 2


def test_a_total_settles_a_gap_and_holds_over_two():
    table = case("exact_total")
    table.loc[:19, ["parts", "labour"]] = np.nan
    for own in (gl.Imputer(random_state=0).fit_transform(table), *gl.impute(table, draws=2, rng=0)):
        assert_allclose(own.parts + own.labour + own.delivery, own.total, atol=1e-9)
        assert own.mask(table.isna()).equals(table)


def test_draws_carry_the_uncertainty_of_a_mean():
    """With nothing else to go by, 40 values know the mean no better for 160 drawn ones."""
    values = np.append(np.random.default_rng(0).normal(size=40), [np.nan] * 160)
    tables = np.array(gl.impute(values[:, None], draws=150, rng=0))[..., 0]
    pooled = gl.pool(tables.mean(axis=1), tables.var(axis=1, ddof=1) / 200)
    assert 0.9 < pooled["stderr"].item() / (np.nanstd(values) / np.sqrt(40)) < 1.35


def test_gaps_that_depend_on_the_outcome_leave_no_bias():
    rng, n = np.random.default_rng(0), 3000
    x, treated = rng.normal(size=n), rng.random(n) < 0.4
    y = 1 + 2 * x - 1.5 * treated + rng.normal(size=n)
    table = pd.DataFrame({"y": y, "x": x, "arm": np.where(treated, "drug", "none")})
    gaps = (rng.random((n, 3)) < np.where(y > 0.5, 0.55, 0.1)[:, None]) & [False, True, True]
    slopes = [
        np.linalg.lstsq(np.column_stack([np.ones(n), own.x, own.arm == "drug"]), y)[0]
        for own in gl.impute(table.mask(gaps), draws=30, rng=0)
    ]
    assert_allclose(np.mean(slopes, axis=0), [1, 2, -1.5], atol=0.08)


def test_a_rows_gaps_are_drawn_jointly_and_keep_their_shapes():
    rng, n = np.random.default_rng(0), 1000
    x = rng.uniform(-2, 2, n)
    claim = np.where(rng.random(n) < 0.6, 0, rng.lognormal(3, 1, n).round(2))
    table = pd.DataFrame({"x": x, "square": x**2 + rng.normal(0, 0.1, n), "claim": claim})
    table.iloc[:200], table.iloc[200:300, 0] = np.nan, np.nan
    drawn = gl.impute(table, draws=1, rng=0)[0][:300]
    assert np.corrcoef(drawn.x**2, drawn.square)[0, 1] > 0.9
    assert drawn.claim.min() == 0 and 0.48 < (drawn.claim[:200] == 0).mean() < 0.72


def test_draws_are_possible_and_repeat_whatever_the_threads():
    X = mixed_table(holes=0.2)[0]
    first, second = (gl.impute(X, draws=2, rng=1, n_threads=n) for n in (1, 3))
    assert first[1].equals(second[1]) and not first[0].equals(first[1])
    assert first[0].notna().all().all() and first[0].width.min() > 0
    assert (first[0].visits % 1 == 0).all()


@pytest.mark.parametrize("n", [3, 80])
@pytest.mark.parametrize("draws", [None, 1])
def test_awkward_columns(n, draws):
    table = pl.DataFrame(gaussian_classes(n=n, d=2, k=1)[0]).with_columns(
        same=pl.Series([None] + [4.5] * (n - 1)),
        once=pl.Series(["a"] + [None] * (n - 1)),
        twice=pl.Series(["a", "b"] + [None] * (n - 2)),
        pair=pl.Series([1.0, 2.0] + [None] * (n - 2)),
        never=pl.lit(None, pl.Float64),
    )
    with pytest.warns(UserWarning, match="empty in every training row.*'never'"):
        filled = gl.impute(table, draws=draws, rng=0)
    filled = filled[0] if draws else filled
    assert filled.null_count().row(0) == (0,) * 6 + (n,)
    assert (set(filled["same"]), set(filled["once"])) == ({4.5}, {"a"})


def test_a_table_without_gaps_comes_back_as_it_is():
    X = mixed_table()[0]
    assert gl.impute(X).equals(X) and all(own.equals(X) for own in gl.impute(X, draws=2))


@pytest.mark.parametrize(("options", "cause"), [({"draws": 0}, "from 1"), ({"trees": 3}, "trees")])
def test_a_mistake_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        gl.impute([[1.0], [None]], **options)
