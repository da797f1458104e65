"""Fits to several rows for each person are right for new people, from every kind of source."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import log_loss

import genlearn as gl
from genlearn.core.folds import folds_of, surplus_rows
from genlearn.core.limits import BUDGETS
from genlearn.evaluation.validation import Forward, cross_validate
from genlearn.io.sources.base import Block, Pick
from genlearn.io.sources.opening import open_source
from genlearn.table.schema import Reading
from tests.support import case

pytestmark = pytest.mark.filterwarnings(
    "ignore:Took", "ignore:Rows that agree", "ignore:Many rows are exact copies"
)


@pytest.mark.parametrize("dropped", [[], ["patient_id"]])
def test_intervals_cover_new_patients(dropped):
    table = case("new_subjects")
    odd = table.patient_id.str[1:].astype(int) % 2 == 1
    model = gl.AutoRegressor(random_state=0).fit(table[~odd].drop(columns=dropped), "pressure")
    new = table[odd].drop(columns="patient_id")
    low, high = model.predict_interval(new).T
    assert 0.85 < new.pressure.between(low, high).mean() < 0.95
    # Least squares has 11.0.
    assert np.sqrt(np.mean((model.predict(new) - new.pressure) ** 2)) < 11.5


def test_copies_fool_neither_the_fit_nor_its_validation():
    table = case("copied_rows")
    distinct = table.drop_duplicates()
    half, new = distinct[:200], distinct[200:]
    models = [gl.AutoClassifier(random_state=0).fit(x, "left") for x in (table.merge(half), half)]
    losses = [log_loss(new.left, model.predict_proba(new)) for model in models]
    assert losses[0] < losses[1] + 0.08
    assert [model.group_ for model in models] == [tuple(table)[:-1], None]
    found = cross_validate(models[0], table.merge(half), "left", folds=3)
    assert found.scheme == " by distinct row" and found.quality.accuracy < 0.75


def test_group_and_time_validate_later_rows_of_unseen_people():
    people, weeks = np.divmod(np.arange(120), 6)
    scored = []
    for training, held in Forward(5, people).split(None, None, weeks):
        assert not set(people[training]) & set(people[held])
        assert weeks[training].max() < weeks[held].min()
        scored += set(people[held])
    assert sorted(scored) == list(range(20))
    table = case("panel_fill").dropna()
    model = gl.NaiveBayes().fit(table[["weight_kg", "arm"]], "arm")
    scheme = cross_validate(model, table, "arm", groups="subject_id", times="week").scheme
    assert scheme == " by group of 'subject_id' and forward in the time of 'week'"


def test_folds_keep_groups_whole_and_every_class_to_learn_from():
    rng = np.random.default_rng(0)
    groups = rng.integers(40, size=600)
    labels = np.where(groups == 3, 2, rng.random(600) < 0.3)
    folds = folds_of(Block(np.zeros((600, 1)), labels, None, range(600), groups), 4, rng)
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert all(set(labels[folds != fold]) == {0, 1, 2} for fold in range(4))
    assert set(folds) == {-1, 0, 1, 2, 3}


def test_every_source_samples_the_same_whole_groups(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    table = case("new_subjects").sample(frac=1, random_state=0).reset_index(drop=True)
    table.loc[[5, 900], "patient_id"] = None
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    samples = []
    for X in (table, path, gl.scan_table(path), dd.from_pandas(table, npartitions=3)):
        source = open_source(X, None, None, Reading(group="auto", time="auto"), 1)
        assert source.schema.grouping.key == "patient_id"
        assert "patient_id" not in [column.name for column in source.schema.columns]
        samples.append(source.on_sample(lambda rows: rows, Pick(np.array([0.3, 0]), 1)))
    assert all(np.array_equal(sample.groups, samples[0].groups) for sample in samples)
    taken = table.patient_id[samples[0].rows].value_counts()
    assert 30 < len(taken) < 70
    assert taken.equals(table.patient_id.value_counts()[taken.index])


def test_a_few_long_histories_are_sampled_in_stretches(monkeypatch):
    monkeypatch.setattr(BUDGETS, "tree_cells", 11 * 2000)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"machine": np.repeat(np.arange(5), 4000), "x": rng.normal(size=20_000)})
    model = gl.AutoRegressor(group="machine", random_state=0)
    model.fit(table, table.x.to_numpy() + rng.normal(size=20_000))
    assert 1200 < model._fitted.parts[0].n_rows < 2800


def test_a_stated_kind_keeps_a_guessed_key_as_an_input():
    table = case("panel_fill").dropna()
    model = gl.AutoDensity(kinds={"subject_id": "number"}).fit(table)
    assert (model.group_, model._fitted.schema.grouping.kind) == ("subject_id", "doubtful")
    assert gl.AutoDensity(group=None, personal=None).fit(table).group_ is None


def customers(sizes, effects, rng, signal=np.positive):
    """y is a signal, plus the customer's effect, plus standard normal noise."""
    customer = np.arange(len(sizes)).repeat(sizes)
    a, b = rng.normal(size=(2, len(customer)))
    y = signal(a) + effects[customer] + rng.normal(size=len(customer))
    return pd.DataFrame({"customer_id": customer, "a": a, "b": b}), y


@pytest.mark.parametrize("large", [[2.0], [0.0], [1.5, 1.0, 0.5]])
def test_a_few_large_groups_do_not_stand_for_new_ones(large):
    rng = np.random.default_rng(0)
    effects = np.append(large, stats.norm.ppf((np.arange(100) + 0.5) / 100))
    table, y = customers([2700 // len(large)] * len(large) + [3] * 100, effects, rng)
    new = customers([1] * 500, np.zeros(500), rng)[0]
    # A new customer's y is normal about `a`, with a variance of 2.
    truth = stats.norm(new.a.to_numpy(), np.sqrt(2))
    model = gl.AutoRegressor(random_state=0).fit(table, y)
    low, high = model.predict_interval(new).T
    assert abs(np.mean(model.predict(new) - new.a)) < 0.35
    assert 0.85 < np.mean(truth.cdf(high) - truth.cdf(low)) < 0.95
    model = gl.AutoClassifier(random_state=0).fit(table, y > 0)
    assert np.mean(abs(model.predict_proba(new)[:, 1] - truth.sf(0))) < 0.1
    assert model.predict_proba(new[:1] * np.nan)[0, 1] == pytest.approx(0.5, abs=0.1)


def test_a_large_group_still_teaches_the_shape():
    def signal(a):
        return 3 * np.sin(12 * a)

    rng = np.random.default_rng(0)
    table, y = customers([3000] + [2] * 40, np.append(2, rng.normal(0, 0.5, 40)), rng, signal)
    new = customers([1] * 500, np.zeros(500), rng)[0]
    misses = gl.AutoRegressor(random_state=0).fit(table, y).predict(new) - signal(new.a)
    # The signal's standard deviation is 2.1, of which 80 rows show nothing.
    assert np.sqrt(np.mean(misses**2)) < 1.1


def test_only_groups_far_larger_than_the_rest_have_surplus_rows():
    rng = np.random.default_rng(0)
    assert not surplus_rows(np.arange(50).repeat(rng.integers(10, 90, 50)), rng).any()
    groups = np.arange(1001).repeat([9000] + [1] * 1000)
    labels = np.repeat([2, 1, 0], [1, 2999, 7000])
    kept = ~surplus_rows(groups, rng, labels)
    # 105 is the largest size c for which (1000 + c)^2 / (1000 + c^2) is 100 or more.
    assert kept[9000:].all() and kept[:9000].sum() == pytest.approx(105, abs=1)
    assert np.bincount(labels[:9000][kept[:9000]]).tolist() == [70, 35, 1]
