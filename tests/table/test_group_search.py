"""Finding keys, copies, marks and times, and leaving alone what only looks like them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from genlearn.core.messages import held_warnings
from genlearn.io.tables import open_table
from genlearn.table.frames import as_table
from genlearn.table.group_search import find_grouping
from genlearn.table.grouping import Grouping
from tests.support import case, mixed_table, public_table


def found(frame, **options):
    with held_warnings():
        return find_grouping(as_table(frame), **options)


def shuffled(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def visits(key="member", n=120, each=5):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(n), each)
    return pd.DataFrame(
        {
            key: person + 1,
            "arm": rng.choice(["a", "b", "c"], n)[person],
            "score": rng.normal(size=n).round(3)[person],
            "visit": np.tile(np.arange(each), n),
            "pulse": rng.normal(70, 8, n * each).round(),
        }
    )


@pytest.mark.parametrize("key", ["member", "childid", "id", "PatientNo", "subject_id", "kunde"])
def test_a_key_is_found_with_its_time_and_constant_columns(key):
    grouping = found(shuffled(visits(key)))
    assert grouping == Grouping("key", (key,), "visit", ("arm", "score"), ("score",))


def test_the_time_may_be_dates_held_as_text():
    table = visits().rename(columns={"visit": "seen"})
    table["seen"] = [f"2024-0{month + 1}-15" for month in table.seen]
    table = open_table(shuffled(table))
    assert found(table).time == found(table, time="seen").time == "seen"


def test_it_says_what_it_took_and_how_to_change_that():
    with pytest.warns(
        UserWarning, match="'member' for the key.*'visit' for their time.*group=None"
    ):
        find_grouping(as_table(visits()))
    assert find_grouping(as_table(visits()), None) is None
    assert find_grouping(as_table(visits()), "member", None).time is None


@pytest.mark.parametrize("name", ["town", "product_id", "film", "store", "customer_type_id", "age"])
def test_what_new_rows_will_share_is_no_key(name):
    grouping = found(shuffled(visits(name)).drop(columns="score"))
    assert grouping is None


def test_a_column_that_only_fixes_others_is_a_doubtful_key():
    table = shuffled(visits("ref_x").drop(columns="visit"))
    assert found(table).kind == "doubtful"


def test_copies_are_groups_but_equal_rows_of_few_categories_are_chance():
    table = case("copied_rows")
    grouping = found(table)
    assert grouping.kind == "copies"
    assert len(set(grouping.codes(as_table(table)))) == len(table.drop_duplicates()) == 400
    rng = np.random.default_rng(0)
    votes = (rng.random((600, 1)) < 0.5) ^ (rng.random((600, 14)) < 0.08)
    parts = rng.integers(25, size=(1000, 2))
    assert found(pd.DataFrame(votes).add_prefix("vote")) is None
    assert found(np.column_stack([parts, parts.sum(axis=1)])) is None


@pytest.mark.parametrize("order", [lambda table: table, shuffled])
def test_columns_mark_a_person_whose_key_was_dropped(order):
    table = order(case("new_subjects"))
    rest = table.drop(columns="patient_id")
    grouping = found(rest)
    assert (grouping.kind, grouping.columns) == ("marks", ("age", "height_cm", "weight_kg"))
    codes = pd.Series(grouping.codes(as_table(rest)))
    assert codes.groupby(table["patient_id"]).nunique().max() == 1


def test_a_mark_may_rise_with_the_year():
    table = shuffled(public_table("histories/wages.csv"))
    rest = table.drop(columns=["id", "wage"])
    codes = pd.Series(found(rest).codes(as_table(rest)))
    assert (codes.groupby(table["id"]).nunique() == 1).mean() > 0.75
    assert codes.nunique() > 200


@pytest.mark.parametrize(
    "name", ["larger/credit", "larger/churn", "regression/concrete", "regression/california"]
)
def test_public_tables_of_independent_rows_have_no_groups(name):
    assert found(public_table(f"{name}.csv").iloc[:, :-1]) is None


def test_plain_and_sorted_tables_have_no_groups():
    table = mixed_table(n=1500, holes=0.05)[0].rename(columns={"visits": "age"})
    assert found(table) is None
    assert found(table.sort_values(["colour", "insured", "age"])) is None


def test_a_code_does_not_depend_on_the_type_or_the_part():
    grouping, keys = Grouping("key", ("id",)), [3, 2**60, 2**60 + 1, 3]
    whole = grouping.codes(as_table(pl.DataFrame({"id": keys})))
    assert len(set(whole)) == 3 and whole[0] == whole[3]
    floats = grouping.codes(as_table(pd.DataFrame({"id": [3.0, None, None]})))
    assert floats[0] == whole[0] and len(set(floats)) == 3
    assert grouping.codes(as_table(pl.DataFrame({"other": keys}))) is None


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"member": None}, {"group": "member"}, "'member' is empty in every row"),
        ({}, {"group": "membre"}, "Did you mean 'member'"),
        ({}, {"group": [1, 2]}, "name of a column"),
        ({}, {"time": "arm"}, "'arm' must hold dates or numbers"),
        ({"visit": np.nan}, {"time": "visit"}, "'visit' is empty in every row"),
        ({}, {"group": "visit", "time": "visit"}, "both the group and the time"),
        ({}, {"group": "pulse", "skip": (4,)}, "is the target"),
    ],
)
def test_bad_options_are_refused_with_their_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        find_grouping(as_table(visits().assign(**change)), **options)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (1, "one group only"),
        (np.arange(600), "differs in every row"),
        ([None, *np.arange(599) // 5], "empty in some rows"),
    ],
)
def test_a_named_key_that_cannot_do_its_job_is_pointed_out(keys, message):
    with pytest.warns(UserWarning, match=message):
        find_grouping(as_table(visits().assign(member=keys)), "member")
