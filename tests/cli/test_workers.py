import numpy as np
import pytest

import genlearn as gl

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def scheduler():
    # Even with no dashboard a scheduler takes port 8787, and warns if another process has it.
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=2, processes=False, **options) as cluster:
        yield f"--scheduler {cluster.scheduler_address}"


@pytest.fixture
def parts(genlearn, penguins):
    table = penguins.assign(id=[f"N{i}A" for i in range(344)])
    table.to_csv("whole.csv", index=False)
    for part, start in enumerate(range(0, 344, 120)):
        table[start : start + 120].to_csv(f"part{part}.csv", index=False)


@pytest.mark.parametrize("data", ["part*.csv", "whole.csv"])
def test_a_cluster_trains_the_same_model(genlearn, parts, scheduler, penguins, data):
    result = genlearn(f"train {data} -t species --model qda --folds 0 -o new.json {scheduler}")
    assert result.status == 0 and "'id'" in result.err
    expected = gl.GaussianDiscriminant(shared=False).fit(penguins, "species")
    np.testing.assert_allclose(
        gl.load("new.json").predict_proba(penguins), expected.predict_proba(penguins), atol=1e-9
    )


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_cluster_gives_the_same_answers_and_notes(genlearn, parts, scheduler, penguins, command):
    penguins.assign(id="N", sex="odd").to_csv("part9.csv", index=False)
    here = genlearn(f"{command} model.json part*.csv")
    assert here.status == 0 and "'odd'" in here.err
    assert genlearn(f"{command} model.json part*.csv {scheduler}") == here
