"""An audit fails tables that give people away, passes new people, and shows nobody's values."""

import base64
import json
import re

import numpy as np
import polars as pl
import pytest
from scipy import spatial, stats

import genlearn as gl
from genlearn.evaluation.audit.exposure import odds_p_value
from genlearn.evaluation.audit.neighbours import Metric
from genlearn.evaluation.audit.risks import measure_risks
from genlearn.evaluation.audit.tables import read_alike
from tests.support import HERE


def people(seed, n=400):
    rng = np.random.default_rng(seed)
    columns = {"age": rng.integers(20, 80, n), "district": rng.integers(0, 60, n)}
    columns |= {"height": rng.normal(170, 9, n).round(), "pay": rng.lognormal(10, 0.5, n).round(2)}
    return pl.DataFrame(columns | {"illness": rng.choice(list("abcde"), n)})


def visits(seed, n=120):
    """No row is rare, but a person's rows together are."""
    rng = np.random.default_rng(seed)
    columns = {"patient_id": (1000 * seed + np.arange(n)).repeat(10)}
    columns |= {"week": np.tile(np.arange(10), n)}
    return pl.DataFrame(columns | {name: rng.integers(0, 4, 10 * n) for name in "abc"})


REAL, HELD, FRESH = people(0), people(1, 100), people(2)


def risks(real, other, holdout=None, **options):
    rng = np.random.default_rng(0)
    return measure_risks(read_alike(real, other, holdout, rng, **options), set(), rng)


def failed(*tables, **options):
    return set(risks(*tables, **options).table.filter(safe=False)["risk"])


def jittered(table):
    noise = np.random.default_rng(0).normal(size=(4, len(table)))
    moves = zip(
        ("age", "district", "height", "pay"), noise * [[0.5], [0.5], [0.3], [99]], strict=True
    )
    return table.with_columns(pl.col(name) + move for name, move in moves)


def test_the_tail_is_fishers_noncentral_one():
    expected = stats.nchypergeom_fisher.sf(36, 500, 400, 40, 2)
    assert odds_p_value(37, 400, 3, 100) == pytest.approx(expected)


def test_neighbours_are_those_of_a_plain_search():
    cells, among = (np.random.default_rng(n).random((n, 3)) for n in (300, 700))
    metric = Metric(among, np.zeros(3, int))
    asked, known = metric.points(cells), metric.points(among)
    distances, neighbours = metric.nearest_by_column(cells, among)
    whole = spatial.distance.cdist(asked, known, "cityblock")
    assert distances == pytest.approx(whole.min(axis=1) / 3, abs=1e-8)
    assert metric.two_nearest(cells, among) == pytest.approx(np.sort(whole)[:, :2] / 3, abs=1e-8)
    for j in range(3):
        rest = whole - abs(asked[:, [j]] - known[:, j])
        assert rest[np.arange(300), neighbours[:, j]] == pytest.approx(rest.min(axis=1), abs=1e-8)


@pytest.mark.parametrize("sizes", [(40, 500, 10), (300, 300, 300), (100, 20, 400)], ids=str)
def test_new_people_pass(sizes):
    for seed in range(0, 15, 3):
        assert not failed(*(people(seed + at, n) for at, n in enumerate(sizes)))


def test_noisy_copies_fail_and_say_why():
    result = gl.audit(REAL, jittered(REAL), HELD)
    assert not result.safe and result.copies == 0
    assert {"membership", "inference"} <= set(result.risks.filter(safe=False)["risk"])
    assert "who was in the real table" in str(result) and "'illness'" in " ".join(result.reasons)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["safe"] is False


def test_noisy_copies_of_some_people_or_of_a_small_table_fail():
    assert "membership" in failed(REAL, pl.concat([jittered(REAL[:120]), jittered(FRESH)]), HELD)
    assert "membership" in failed(REAL[:60], jittered(REAL[:60]), HELD[:15])


def measurements(seed, n):
    return np.random.default_rng(seed).normal(size=(n, 8))


def test_near_copies_of_fifteen_people_fail():
    real, held, fresh = measurements(0, 1000), measurements(1, 250), measurements(2, 1000)
    assert not failed(real, fresh, held)
    fresh[:15] = real[:15] + measurements(3, 15) / 20
    assert failed(real, fresh, held) == {"membership"}


def test_new_people_pass_though_some_of_all_people_have_near_twins():
    for seed in range(5):
        rows = measurements(seed, 900)
        rows[:40] = rows[40:80] + measurements(99, 40) / 100
        assert not failed(*np.split(np.random.default_rng(seed).permutation(rows), [400, 800]))


def test_new_people_pass_in_a_single_column():
    assert not failed(*(measurements(*side)[:, :1] for side in enumerate((800, 800, 200))))


def test_without_a_holdout_only_recurring_values_are_checked():
    result = gl.audit(REAL, FRESH)
    assert result.safe and result.risks["risk"].to_list() == ["values"]
    assert "with no holdout" in str(result)
    (reason,) = risks(REAL, FRESH.with_columns(REAL["pay"])).reasons
    assert "Real values recur in 'pay'" in reason and "400 people" in reason
    assert failed(REAL[:10], REAL[:10]) == {"values"}


def test_a_smooth_generator_may_hit_the_rare_values_between_round_ones():
    rng = np.random.default_rng(0)
    smooth = rng.integers(0, 1000, (2, 2000))
    heaped = np.where(rng.random(2000) < 0.9, smooth[0].round(-2), smooth[0])
    assert not failed({"amount": heaped}, {"amount": smooth[1]})


def test_a_real_combination_fails_though_each_value_is_common():
    other = FRESH.with_columns(REAL["age", "district", "height"])
    found = risks(REAL, other, HELD)
    assert "combinations" in found.table.filter(safe=False)["risk"]
    assert any("Rare combinations of 'age', 'district', 'height'" in r for r in found.reasons)


def test_real_people_with_their_rows_shuffled_fail():
    real, held = visits(0), visits(1, 30)
    mixed = (pl.col(name).shuffle(seed).over("patient_id") for seed, name in enumerate("abc"))
    other = real.with_columns(mixed).with_columns(pl.col("patient_id") + 5000)
    assert failed(real, other, held) == {"values", "membership"}
    assert "Real histories recur" in risks(real, other).reasons[0]
    assert not failed(real, visits(2), held)


def test_customers_details_in_new_rows_fail():
    """Each new row has a real customer's details, as release 2's had."""
    real = gl.read_table(HERE / "cases" / "repeat_people.csv")
    other = real.with_columns(pl.col("channel", "amount").shuffle(0)).with_columns(
        pl.col("amount") + 0.01
    )
    for group in ("auto", "email"):
        (reason,) = risks(real, other, group=group).reasons
        assert all(f"'{name}'" in reason for name in ("customer_name", "email", "phone"))
        assert "110 people" in reason


@pytest.mark.parametrize(
    ("name", "form"),
    [("email", "p{}@example.org".format), ("account", lambda i: f"{i * 7_919_000_003 % 10**11}X")],
    ids=["email", "number"],
)
def test_one_real_identifier_is_enough(name, form):
    def named(table, numbers):
        return table.with_columns(pl.Series(name, [form(i) for i in numbers]))

    real = named(REAL, range(1, 401))
    assert not failed(real, named(FRESH, range(401, 801)))
    assert failed(real, named(FRESH, range(400, 800))) == {"values"}


def test_keys_that_count_the_rows_are_no_leak_but_sparse_ones_are():
    assert not failed(REAL.with_row_index("id"), FRESH.with_row_index("id"))
    keys = pl.Series("id", np.random.default_rng(0).choice(20_000, 400, replace=False))
    assert failed(REAL.with_columns(keys), FRESH.with_columns(keys)) == {"values"}


def test_a_poor_holdout_is_remarked_on():
    real = visits(0)
    shared = risks(real.filter(pl.col("week") < 8), visits(2), real.filter(pl.col("week") >= 8))
    assert "120 of the holdout's 120 people are in the real table" in shared.remarks[0]
    older = risks(REAL, FRESH, people(1).with_columns(pl.col("age") + 50))
    assert "unlike the real table in 'age'" in older.remarks[0]


def test_no_persons_value_is_shown(tmp_path):
    rng = np.random.default_rng(0)
    person = np.append(np.arange(40).repeat(3), [40] * 200)
    real = pl.DataFrame(
        {
            "patient_id": person,
            "job": np.where(person == 40, "astronaut", np.where(person % 2, "clerk", "cook")),
            "pay": np.append(rng.integers(10**5, 10**6, 40), 7_654_321)[person],
            "pulse": rng.normal(70, 9, len(person)).round(4),
        }
    )
    result = gl.audit(real, real)
    gl.report(result, tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    pictures = [base64.b64decode(text).decode() for text in re.findall(r'base64,([^"]+)', page)]
    labels = re.findall(r">([^<]+)</text>", "".join(pictures))
    shown = " ".join([re.sub(r"base64,[^\"]+", "", page), *labels, str(result.to_dict())])
    assert "Not safe" in shown and "clerk" in shown and "astronaut" not in shown
    assert not [value for value in (*real["pay"], *real["pulse"]) if str(value) in shown]
    assert max(result.plot(column="pay").axes[0].get_xlim()) < 2 * 10**6
