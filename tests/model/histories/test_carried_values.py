"""Values that a row takes over from the row before it."""

import numpy as np
import pandas as pd
import pytest

import genlearn as gl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def spells(lengths, pause):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(len(lengths)), lengths)
    days = pd.Series(rng.integers(3, 200, len(patient)))
    stop = (days + pause).groupby(patient).cumsum()
    return pd.DataFrame({"id": patient, "start": stop - days, "stop": stop})


@pytest.mark.parametrize(
    ("lengths", "time", "pause"),
    [([1, 2, 3, 5] * 25, "start", 0), ([1, 2, 3, 5] * 25, "stop", 1), ([270] * 6, "start", 0)],
    ids=["by start", "by stop", "long"],
)
def test_a_spell_starts_where_the_last_one_stopped(lengths, time, pause):
    density = gl.AutoDensity(group="id", time=time, trees=False, random_state=0)
    new = density.fit(spells(lengths, pause)).sample(groups=2 * len(lengths), rng=0)
    pauses = (new["start"] - new.groupby("id")["stop"].shift()).dropna()
    assert set(pauses) == {pause}
    assert (new["start"] <= new["stop"]).all()
