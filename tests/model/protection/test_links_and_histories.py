"""Links and histories keep no value that is one person's, however many rows they have."""

import numpy as np
import pandas as pd
import pytest

import genlearn as gl
from genlearn.estimators.base import model_of
from genlearn.model.histories.constraints import trend_of
from genlearn.model.histories.histories import Histories
from genlearn.rules.often_equal import OftenEqual
from genlearn.rules.product import Product
from genlearn.rules.scale import Scale

pytestmark = pytest.mark.filterwarnings("ignore")


def visits(lengths):
    """Each row's person, and their table."""
    rng, person = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    days = rng.integers(18_000, 19_000, len(lengths))[person] + np.arange(len(person)) * 3
    columns = {
        "patient_id": [f"P{number:04}" for number in person],
        "seen": pd.to_datetime(days, unit="D"),
        "income": rng.lognormal(10, 0.4, len(lengths)).round(2)[person],
        "bill": rng.uniform(10, 900, len(person)).round(2),
    }
    return person, pd.DataFrame(columns)


def fitted(table, **options):
    density = gl.AutoDensity(group="patient_id", trees=False, random_state=0, **options)
    return model_of(density.fit(table))


def link_of(table, kind):
    (link,) = (rule for rule in fitted(table).links.rules if isinstance(rule, kind))
    return link


def test_the_ranges_by_level_give_no_extreme_away_and_follow_the_pooled_levels():
    (person, table), rng = visits([30] + [8] * 40), np.random.default_rng(1)
    table["test"] = np.where(person == 0, "Kuru", rng.choice(["a", "b", "c"], len(table)))
    sizes = table.test.map({"Kuru": 4e5, "a": 1, "b": 100, "c": 1e4})
    table["result"] = (sizes * rng.uniform(1, 2, len(table))).round(6)
    link = link_of(table, Scale)
    # The levels are now a, b, c and the pooled one.
    assert (link.low[3], link.high[3], link.mean[3]) == (-np.inf, np.inf, 0)
    assert link.mean[:3] == pytest.approx([1.5, 150, 15_000], rel=0.1)
    low, high = link.low[:3], link.high[:3]
    extremes = np.array([3 * low + high, low + 3 * high]).round(6) / 4
    assert abs(extremes.reshape(-1, 1) - table.result.to_numpy()).min() > 5e-7


def test_one_persons_difference_of_two_columns_is_not_kept():
    person, table = visits([8] * 40)
    table["paid"] = table.bill + np.select([person == 0, person == 1], [31_337.11, -3.5])
    link = fitted(table, links=["paid often equals bill"]).links.rules[0]
    assert isinstance(link, OftenEqual) and 100 < link.gap < 900


@pytest.mark.parametrize(("people", "kept"), [(1, None), (5, 777.0)])
def test_the_result_of_dividing_by_zero_is_kept_if_enough_people_have_it(people, kept):
    person, table = visits([8] * 60)
    table["nights"] = np.random.default_rng(1).integers(1, 30, len(table)) * (person >= people)
    table["rate"] = (table.bill / table.nights).round(4).where(table.nights > 0, 777.0)
    assert link_of(table, Product).undefined == kept


@pytest.mark.parametrize("weight", [None, 9])
def test_the_shortest_and_longest_histories_are_not_kept(weight):
    table = visits([2, 37] + [9, 10, 11, 12] * 8)[1]
    density = gl.AutoDensity(group="patient_id", time="seen", trees=False, random_state=0)
    density.fit(table, sample_weight=weight and np.full(len(table), weight))
    assert model_of(density).part(Histories).lengths.tolist() == [9, 12]


def test_no_histories_are_learnt_from_two_people():
    assert fitted(visits([30, 30] + [1] * 40)[1], time="seen").find(Histories) is None


def test_a_grid_of_times_needs_min_count_people():
    times, lengths = np.tile([0.0, 31.0, 59.0], 8), np.full(8, 3)
    assert trend_of(times, lengths, 1.0, True, 8).grid.tolist() == [0, 31, 59]
    assert not len(trend_of(times, lengths, 1.0, True, 9).grid)
