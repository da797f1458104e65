"""The rows of groups, given their constants and lengths."""

import numpy as np
import pytest

from genlearn.model.histories.context import Context
from genlearn.model.histories.sequences import SequenceFitter
from genlearn.table.survey import Limit
from tests.model.histories.tables import readings

WHOLE = Limit(0, np.inf, 1)


def test_features_are_those_of_the_earlier_rows():
    context = Context(np.array([0]), 0, 20.0, None)
    wide, lags = np.array([[1.0], [4], [4], [9], [7]]), context.lags(0)
    walked = context.walk(wide, np.array([4, 1]), 1, None, np.random.default_rng(0))
    rows = {
        int(number): row for at, rows, _ in walked for number, row in zip(at, rows, strict=True)
    }
    places = [lags.previous, lags.before, lags.mean, lags.variety, lags.volatility, lags.recalled]
    assert rows[3][places].tolist() == [4, 4, 3, 2, 1.5, 1]
    assert rows[3][list(context.progress)].tolist() == [3, 0, 0, 16, 16, 2]
    assert np.isnan(rows[4][places]).all()


def test_siblings_follow_their_parent_and_each_other():
    rng = np.random.default_rng(0)
    groups = np.arange(400).repeat(5)
    income, taste = rng.normal(size=(2, 400))
    shops = rng.integers(40, size=(400, 2))[groups, rng.integers(2, size=2000)]
    spent = (income + taste)[groups] + rng.normal(size=2000)
    cells, limits = np.column_stack([income[groups], spent, shops]), {0: Limit(), 1: Limit()}
    rows = SequenceFitter()(cells, np.array([0, 0, 40]), groups, limits, constant=[0])
    heads = np.column_stack([rng.normal(size=1200), np.full((1200, 2), np.nan)])
    new = rows.draw(heads, np.tile([5, 0], 600), limits, rng).reshape(600, 5, 3)
    assert (new[:, :, 0] == heads[::2, :1]).all()
    # Of a variance of 3, the parent explains 1 and siblings share 2.
    assert np.corrcoef(new[:, 2, 0], new[:, 2, 1])[0, 1] == pytest.approx(3**-0.5, abs=0.1)
    assert np.corrcoef(new[:, 0, 1], new[:, 4, 1])[0, 1] == pytest.approx(2 / 3, abs=0.1)
    # Five choices between two shops show both, but for one time in sixteen.
    assert np.mean([len(set(shops)) for shops in new[:, :, 2]]) == pytest.approx(1.94, abs=0.15)


def test_a_long_history_takes_few_steps(monkeypatch):
    table, steps = readings([6000]), []
    limits = {0: WHOLE, 1: WHOLE, 2: Limit(), 3: WHOLE}
    cells, groups = table.iloc[:, 1:].to_numpy(float), table["machine"].to_numpy()
    rows = SequenceFitter()(cells, np.zeros(4, np.int64), groups, limits, time=0, period=(0, 1e5))
    walk = Context.walk

    def counted(*arguments):
        for step in walk(*arguments):
            steps.append(len(step[0]))
            yield step

    monkeypatch.setattr(Context, "walk", counted)
    new = rows.draw(np.full((1, 4), np.nan), np.array([6000]), limits, np.random.default_rng(0))
    assert len(steps) < 200
    second, meter, heat, count = new.T
    assert np.diff(second).min() >= 1 and np.diff(meter).min() >= 0
    assert np.diff(second).mean() == pytest.approx(3, abs=0.15)
    assert np.corrcoef(heat[1:], heat[:-1])[0, 1] == pytest.approx(0.9, abs=0.04)
    assert (count == np.arange(6000)).all()
    # Where two pieces meet, a step is like any other: that of heat has a deviation of 1.03.
    assert np.diff(heat)[63::64].std() == pytest.approx(1.03, abs=0.2)
    assert np.diff(second)[63::64].std() < np.sqrt(2) + 0.25


@pytest.mark.parametrize("width", [3, 0], ids=["state", "setting"])
def test_a_lasting_value_changes_no_more_often_where_pieces_meet(width):
    rng = np.random.default_rng(0)
    spell = (rng.random(6000) < 0.02).cumsum()
    values = rng.integers(1, 3, 6000).cumsum() % 3 if width else rng.normal(size=6000)
    cells = np.column_stack([np.arange(6000.0) % 600, values[spell]])
    limits = {0: WHOLE} if width else {0: WHOLE, 1: Limit()}
    rows = SequenceFitter(trees=False)(
        cells, np.array([0, width]), np.arange(6000) // 600, limits, time=0, period=(0, 600)
    )
    new = rows.draw(np.full((40, 2), np.nan), np.full(40, 600), limits, rng)
    changes = np.diff(new[:, 1].reshape(40, 600)) != 0
    assert changes.mean() == pytest.approx(0.02, abs=0.007)
    assert changes[:, 63::64].mean() < 0.05


def test_a_rare_final_state_keeps_its_share():
    rng = np.random.default_rng(0)
    lengths = rng.integers(4, 14, 100)
    ill, last = rng.random(lengths.sum()) < 0.4, lengths.cumsum() - 1
    states = ill * 1.0
    states[last[ill[last - 1]][:8]] = 2
    cells = np.column_stack([np.concatenate([np.arange(n) for n in lengths]), states])
    rows = SequenceFitter()(
        cells, np.array([0, 3]), np.arange(100).repeat(lengths), {0: WHOLE}, time=0, period=(0, 600)
    )
    new = rows.draw(np.full((4000, 2), np.nan), np.tile(lengths, 40), {0: WHOLE}, rng)[:, 1]
    last = np.tile(lengths, 40).cumsum() - 1
    assert np.mean(new[last] == 2) == pytest.approx(0.08, abs=0.015)
    assert (new == 2).sum() == (new[last] == 2).sum()
