"""Past a stated limit comes a refusal, before any large allocation."""

import tracemalloc

import numpy as np
import pytest

import genlearn as gl
from genlearn.core import limits
from tests.support import gaussian_classes


def noise(n, d):
    return np.random.default_rng(0).random((n, d))


@pytest.mark.parametrize(
    ("model", "shape", "classes", "cause"),
    [
        (
            gl.GaussianDiscriminant(),
            (4, 30_000),
            2,
            "30,000 columns; the limit is 4,000.*NaiveBayes",
        ),
        (gl.MixtureModel(n_components=2), (4, 30_000), 2, 'covariance="diagonal"'),
        (gl.MixtureDiscriminant(), (4, 30_000), 2, "30,000 columns"),
        (gl.GaussianDiscriminant(), (400, 1000), 200, "1,000 columns for 200 classes"),
        (gl.NaiveBayes(), (60_000, 1), 60_000, "60,000 classes.*group its values"),
        (gl.MixtureModel(n_components=20_000), (30_000, 1), 2, "20,000 components.*Lower"),
        (gl.NaiveBayes(families="categorical"), (2000, 30), 2000, "120,000,000 parameters"),
    ],
)
def test_too_large_a_model_is_refused(model, shape, classes, cause):
    X, y = noise(*shape), np.arange(shape[0]) % classes
    gl.NaiveBayes().fit(X[:4, :1], [0, 0, 1, 1])
    tracemalloc.start()
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_levels_count_in_one_fit_and_over_batches(monkeypatch):
    monkeypatch.setattr(limits, "LEVELS", 5)
    codes, y = {"code": list("abcdef")}, [0, 1] * 3
    with pytest.raises(ValueError, match="6 levels in column 'code'; the limit is 5"):
        gl.NaiveBayes().fit(codes, y)
    model = gl.NaiveBayes().fit({"code": list("abcabc")}, y)
    with pytest.raises(ValueError, match="6 levels in column 'code'"):
        model.partial_fit({"code": list("defdef")}, y)


@pytest.mark.parametrize("excess", [1, 5000])
def test_a_file_that_could_not_be_loaded_is_not_written(excess, monkeypatch, tmp_path):
    model, path = gl.GaussianDiscriminant().fit(*gaussian_classes(d=10)), tmp_path / "model.json"
    gl.save(model, path)
    monkeypatch.setattr(limits, "FILE_BYTES", path.stat().st_size)
    gl.save(gl.load(path), path)
    monkeypatch.setattr(limits, "FILE_BYTES", path.stat().st_size - excess)
    with pytest.raises(ValueError, match="too large a model file"):
        gl.load(path)
    with pytest.raises(ValueError, match="fewer columns"):
        gl.save(model, tmp_path / "other.json")
    assert list(tmp_path.iterdir()) == [path]
