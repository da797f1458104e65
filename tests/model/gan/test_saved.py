"""The GAN in a model file, and on the command line."""

import dataclasses
import functools
import pickle
import shutil

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import genlearn as gl
from genlearn.cli import demo
from genlearn.model.file import read_model, write_model
from tests.cli.running import in_process, in_subprocess
from tests.model.gan.test_optional import WITHOUT_TORCH

pytest.importorskip("torch", reason="training a GAN needs the gan extra")

TRAIN = "train penguins.csv --target species --model gan --steps 10 --seed 3 --output new.json"


@pytest.fixture(scope="module")
def model():
    return gl.TabularGAN(steps=10, random_state=3).fit(gl.read_table(demo.PENGUINS), "species")


@pytest.fixture
def genlearn(tmp_path, monkeypatch, capsys, model):
    """Runs a command in a folder with penguins.csv and gan.json."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo.PENGUINS, tmp_path)
    gl.save(model, "gan.json")
    return functools.partial(in_process, capsys)


def test_a_loaded_model_draws_the_same_rows(genlearn, model):
    rows, classes = model.sample(100, rng=0)
    for loaded in (gl.load("gan.json"), pickle.loads(pickle.dumps(model))):
        assert loaded.get_params() == model.get_params()
        assert loaded.sample(100, rng=0)[0].equals(rows)
        assert_array_equal(loaded.sample(100, rng=0)[1], classes)


@pytest.mark.parametrize("field", ["weights", "biases", "warps", "spread", "constants"])
def test_parts_that_do_not_fit_are_refused(genlearn, field):
    saved = read_model("gan.json")
    generator, *others = saved.model.parts
    generator = dataclasses.replace(generator, **{field: getattr(generator, field)[:-1]})
    short = dataclasses.replace(saved.model, parts=(generator, *others))
    write_model(saved._replace(model=short), "gan.json")
    with pytest.raises(ValueError, match=r"gan\.json is damaged"):
        gl.load("gan.json")


def test_the_commands_train_and_sample_as_python_does(genlearn, model):
    assert "TabularGAN of 'species', fitted on 344 rows" in genlearn(TRAIN).out
    rows = genlearn("sample new.json --rows 50 --given species=Gentoo --seed 1").rows
    expected, classes = model.sample(50, given={"species": "Gentoo"}, rng=1)
    pd.testing.assert_frame_equal(rows, expected.to_pandas().assign(species=classes))
    assert "only the class" in genlearn("sample new.json --rows 5 --given sex=male").error


def test_show_describes_it(genlearn):
    record = genlearn("show gan.json --json").json
    assert (record["estimator"], record["steps"]) == ("TabularGAN", 10)
    assert record["class_weights"] == [152, 68, 124] and "converged" not in record
    assert "no likelihood" in genlearn("show gan.json").out


def test_a_saved_model_samples_without_pytorch(genlearn):
    line = "sample gan.json --rows 20 --seed 0"
    assert in_subprocess(line, program=WITHOUT_TORCH).rows.equals(genlearn(line).rows)


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{name} gan.json penguins.csv"
            for name in ("predict", "evaluate", "impute", "anomalies")
        ),
        "show gan.json --report page.html",
        f"{TRAIN} --report page.html",
        f"{TRAIN} --priors Adelie=1",
        f"{TRAIN} --folds 3",
        f"{TRAIN} --missing evidence",
    ],
)
def test_what_needs_a_likelihood_says_that_there_is_none(genlearn, line):
    assert "no likelihood" in genlearn(line).error


def test_options_go_with_their_models(genlearn):
    assert "--device cpu" in genlearn(f"{TRAIN} --device abacus").error
    assert "--shrinkage is for" in genlearn(f"{TRAIN} --shrinkage 0").error
    assert "--steps is for --model gan" in genlearn(TRAIN.replace("gan", "lda")).error
