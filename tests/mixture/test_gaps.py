"""Clusters that differ in one column are found, however much noise the others hold."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import genlearn as gl


@pytest.mark.parametrize("seed", [3, 7, 19])
@pytest.mark.parametrize(("levels", "n_components"), [(3000, "auto"), (0, "auto"), (0, 4)])
def test_four_clusters_fifteen_deviations_apart(seed, levels, n_components):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=15_000)
    table = pd.DataFrame(rng.normal(size=(15_000, 4)), columns=list("abcd"))
    table["a"] += 15 * truth
    if levels:
        table["level"] = pd.Categorical(rng.integers(levels, size=15_000))
    model = gl.MixtureModel(n_components=n_components, random_state=seed).fit(table)
    assert len(model.weights_) == 4
    assert adjusted_rand_score(truth, model.predict(table)) == 1
