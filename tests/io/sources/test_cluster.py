"""A real cluster of worker processes gives the model that memory gives."""

import contextlib
import itertools
import os
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import genlearn as gl
from genlearn.conditional import boosting
from genlearn.core import progress
from genlearn.io.sources.cluster import by_file
from genlearn.table.schema import Reading
from tests.support import gaussian_classes, mixed_table

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


@contextlib.contextmanager
def on_loopback(n_workers, processes):
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=processes,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module", autouse=True)
def client():
    with on_loopback(2, processes=True) as client:
        yield client


def sorted_table(holes=0.0):
    """Sorted by class, so that most partitions lack some classes and colours."""
    X, y = mixed_table(holes=holes)
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 2], len(y))
    table = X.assign(tree=y, weight=weights).sort_values("tree", ignore_index=True)
    table.loc[:39, "colour"] = np.nan
    table.loc[40:59, "weight"] = 0
    return table


def spread(table, edges=(0, 40, 40, 60, 170, 300)):
    """The second partition is empty, and the third has no weight."""
    parts = [dask.delayed(table[start:stop]) for start, stop in itertools.pairwise(edges)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=table[:0])


def assert_same(found, expected, rows):
    assert_allclose(found.predict_proba(rows), expected.predict_proba(rows), rtol=0, atol=1e-9)
    assert_allclose(found.score_samples(rows), expected.score_samples(rows), rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "holes"),
    [
        (gl.NaiveBayes(missing="evidence"), 0.1),
        (gl.GaussianDiscriminant(), 0),
        (gl.GaussianDiscriminant(shared=False), 0.02),
        (gl.MixtureDiscriminant(n_components=2, n_init=2, tol=0, max_iter=5, random_state=0), 0.1),
    ],
)
def test_a_classifier_equals_the_one_in_memory(model, holes):
    table = sorted_table(holes)
    found = clone(model).fit(spread(table), "tree", "weight")
    expected = clone(model).fit(table, "tree", "weight")
    assert_array_equal(found.classes_, expected.classes_)
    assert found._fitted.schema == expected._fitted.schema
    assert_same(found, expected, table)


def test_the_automatic_choice_equals_the_one_in_memory():
    table = sorted_table()[["length", "colour", "tree"]]
    model = gl.AutoClassifier(random_state=0)
    assert_same(clone(model).fit(spread(table), "tree"), model.fit(table, "tree"), table)


def count_boosters():
    """On a worker: how many boosters it has trained since the last call."""
    if not hasattr(boosting, "trained"):
        boosting.trained, train = [], boosting._Booster.stopped_early

        def counting(*arguments):
            boosting.trained.append(1)
            return train(*arguments)

        boosting._Booster.stopped_early = counting
    count, boosting.trained = len(boosting.trained), []
    return count


def curved_table(n=150):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, n))
    return pd.DataFrame({"x": x, "y": abs(x) + noise / 5, "side": np.where(x > noise, "a", "b")})


@pytest.mark.parametrize(
    ("model", "target", "answer"),
    [
        (gl.AutoClassifier(trees=True), "side", lambda fit, rows: fit.predict_proba(rows)),
        (gl.AutoRegressor(), "y", lambda fit, rows: fit.predict(rows)),
        (gl.AutoDensity(trees=True), None, lambda fit, _: fit.sample(30, rng=0)),
        (gl.Imputer(), None, lambda fit, rows: fit.transform(rows.assign(x=np.nan))),
    ],
    ids=["classifier", "regressor", "density", "imputer"],
)
def test_every_worker_trains_boosters_of_the_model_that_memory_gives(client, model, target, answer):
    table = curved_table()
    table.loc[:9, "x"] = table.loc[10:19, "y"] = table.loc[10:19, "x"] = np.nan
    table = table.dropna(subset=[target] if target else [], ignore_index=True)
    model = clone(model).set_params(random_state=0, effort=0.2)
    client.run(count_boosters)
    found = clone(model).fit(spread(table, (0, 60, 150)), target)
    trained = client.run(count_boosters)
    assert len(trained) == 2 and all(trained.values())
    answers = (pd.DataFrame(answer(fit, table)) for fit in (found, model.fit(table, target)))
    pd.testing.assert_frame_equal(*answers, check_exact=True)


def test_one_thread_in_all_is_enough_for_a_fit_and_its_boosters():
    table, model = curved_table(), gl.AutoRegressor(effort=0.2, random_state=0)
    with on_loopback(1, processes=False):
        found = clone(model).fit(spread(table, (0, 60, 150)), "y")
    assert_array_equal(found.predict(table), model.fit(table, "y").predict(table))


def test_a_mixture_of_an_array_equals_the_one_in_memory():
    # With more rows than the starts use, both must pick the same sample.
    X, _ = gaussian_classes(n=9000, holes=0.05)
    model = gl.MixtureModel(n_components=3, n_init=2, tol=0, max_iter=5, random_state=0)
    assert_same(clone(model).fit(da.from_array(X, chunks=(700, 3))), model.fit(X), X)


@pytest.mark.parametrize(
    "beside",
    [
        np.asarray,
        lambda values: da.from_array(values, chunks=70),
        lambda values: dd.from_pandas(pd.Series(values), npartitions=2),
    ],
)
def test_labels_and_weights_go_by_position_however_they_are_cut(beside):
    X, y = gaussian_classes()
    weights = np.arange(300) % 4
    chunked = da.from_array(X, chunks=((0, 100, 0, 55, 145, 0), (4,)))
    found = gl.NaiveBayes().fit(chunked, beside(y), beside(weights))
    assert_same(found, gl.NaiveBayes().fit(X, y, weights), X)


def test_columns_of_one_shuffled_frame_stay_with_their_rows():
    X, y = mixed_table()
    shuffled = dd.from_pandas(X.assign(tree=y), npartitions=4).shuffle("visits")
    found = gl.NaiveBayes().fit(shuffled.drop(columns="tree"), shuffled.tree)
    assert_same(found, gl.NaiveBayes().fit(X, y), X)


def test_batches_on_the_cluster_add_up_and_no_cluster_is_needed():
    table = sorted_table()
    found = gl.NaiveBayes().partial_fit(spread(table, (0, 30, 120)), "tree")
    with dask.config.set(scheduler="synchronous"):
        found.partial_fit(spread(table, (120, 200, 300)), "tree")
    assert_same(found, gl.NaiveBayes().fit(table, "tree"), table)


def test_identifiers_are_judged_over_all_partitions():
    # No partition repeats a ward, but the whole table does.
    table = sorted_table().drop(columns="weight")
    table = table.assign(id=[f"N{i}" for i in range(300)], ward=[f"W{i % 60}" for i in range(300)])
    with pytest.warns(UserWarning, match="identifiers or free text.*: 'id'\\."):
        found = gl.NaiveBayes().fit(spread(table, range(0, 301, 60)), "tree")
    assert_same(found, gl.NaiveBayes().fit(table.drop(columns="id"), "tree"), table)


def test_workers_read_files_by_the_one_reader(tmp_path):
    table = sorted_table()
    for number, rows in enumerate([table[:40], table[:0], table[40:].iloc[:, ::-1]]):
        rows.to_csv(tmp_path / f"part{number}.csv", sep=";", decimal=",", index=False)
    found = gl.NaiveBayes().fit(
        by_file(gl.scan_table(tmp_path / "*.csv", decimal=",")), "tree", "weight"
    )
    assert_same(found, gl.NaiveBayes().fit(table, "tree", "weight"), table)


def test_answers_are_lazy_and_those_of_the_model_as_it_was():
    table, loss = sorted_table(0.1), np.arange(9).reshape(3, 3)
    model, frame = gl.NaiveBayes().fit(table, "tree"), spread(table)
    calls = [("predict_proba", {}), ("predict", {}), ("decide", {"loss": loss})]
    lazy = [getattr(model, name)(frame, **options) for name, options in calls]
    expected = [getattr(model, name)(table, **options) for name, options in calls]
    model.fit(table, "insured", table.insured.notna())
    for found, own in zip(lazy, expected, strict=True):
        assert isinstance(found, da.Array)
        assert_array_equal(found.compute(), own)


@pytest.mark.parametrize("model", [gl.NaiveBayes(), gl.MixtureDiscriminant(n_components=1)])
def test_accuracy_is_averaged_over_partitions(model):
    table = sorted_table(0.1)
    model, frame = model.fit(table, "tree"), spread(table)
    right = model.predict(table) == table.tree
    assert_allclose(model.score(frame, frame.tree), right.mean())
    assert_allclose(model.score(frame, "tree", "weight"), np.average(right, weights=table.weight))


def test_answers_for_an_array_keep_its_chunks():
    X, y = gaussian_classes()
    model = gl.GaussianDiscriminant().fit(X, y)
    lazy = model.predict_proba(da.from_array(X, chunks=(120, 2)))
    assert lazy.chunks == ((120, 120, 60), (3,))
    assert_array_equal(lazy.compute(), model.predict_proba(X))


def test_a_sample_is_gathered_on_a_worker_with_the_tables_row_numbers(client):
    from genlearn.io.sources.cluster import from_dask

    table = sorted_table()
    source = from_dask(spread(table), "tree", "weight", Reading(), None)
    process, rows = source.on_sample(lambda block: (os.getpid(), block.rows), lambda block: block)
    assert process in client.run(os.getpid).values()
    assert_array_equal(rows, np.flatnonzero(table.weight))


def test_a_mistake_names_its_cause():
    table = sorted_table()
    infinite = table.assign(width=table.width.mask(table.index == 200, np.inf))
    with pytest.raises(ValueError, match=r"'width' holds an infinite value .* in row 200"):
        gl.NaiveBayes().fit(spread(infinite), "tree")
    with pytest.raises(ValueError, match="no column 'three'"):
        gl.NaiveBayes().fit(spread(table), "three")
    with pytest.raises(ValueError, match="y has 7 values, but the table has 300 rows"):
        gl.NaiveBayes().fit(spread(table), np.arange(7))
    with pytest.raises(ValueError, match="no rows"):
        gl.NaiveBayes().fit(spread(table, (0, 0, 0)), "tree")
    model = gl.NaiveBayes().fit(table, "tree")
    with pytest.raises(ValueError, match="no column 'width'"):
        model.predict(spread(table).drop(columns="width"))
    with pytest.raises(ValueError, match="would gather them"):
        model.estimate_priors(spread(table))


def test_workers_may_die_during_a_fit(client, tmp_path):
    X, _ = gaussian_classes(n=2000)
    model = gl.MixtureModel(n_components=3, n_init=1, tol=0, max_iter=6, random_state=0)
    # Two die, and the fit must not depend on their being started again.
    client.cluster.scale(3)
    client.wait_for_workers(3, timeout=120)
    passes, before = itertools.count(), set(client.run(os.getpid).values())

    def die_once(block):
        with contextlib.suppress(FileExistsError):
            (tmp_path / "died").touch(exist_ok=False)
            os._exit(1)
        return block

    def kill_between_steps(description, steps):
        if description == "Summarising partitions" and next(passes) == 5:
            holder = next(worker for worker, keys in client.has_what().items() if keys)
            os.kill(client.run(os.getpid, workers=[holder])[holder], signal.SIGTERM)
        return contextlib.nullcontext(lambda: None)

    chunked = da.from_array(X, chunks=(250, 4)).map_blocks(die_once, meta=X[:0])
    with progress.shown_by(kill_between_steps):
        found = clone(model).fit(chunked)
    assert (tmp_path / "died").exists() and next(passes) > 6
    assert before != set(client.run(os.getpid).values())
    assert_same(found, model.fit(X), X)
