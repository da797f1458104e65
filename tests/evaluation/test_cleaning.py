import numpy as np
import pandas as pd
import pytest

import genlearn as gl

N = 600


def sales():
    rng = np.random.default_rng(0)
    area = rng.lognormal(4.6, 0.35, N).round()
    town = rng.choice(["London", "Bristol", "Cardiff", "Swansea"], N)
    net = (2000 * area * rng.lognormal(0, 0.1, N)).round()
    fees = rng.integers(500, 9000, N)
    columns = {
        "area": area,
        "net": net,
        "fees": fees,
        "total": net + fees,
        "year": rng.integers(1900, 2020, N),
        "latitude": rng.normal(51.5, 0.2, N).round(3),
        "town": town,
        "country": np.where(np.isin(town, ["London", "Bristol"]), "England", "Wales"),
    }
    table = pd.DataFrame(columns).set_axis(np.arange(N) + 1000)
    table.iloc[50, :4] = 900, 1_800_000, 4000, 1_804_000
    table.iloc[60, 0] = np.nan
    return table


@pytest.fixture(scope="module")
def cleaned():
    table = sales()
    table.iloc[1, 0] *= 100
    table.iloc[2, 1] *= -1
    table.iloc[3, 4] = 9999
    table.iloc[4, 6] = table.iloc[4, 6][:2] + table.iloc[4, 6][3:]
    table.iloc[5, 3] += 7000
    table.iloc[6, 7] = {"England": "Wales", "Wales": "England"}[table.iloc[6, 7]]
    table.iloc[7, [0, 4]] = table.iloc[7, 4], int(table.iloc[7, 0])
    table.iloc[10:22, 5] = 0
    before = table.copy()
    result = gl.clean(table)
    pd.testing.assert_frame_equal(table, before)
    return result


@pytest.mark.parametrize(
    ("row", "column", "reason"),
    [
        (1, "area", "100 times too large"),
        (2, "net", "wrong sign"),
        (4, "town", "misspelt"),
        (5, "total", "breaks total = net + fees"),
        (6, "country", "breaks town -> country"),
        (7, "area", "swapped with year"),
        (7, "year", "swapped with area"),
    ],
)
def test_an_explained_error_gets_its_true_value(cleaned, row, column, reason):
    assert cleaned.table[column].iloc[row] == sales()[column].iloc[row]
    assert (row, column, reason) in cleaned.changes.select("row", "column", "reason").rows()


def test_codes_get_guesses_even_if_repeated(cleaned):
    assert 1900 <= cleaned.table["year"].iloc[3] <= 2020
    assert cleaned.table["latitude"].iloc[10:22].between(51, 52).all()
    assert (3, "9999", "a code for no value") in cleaned.changes["row", "was", "reason"].rows()


def test_all_else_stays_with_the_rare_row_and_the_empty_cell(cleaned):
    assert len(cleaned.changes) == 20
    pd.testing.assert_frame_equal(cleaned.table.iloc[22:], sales().iloc[22:])


def test_a_rare_kind_of_row_keeps_its_own_scale():
    rng = np.random.default_rng(1)
    bulk = np.arange(500) < 10
    amount = (rng.normal(50, 5, 500) * np.where(bulk, 100, 1)).round()
    table = {"kind": np.where(bulk, "pallet", "box"), "amount": amount}
    assert gl.clean(table).changes.is_empty()


def test_rare_amounts_long_tails_and_rare_levels_are_no_errors():
    rng = np.random.default_rng(3)
    table = {
        "claim": rng.lognormal(7, 1, 500).round() * (np.arange(500) < 8),
        "visits": rng.geometric(0.7, 500) - 1,
        "shop": [f"shop {number}" for number in rng.integers(0, 150, 500)],
    }
    result = gl.clean(table)
    assert result.changes.is_empty() and result.doubtful.is_empty()


def test_a_product_is_worked_out_and_a_date_stays_whole():
    rng = np.random.default_rng(4)
    count, price = rng.integers(1, 20, 300), rng.integers(100, 900, 300)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 300), "D")
    table = pd.DataFrame({"count": count, "price": price, "cost": count * price, "day": day})
    table.loc[0, "cost"] += 101
    table.loc[1, "day"] = pd.Timestamp("1900-01-01")
    new = gl.clean(table).table
    assert new["cost"].tolist() == (count * price).tolist()
    assert new["day"][1].year >= 2020 and new["day"][1] == new["day"][1].normalize()


def test_a_top_code_is_listed_and_left():
    rich = np.arange(300) < 12
    income = np.where(rich, 99999, np.random.default_rng(5).integers(500, 4000, 300))
    result = gl.clean({"income": income, "band": np.where(rich, "high", "low")})
    assert result.changes.is_empty() and result.doubtful["row"].to_list() == list(range(12))


def test_an_array_comes_back_as_one():
    x = np.random.default_rng(2).normal(100, 5, (80, 2))
    spoilt = x.copy()
    spoilt[0, 1] *= 1000
    np.testing.assert_allclose(gl.clean(spoilt).table, x)


def test_the_report_lists_changes_and_rules(cleaned, tmp_path):
    gl.report(cleaned, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "swapped with year" in page and "town -&gt; country" in page


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="at least 30"):
        gl.clean(sales().head(10))
    with pytest.raises(ValueError, match="threshold must be"):
        gl.clean(sales(), threshold=90)


def changes_of(table):
    return gl.clean(table).changes.select("row", "column", "now", "reason").rows()


def test_decimals_give_away_another_unit():
    weight = np.random.default_rng(6).normal(70, 15, 400).round()
    weight[:2] = 154.323, 99.208  # 70 and 45 kilograms, in pounds
    result = gl.clean({"weight": weight})
    assert result.changes.select("row", "now", "reason").rows() == [
        (0, "70", "another unit, as pounds for kilograms")
    ]
    assert result.scores["weight"][1] > 10 * result.scores["weight"][2:].max()


def test_decimals_that_are_usual_in_part_of_the_range_stay():
    age = np.random.default_rng(7).integers(1, 80, 600).astype(float)
    age[:9] = 0.17, 0.33, 0.42, 0.5, 0.67, 0.75, 0.83, 0.92, 28.5
    assert changes_of({"age": age}) == []


def test_a_code_among_rare_amounts_is_found():
    snow = np.zeros(500)
    snow[:7] = 9999, 1, 2, 2, 5, 12, 27
    assert changes_of({"snow": snow}) == [(0, "snow", "0", "a code for no value")]


def test_swapped_levels_and_dates_are_put_back():
    rng = np.random.default_rng(8)
    listed = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 500), "D")
    true = pd.DataFrame(
        {
            "kind": rng.choice(["flat", "terrace", "villa"], 500),
            "tenure": rng.choice(["freehold", "leasehold"], 500),
            "listed": listed,
            "sold": listed + pd.to_timedelta(np.append(40, rng.integers(1, 60, 499)), "D"),
        }
    )
    table = true.copy()
    table.iloc[0, 2:] = true.iloc[0, [3, 2]]
    table.iloc[1:5, :2] = true.iloc[1:5, [1, 0]]
    pd.testing.assert_frame_equal(gl.clean(table).table, true)


def test_answers_on_one_scale_are_not_taken_for_swapped():
    contrary = np.arange(400) < 8
    first = np.random.default_rng(9).choice(
        ["agree", "neutral", "disagree"], 400, p=[0.9, 0.08, 0.02]
    )
    second = np.random.default_rng(10).choice(["disagree", "neutral"], 400, p=[0.9, 0.1])
    table = {
        "first": np.where(contrary, "disagree", first),
        "second": np.where(contrary, "agree", second),
        "alive": np.where(contrary, "no", "yes"),
        "dead": np.where(contrary, "yes", "no"),
    }
    assert changes_of(table) == []


def test_short_words_are_misspelt_only_outside_a_series():
    place = ["near bay", "inland", "area_415"] * 60 + ["near ay", "area415"]
    stage = ["stage IIA", "stage III", "stage IIB"] * 60 + ["stage II", "stage IA"]
    changes = changes_of({"place": place, "stage": np.roll(stage, 7)})
    assert [now for _, _, now, _ in changes] == ["near bay", "area_415"]


@pytest.mark.parametrize(
    ("common", "rare"),
    [("other", "mother"), ("asymptomatic", "symptomatic"), ("afferent", "efferent")],
)
def test_a_word_with_another_first_letter_is_only_doubtful(common, rare):
    result = gl.clean({"kind": [rare, *[common, "unknown"] * 40]})
    assert result.changes.is_empty()
    assert result.doubtful["was"].to_list() == [rare]


def test_a_file_s_other_cases_are_listed_as_changes(tmp_path):
    (tmp_path / "towns.csv").write_text("town\nLEEDS\n" + "Leeds\nYork\n" * 20)
    assert changes_of(tmp_path / "towns.csv") == [(0, "town", "Leeds", "misspelt")]


def test_a_sum_that_lacks_a_term_is_listed_and_left():
    rng = np.random.default_rng(11)
    principal, interest = rng.integers(100, 5000, (2, 1000))
    late_fees = rng.integers(15, 60, 1000) * (np.arange(1000) < 18)
    table = {"principal": principal, "interest": interest, "paid": principal + interest + late_fees}
    result = gl.clean(table)
    assert result.changes.is_empty() and set(result.doubtful["row"]) == set(range(18))


def test_zeros_that_bear_each_other_out_stay():
    rng = np.random.default_rng(12)
    calls, minutes = rng.normal(100, 15, 800).round(), rng.normal(150, 50, 800).clip(5).round(1)
    calls[:2], minutes[0] = 0, 0
    assert [row for row, *_ in changes_of({"calls": calls, "minutes": minutes})] == [1]


def masses(*extremes):
    mass = np.random.default_rng(13).normal(80, 12, 600).round(1)
    mass[: len(extremes)] = extremes
    return mass


@pytest.mark.parametrize("extremes", [[371.3], [371.3] * 2, [812.0] * 4, [371.3, 402.9]])
def test_distance_alone_makes_a_number_only_doubtful(extremes):
    result = gl.clean({"mass": masses(*extremes)})
    assert result.changes.is_empty()
    assert result.doubtful["row"].to_list() == list(range(len(extremes)))


def test_among_many_errors_a_far_number_is_one_more_unless_it_is_shared():
    mass = masses(371.3, 371.3, 402.9)
    mass[10:22] *= [-1, 100, 1000] * 4
    assert [row for row, *_ in changes_of({"mass": mass})] == [2, *range(10, 22)]


def test_a_shared_number_that_looks_chosen_is_a_code():
    reasons = [reason for *_, reason in changes_of({"mass": masses(*[444] * 4)})]
    assert reasons == ["a code for no value"] * 4


def test_flags_that_nearly_always_agree_stay():
    died = np.random.default_rng(14).integers(0, 2, 150)
    died[:2] = 0
    relapsed = (np.arange(150) < 2) | died & (np.arange(150) % 2)
    result = gl.clean({"died": died, "relapsed": relapsed, "either": died | relapsed})
    assert result.changes.is_empty() and set(result.doubtful["row"]) == {0, 1}
