import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def blobs(genlearn):
    rng, side = np.random.default_rng(0), np.arange(200) % 4 == 0
    table = pd.DataFrame(rng.normal(size=(200, 2)) + 20 * side[:, None], columns=["a", "b"])
    table = table.assign(side=np.where(side, "far", "near"), id=[f"{i:04}" for i in range(200)])
    table.to_csv("blobs.csv", index=False)
    return table


def test_rows_get_their_cluster_and_the_summary_stays_apart(genlearn, blobs):
    result = genlearn("cluster blobs.csv --ignore side")
    assert list(result.rows) == ["a", "b", "side", "id", "cluster", "p_0", "p_1"]
    assert sorted(pd.crosstab(result.rows.cluster, blobs.side).to_numpy().flat) == [0, 0, 50, 150]
    assert ",0007," in result.out and "2 clusters" in result.err


def test_the_summary_has_each_clusters_centre(genlearn, blobs):
    record = genlearn("cluster blobs.csv -k 2 --json").json
    far = record["centres"]["side"].index("far")
    assert record["shares"][far] == pytest.approx(0.25)
    assert record["centres"]["a"][far] == pytest.approx(blobs.a[blobs.side == "far"].mean())


def test_a_saved_mixture_serves_other_commands(genlearn, blobs):
    assert "2 clusters" in genlearn("cluster blobs.csv -k 2 --keep id --save m.json -o a.csv").out
    assert genlearn("predict m.json blobs.csv --keep id").rows.equals(pd.read_csv("a.csv"))
    assert "2 clusters" in genlearn("show m.json").out
    assert "no classes" in genlearn("evaluate m.json blobs.csv").error
    assert "do not apply" in genlearn("predict m.json blobs.csv --explain").error
    assert "--save m.json" in genlearn("cluster blobs.csv -o m.json").error


def test_a_form_is_named_or_chosen(genlearn, blobs):
    record = genlearn("cluster blobs.csv --ignore side --covariance auto -k 2 --json").json
    assert record["covariance_form"] == record["best_fits"][0]["form"] in ("EII", "VII")
    assert record["best_fits"][0]["bic"] == pytest.approx(record["bic"])
    assert "VEV: varying volume" in genlearn("cluster blobs.csv --covariance vev -k 2").err
    assert "--shared does not go" in genlearn("cluster blobs.csv --covariance EEE --shared").error
    assert "--covariance cannot be" in genlearn("cluster blobs.csv --covariance round").error
