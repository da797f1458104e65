import functools
import shutil

import pandas as pd
import pytest

import genlearn as gl
from genlearn.cli import demo
from tests.cli.running import in_process


@pytest.fixture
def penguins():
    return pd.read_csv(demo.PENGUINS)


@pytest.fixture
def genlearn(tmp_path, monkeypatch, capsys, penguins):
    """Runs a command in a folder with penguins.csv, loss.csv and a naive Bayes model.json."""
    monkeypatch.chdir(tmp_path)
    for path in (demo.PENGUINS, demo.LOSS):
        shutil.copy(path, tmp_path)
    gl.save(gl.NaiveBayes().fit(penguins, "species"), "model.json")
    return functools.partial(in_process, capsys)
