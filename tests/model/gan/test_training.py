"""What the GAN learns, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import genlearn as gl
from tests.support import mixed_table

torch = pytest.importorskip("torch", reason="training a GAN needs the gan extra")

X, y = mixed_table(holes=0.1)


def brief(**options):
    return gl.TabularGAN(**{"steps": 10, "random_state": 0} | options)


@pytest.fixture(scope="module")
def model():
    return brief().fit(X, y)


@pytest.fixture(scope="module")
def mixture_rows():
    """Rows from a GAN that saw a known mixture, with a tenth of its cells emptied.

    Class "split" has 35% of its rows about (3, 3) and the rest about (-3, -3), with deviations
    of 0.5; a colour tells which. Class "tilted" is one normal with a correlation of -0.8.
    """
    rng, n = np.random.default_rng(0), 4000
    split, high = rng.random(n) < 0.6, rng.random(n) < 0.35
    modes = rng.normal(np.where(high, 3, -3)[:, None], 0.5, (n, 2))
    tilted = rng.multivariate_normal([1, 50], [[1, -8], [-8, 100]], n)
    table = pd.DataFrame(np.where(split[:, None], modes, tilted), columns=["a", "b"])
    table["colour"] = np.where(split, np.where(high, "red", "blue"), "grey")
    table = table.mask(rng.random(table.shape) < 0.1)
    gan = gl.TabularGAN(steps=2000, random_state=0).fit(table, np.where(split, "split", "tilted"))
    new, labels = gan.sample(20_000, rng=0)
    return new[labels == "split"], new[labels == "tilted"]


def test_it_recovers_the_shares_means_and_spreads_of_the_classes(mixture_rows):
    split, tilted = (own[["a", "b"]] for own in mixture_rows)
    spread = np.sqrt(0.25 + 36 * 0.35 * 0.65)
    assert len(split) / 20_000 == pytest.approx(0.6, abs=0.03)
    assert_allclose((split.mean() + 0.9) / spread, 0, atol=0.15)
    assert_allclose((tilted.mean() - [1, 50]) / [1, 10], 0, atol=0.15)
    assert_allclose([*split.std(), *tilted.std()], [spread, spread, 1, 10], rtol=0.12)
    assert tilted.a.corr(tilted.b) == pytest.approx(-0.8, abs=0.08)


@pytest.mark.parametrize(("centre", "share", "colour"), [(3, 0.35, "red"), (-3, 0.65, "blue")])
def test_it_recovers_both_modes(mixture_rows, centre, share, colour):
    split = mixture_rows[0]
    near = split[np.hypot(split.a - centre, split.b - centre) < 2]
    assert len(near) / len(split) == pytest.approx(share, abs=0.06)
    assert_allclose(near[["a", "b"]].mean(), centre, atol=0.2)
    assert_allclose(near[["a", "b"]].std(), 0.5, rtol=0.25)
    assert (near.colour == colour).mean() > 0.9


def test_weights_are_frequencies():
    values = np.random.default_rng(0).normal(np.repeat([-5, 5, 99], 200))
    weights, labels = np.repeat([1, 4, 0], 200), np.repeat(["a", "a", "b"], 200)
    new, classes = brief(steps=200).fit(values[:, None], labels, weights).sample(4000, rng=0)
    assert set(classes) == {"a"} and new.max() < 20
    assert (new > 0).mean() == pytest.approx(0.8, abs=0.08)


def test_rows_are_possible_and_of_the_tables_own_types():
    table, labels = mixed_table()
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.visits, "D")
    table = table.assign(day=days, site=7, blank=np.nan, grade=table.visits % 3 + 1)
    new, classes = brief().fit(table, labels).sample(3000, rng=0)
    assert new.dtypes.drop("day").equals(table.dtypes.drop("day"))
    assert set(classes) == set(labels) and set(new.colour) <= set(table.colour)
    assert new.blank.isna().all() and new.drop(columns="blank").notna().all().all()
    assert (new.width > 0).all() and new.width.equals(new.width.round(2))
    assert (new.visits >= 0).all() and set(new.grade) == {1, 2, 3} and set(new.site) == {7}
    assert new.day.equals(new.day.dt.normalize())


@pytest.mark.parametrize("columns", [["colour", "insured"], ["length"]])
def test_a_table_of_one_kind_of_column_and_a_class_of_one_row(columns):
    gan = brief().fit(X[columns], ["lone", *y[1:]])
    new, classes = gan.sample(5, given={"y": "lone"})
    assert list(new) == columns and new.notna().all().all() and set(classes) == {"lone"}


def test_the_class_can_be_given(model):
    new, classes = model.sample(3000, given={"y": ["ash", "cedar"]}, rng=0)
    assert len(new) == 3000 and set(classes) == {"ash", "cedar"}
    # Visits are Poisson, with the rates 2 and 6.
    assert_allclose(new.visits.groupby(classes).mean(), [2, 6], atol=1)
    assert model.sample(0)[0].shape == (0, 5)


def test_bounds_hold(model):
    low, high = X.length.min(), X.length.max()
    assert model.sample(5000, bounds={"length": (low, high)})[0].length.between(low, high).all()


def test_a_seed_fixes_the_rows_and_pytorch_is_left_as_it_was(model):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        again = clone(model).set_params(n_threads=1).fit(X, y)
    assert torch.equal(state, torch.get_rng_state()) and torch.get_num_threads() == threads
    expected = model.sample(5000, rng=1)[0]
    assert_frame_equal(again.sample(5000, rng=1)[0], expected, check_exact=True)
    assert not brief(random_state=1).fit(X, y).sample(5000, rng=1)[0].equals(expected)


def test_units_do_not_matter():
    numbers = X[["length", "width"]].to_numpy() * np.pi
    small, large = (brief().fit(numbers * unit, y).sample(200, rng=0) for unit in (1, 1024))
    assert_allclose(small[0] * 1024, large[0], rtol=1e-4)
    assert_array_equal(small[1], large[1])


def test_a_bar_is_shown_on_request(capsys):
    brief().fit(X, y)
    assert capsys.readouterr() == ("", "")
    brief(verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert not out and "Training the GAN" in err and "100%" in err


# Each level has enough rows not to be pooled as rare.
CODES = pd.DataFrame({"code": pd.Categorical(np.tile(np.arange(6000), 5))})


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({"steps": 0}, (X, y), "steps.*whole number from 1, not 0"),
        ({"device": "abacus"}, (X, y), "cannot use the device 'abacus'"),
        ({"device": "cuda:99"}, (X, y), "cannot use the device 'cuda:99'"),
        ({"device": 0}, (X, y), "device must be a name"),
        ({}, (X, None), "requires y"),
        ({}, (X, [None, *y[1:]]), "Label or drop them"),
        ({}, (X.assign(width=np.inf), y), "'width' holds an infinite value"),
        ({}, (np.ones((300, 2)), y), "nothing to learn"),
        ({}, (CODES, [0] * len(CODES)), "levels of 'code'"),
    ],
)
def test_a_bad_fit_names_its_cause(options, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        brief(**options).fit(*arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"given": {"colour": "red"}}, "only the class, 'y', and not 'colour'"),
        ({"given": {"y": "ash", "length": (0, 1)}}, "only the class, 'y', and not 'length'"),
        ({"given": {"y": "brich"}}, "Did you mean 'birch'"),
        ({"given": {"colur": "red"}}, "no column 'colur'"),
        ({"bounds": {"length": (0, 1)}}, "cannot keep 'length' within less"),
        ({"n": -1}, "number of rows"),
    ],
)
def test_a_bad_sample_names_its_cause(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        model.sample(**options)


def test_a_dask_frame_gives_the_model_of_its_rows():
    frames = pytest.importorskip("dask.dataframe")
    table = X[["length", "width"]].assign(kind=y)
    spread, whole = (brief().fit(own, "kind") for own in (frames.from_pandas(table, 3), table))
    assert_frame_equal(spread.sample(50, rng=0)[0], whole.sample(50, rng=0)[0])
