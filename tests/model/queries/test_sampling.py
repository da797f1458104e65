"""New rows: their distribution, their conditions, and that they are possible."""

import dataclasses
import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import genlearn as gl
from genlearn.mixture.factors import Factor, Independent
from tests.model.queries.joints import (
    OWNERS,
    SHARES,
    STRUCTURES,
    assert_moments,
    conditional_mixture,
    normal_mixture,
    warped,
    with_factors,
)
from tests.support import gaussian_classes, mixed_table, public_table

NAN = np.nan
X, y = mixed_table(holes=0.05)
MIXED = gl.GaussianDiscriminant(shared=False).fit(X, y)


def assert_alike(first, second):
    for ours, theirs in zip(np.column_stack(first).T, np.column_stack(second).T, strict=True):
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(
    ("row", "label"), [([NAN] * 4, None), ([NAN, 0.7, NAN, -1.2], None), ([2.0, NAN, NAN, NAN], 0)]
)
def test_draws_follow_the_closed_form_conditional(structure, row, label):
    (model, means, covariances), row = normal_mixture(structure), np.array(row)
    given = {j: value for j, value in enumerate(row) if value == value}
    new, labels = model.sample(40_000, given=given | ({} if label is None else {"y": label}), rng=0)
    shares, mean, covariance = conditional_mixture(means, covariances, row, label)
    assert (new[:, list(given)] == list(given.values())).all()
    assert_moments(new[:, np.isnan(row)], mean, covariance)
    assert_allclose(labels.mean(), shares @ OWNERS, atol=0.01)


@pytest.mark.parametrize("structure", ["full", "shared diagonal"])
@pytest.mark.parametrize("warp", [False, True])
def test_ranges_equal_a_filter_of_free_draws(structure, warp):
    model = normal_mixture(structure)[0]
    model = warped(model) if warp else model
    given = {0: (0, 0 if warp else 3), 1: (0.2, None), 3: (None, 0.5)}
    free, labels = model.sample(600_000, rng=1)
    kept = (free[:, 0] >= 0) & (free[:, 0] <= given[0][1]) & (free[:, 1] >= 0.2)
    kept &= free[:, 3] <= 0.5
    assert kept.sum() > 2000
    assert_alike(model.sample(20_000, given=given, rng=2), (free[kept], labels[kept]))


def test_ranges_of_rounded_columns_and_lists_of_levels_equal_a_filter():
    free, labels = MIXED.sample(200_000, rng=0)
    kept = free.visits.between(4, 6) & free.colour.isin(["red", "blue"]) & free.insured
    given = {"visits": (4, 6), "colour": ["red", "blue"], "insured": True}
    new, own = MIXED.sample(20_000, given=given, rng=1)
    assert set(new.visits) == {4, 5, 6}
    assert new.insured.all()
    assert_alike(
        (new.visits, new.length, new.colour == "red", own == "ash"),
        (free.visits[kept], free.length[kept], free.colour[kept] == "red", labels[kept] == "ash"),
    )


def test_a_range_forty_deviations_out_has_the_truncated_distribution():
    model, means, covariances = normal_mixture()
    spread = np.sqrt(covariances[2, 1, 1])
    low = means[2, 1] + 40 * spread
    new, _ = model.sample(5000, given={1: (low, None), "y": 1}, rng=0)
    assert (
        stats.kstest(new[:, 1], stats.truncnorm(40, np.inf, means[2, 1], spread).cdf).pvalue > 1e-3
    )


def test_a_rare_box_against_the_correlation_gives_every_row():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(500, 1)) + 0.05 * rng.normal(size=(500, 8))
    model = gl.GaussianDiscriminant(shared=False, shrinkage=0).fit(table, np.arange(500) % 2)
    given = {j: (2, 2.5) if j % 2 else (None, -2) for j in range(7)}
    new, labels = model.sample(3000, given=given, rng=0)
    assert len(labels) == len(np.unique(new[:, 0])) == 3000
    assert (new[:, 0:7:2] < -2).all()
    assert ((new[:, 1:7:2] > 2) & (new[:, 1:7:2] < 2.5)).all()


def families():
    rates, shapes = np.array([[1.0], [4.0], [9.0]]), np.array([[0.5], [2.0], [6.0]])
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.poisson(3, 50), rng.gamma(2, size=50)])
    model = with_factors(
        gl.NaiveBayes().fit(table, np.arange(50) % 2),
        Independent(np.array([0]), gl.Poisson(rate=rates)),
        Independent(np.array([1]), gl.Gamma(shape=shapes, rate=np.ones((3, 1)))),
    )
    return model, stats.poisson(rates[:, 0]), stats.gamma(shapes[:, 0])


@pytest.mark.parametrize(("low", "high"), [(3, 3), (2, 5), (0, 10**6), (80, 90)])
def test_families_are_conditioned_on_a_count(low, high):
    model, counts, sizes = families()
    new, _ = model.sample(20_000, given={0: (low, high)}, rng=0)
    values = np.arange(low, min(high, 100) + 1)
    mass = counts.pmf(values[:, None]) * SHARES
    mass /= mass.sum()
    assert_allclose((new[:, :1] == values).mean(axis=0), mass.sum(axis=1), atol=0.012)
    assert stats.kstest(new[:, 1], lambda x: sizes.cdf(x[:, None]) @ mass.sum(axis=0)).pvalue > 1e-3


@pytest.mark.parametrize("low", [0.5, 200])
def test_families_are_conditioned_on_a_range_of_a_density(low):
    model, _, sizes = families()
    new, _ = model.sample(5000, given={1: (low, None)}, rng=0)
    survival = lambda x: sizes.sf(np.c_[x]) @ SHARES  # noqa: E731
    assert stats.kstest(new[:, 1], lambda x: 1 - survival(x) / survival([low])).pvalue > 1e-3


def test_rows_are_possible_without_a_pile_on_the_limit():
    new, _ = MIXED.sample(50_000, rng=0)
    assert list(new) == list(X)
    assert not new.isna().any().any()
    assert new.length.min() < X.length.min()
    assert_array_equal(new.width, new.width.round(2))
    assert new.width.min() == 0.01
    assert (new.width == 0.01).mean() < 1.5 * (new.width == 0.05).mean()
    assert set(new.visits) <= set(range(30))
    assert not np.signbit(new.visits).any()


def test_no_pima_row_is_impossible():
    table = public_table("classification/pima.csv")
    new, _ = gl.GaussianDiscriminant().fit(table, "class").sample(20_000, rng=0)
    assert (new.drop(columns="pregnant") > 0).all().all()
    assert new.pregnant.min() == 0
    assert (new[["pregnant", "glucose", "insulin", "age"]] % 1 == 0).all().all()
    assert (abs(new.mean() - table[new.columns].mean()) < 0.15 * table[new.columns].std()).all()


def test_scales_shares_signs_and_types_keep_their_ends():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "grade": rng.integers(1, 6, 200),
            "share": rng.random(200),
            "debt": -rng.exponential(size=200),
            "byte": rng.integers(256, size=200).astype(np.uint8),
            "constant": 0.1,
            "blank": NAN,
        }
    )
    new, _ = gl.GaussianDiscriminant().fit(table, np.arange(200) % 2).sample(20_000, rng=0)
    assert set(new.grade) == {1, 2, 3, 4, 5}
    assert 0 < new.share.min() < new.share.max() < 1
    assert new.debt.max() < 0
    assert (new.byte.dtype, new.byte.max()) == (np.uint8, 255)
    assert (new.constant == 0.1).all()
    assert new.blank.isna().all()


def test_bounds_replace_the_inferred_limits():
    bounds = {"length": (-1, 0.5), "width": (None, None), "visits": (1.5, None)}
    new, _ = MIXED.sample(20_000, bounds=bounds, rng=0)
    assert -1 < new.length.min() < new.length.max() < 0.5
    assert new.width.min() < 0
    assert new.visits.min() == 2


def test_bounds_inside_the_training_range_truncate():
    bounded, given = (
        MIXED.sample(99, rng=0, **{way: {"length": (2, None)}}) for way in ("bounds", "given")
    )
    assert bounded[0].equals(given[0])


def test_dates_are_given_as_dates_or_text():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(300) * 3, "D")
    model = gl.NaiveBayes().fit(X.assign(day=days), y)
    new, _ = model.sample(2000, given={"day": ("2021-03-01", dt.date(2021, 3, 3))}, rng=0)
    assert set(new.day) == set(pd.date_range("2021-03-01", "2021-03-03"))


def test_a_mixture_labels_rows_by_component():
    table, labels = gaussian_classes(k=2)
    model = gl.MixtureModel(n_components=2, random_state=0).fit(table + 20 * labels[:, None])
    new, components = model.sample(500, rng=0)
    assert_array_equal(model.predict(new), components)
    assert set(model.predict(model.sample(50, given={"component": 1})[0])) == {1}


def test_a_seed_gives_the_same_rows_whatever_the_threads_and_after_loading(tmp_path):
    gl.save(MIXED, tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json")
    first, second = (loaded.set_params(n_threads=n).sample(140_000, rng=3) for n in (1, 3))
    assert first[0].equals(second[0])
    assert_array_equal(first[1], second[1])
    assert_array_equal(first[0]["length"], MIXED.sample(140_000, rng=3)[0].length)
    assert first[0]["length"].n_unique() == 140_000
    assert MIXED.sample(0)[0].shape == (0, 5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"given": {"colur": "red"}}, "no column 'colur'. Did you mean 'colour'"),
        ({"given": {"colour": "rad"}}, "'colour' has no level 'rad'. Choose from 'blue'"),
        ({"given": {"y": "oak"}}, "'y' has no level 'oak'"),
        ({"given": {"colour": []}}, "list for 'colour' is empty"),
        ({"given": {"length": (2, 1)}}, r"range \(2, 1\) for 'length' is empty"),
        ({"given": {"length": "long"}}, "'length' needs a number, not 'long'"),
        ({"given": {"length": None}}, "'length' needs a number, not None"),
        ({"given": {"length": (1, 2, 3)}}, r"is \(low, high\)"),
        ({"given": {"length": np.inf}}, "probability zero"),
        ({"given": {"length": (1e200, None)}}, "probability zero"),
        ({"given": {"width": (-3, -1)}}, "probability zero.*bounds"),
        ({"given": {"visits": (2.2, 2.8)}}, "probability zero.*steps of 1"),
        ({"given": ["length"]}, "must map columns"),
        ({"bounds": {"colour": (0, 1)}}, "holds categories"),
        ({"bounds": {"visits": (0.2, 0.3)}}, "can hold no value"),
        ({"n": -1}, "whole number from 0, not -1"),
        ({"n": 2.5}, "whole number from 0, not 2.5"),
        ({"rng": "seed"}, "a whole number from 0 or a NumPy generator"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        MIXED.sample(**options)


def test_a_combination_that_no_class_allows_has_probability_zero():
    with pytest.raises(ValueError, match="combination has probability zero"):
        gl.NaiveBayes(smoothing=0).fit(X, y).sample(5, given={"y": "ash", "colour": "grey"})


def test_a_factor_of_another_kind_is_refused():
    @dataclasses.dataclass(frozen=True, eq=False)
    class Words(Factor):
        k, n_parameters, add_log_prob, distance, family = 3, 0, None, None, "Words"

    model = with_factors(normal_mixture()[0], Words(np.arange(4)))
    rows = np.zeros((1, 4))
    for query in (model.impute, model.explain, model.anomaly_scores, lambda _: model.sample()):
        with pytest.raises(ValueError, match="Words columns cannot sample"):
            query(rows)
