"""What releases 1 and 2 stored of every estimator, with the answers that they gave.

The folders were written once, at commits 6ecfb85 and 0936225. Never write them again.
"""

import gzip
import io
import json
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import genlearn as gl
from tests.support import mixed_table

# scikit-learn warns of its own Pipeline under any version but the one that pickled it.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

HERE = Path(__file__).parent
ANSWERS = {
    folder.name: json.loads((folder / "answers.json").read_text())
    for folder in sorted(HERE.glob("release_*"))
}
STORED = [
    path
    for path in sorted(HERE.glob("release_*/*"))
    if path.name not in ("answers.json", "results.pickle.gz")
]


def opened(path, tmp_path):
    if path.suffix == ".joblib":
        return joblib.load(path)
    content = gzip.decompress(path.read_bytes())
    if ".pickle" in path.suffixes:
        return pickle.loads(content)
    (tmp_path / "old.json").write_bytes(content)
    return gl.load(tmp_path / "old.json")


def saved_again(thing, tmp_path):
    gl.save(thing, tmp_path / "new.json")
    return gl.load(tmp_path / "new.json")


def assert_same(found, expected):
    if isinstance(found, pl.DataFrame):
        for name, values in expected.items():
            assert_same(found[name].to_numpy(), values)
    elif found.dtype.kind == "f":
        assert_allclose(found, np.array(expected, float), rtol=1e-7, atol=1e-10)
    else:
        assert found.tolist() == expected


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_gives_its_old_answers_also_when_stored_again(path, tmp_path):
    model, release = opened(path, tmp_path), ANSWERS[path.parent.name]
    name = path.name.partition(".")[0]
    old = release["models"][name]
    rows = pl.DataFrame(release["rows"]).select(old["columns"])
    copies = [model, pickle.loads(pickle.dumps(model))]
    for again in copies + ([] if name == "pipeline" else [saved_again(model, tmp_path)]):
        for method, expected in old["answers"].items():
            assert_same(getattr(again, method)(rows), expected)
        if "sample" in old:
            assert_same(again.sample(4, rng=0)[0], old["sample"])
        elif hasattr(again, "sample") and name != "regressor":
            assert (
                len(new if isinstance(new := again.sample(7, rng=0), pl.DataFrame) else new[0]) == 7
            )


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("release_2/*.json.gz")), ids=lambda path: path.name
)
def test_a_new_pickle_names_one_function_of_ours(path, tmp_path):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    content = pickletools.optimize(pickle.dumps(opened(path, tmp_path)))
    Recorder(io.BytesIO(content)).load()
    assert {name for name in named if name.startswith("genlearn")} == {"genlearn._unpickle"}


class Tagged(gl.NaiveBayes):
    pass


def test_a_pickle_keeps_a_subclass_its_attributes_and_the_options_of_its_fit():
    X, y = mixed_table()
    model = Tagged(smoothing=2.0).fit(X, y).set_params(smoothing=5.0)
    model.note = "kept"
    again = pickle.loads(pickle.dumps(model))
    assert (type(again), again.note, again.smoothing) == (Tagged, "kept", 5.0)
    assert gl.merge([again, again]).smoothing == 2.0
    assert again.sample(3, rng=0)[0].dtypes.equals(X.dtypes)


@pytest.fixture(scope="module")
def results():
    return pickle.loads(gzip.decompress((HERE / "release_2/results.pickle.gz").read_bytes()))


@pytest.mark.parametrize("name", ANSWERS["release_2"]["fits"])
def test_a_pickled_fit_still_answers(results, name):
    fit, old = results["fits"][name], ANSWERS["release_2"]["fits"][name]
    assert fit.log_likelihood == old["log_likelihood"]
    for parameter, value in old["params"].items():
        assert_allclose(fit.params[parameter], value)
    assert fit.interval(level=0.8) and fit.family in str(fit)


def test_other_pickled_results_still_answer(results):
    assert {fit.family for fit in results["ranking"]} == {"gamma", "weibull"}
    assert results["distribution"].mean == pytest.approx(2 / 3)
    assert len(results["censored"].lower) == 60 and len(results["curve"].table) > 1
    assert 0 < results["audit"].to_dict()["detected"] < 1 and len(results["study"].table) == 1
    assert results["unfitted"].trees is False


def fits():
    X, _ = mixed_table(holes=0.05)
    width = X.width.dropna().to_numpy()
    censored = gl.Censored.right(np.minimum(width, 2), width < 2)
    counts = np.random.default_rng(0).multinomial(9, [0.2, 0.3, 0.5], 20)
    return {
        "gamma": lambda: gl.fit(X.width, "gamma", fixed={"shape": 2}),
        "truncated": lambda: gl.fit(censored, "weibull", truncation=(0.05, None)),
        "mixture": lambda: gl.fit(np.r_[width, width + 9], "normal_mixture_2"),
        "covariates": lambda: gl.fit(
            X.visits, "poisson", covariates=X[["colour"]], exposure=X.width
        ),
        "no failures": lambda: gl.fit(gl.Censored.right(width, width < 0), "exponential"),
        "normal": lambda: gl.fit(X[["length", "width"]], "multivariate_normal"),
        "categorical": lambda: gl.fit(X.colour, "categorical"),
        "multinomial": lambda: gl.fit(counts, "multinomial"),
    }


@pytest.mark.parametrize("name", fits())
def test_a_fit_saves(name, tmp_path):
    fit = fits()[name]()
    again = saved_again(fit, tmp_path)
    assert again.log_likelihood == pytest.approx(fit.log_likelihood, rel=1e-10)
    assert str(again) == str(fit)
