"""Personal details are found, and their look-alikes are not."""

import numpy as np
import pytest
from faker import Faker

import genlearn as gl
from genlearn.core.messages import held_warnings
from genlearn.io.tables import open_table
from genlearn.table.personal import kind_of
from tests.support import case

NUMBERS = np.random.default_rng(0).integers(2 * 10**9, 10**10, 30).tolist()


def faked(provider, locale="en_US"):
    faker = Faker(locale)
    faker.seed_instance(0)
    return [getattr(faker, provider)() for _ in range(30)]


def kind(name, values):
    return kind_of(name, open_table({name: values * 3}).column(0), slice(None))


@pytest.mark.parametrize(
    ("name", "provider", "expected"),
    [
        ("x", "email", "email"),
        ("x", "phone_number", "phone"),
        ("x", "ssn", "national_id"),
        ("x", "credit_card_number", "card"),
        ("x", "iban", "account"),
        ("x", "ipv4", "ip_address"),
        ("homeAddress", "address", "address"),
        ("Name", "name", "name"),
        ("doctor", "name", "name"),
        ("Surname", "last_name", "last_name"),
        ("customer_id", "uuid4", "identifier"),
        ("product_name", "color_name", None),
        ("city", "city", None),
        ("x", "date", None),
        ("x", "job", None),
    ],
)
def test_text_is_judged_by_its_form_or_its_name(name, provider, expected):
    assert kind(name, faked(provider)) == expected


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("mobile_no", NUMBERS, "phone"),
        ("NHS number", [*NUMBERS, None], "national_id"),
        ("x", [int(text) for text in faked("credit_card_number") if len(text) < 17], "card"),
        ("revenue", NUMBERS, None),
        ("phone", ["yes", "no"], None),
        ("mobile", list(range(30)), None),
        ("address", ["urban", "rural"], None),
    ],
)
def test_a_name_counts_only_if_the_values_bear_it_out(name, values, expected):
    assert kind(name, values) == expected


def test_people_with_several_rows_get_invented_details_that_stay_with_them():
    table = case("repeat_people")
    with held_warnings():
        density = gl.AutoDensity(trees=False, random_state=0).fit(table)
    assert density.personal_ == {"customer_name": "name", "email": "email", "phone": "phone"}
    new = density.sample(4000, rng=0)
    for name in density.personal_:
        assert not set(new[name]) & set(table[name])
    people = new[list(density.personal_)].drop_duplicates()
    assert len(people) == new[density.group_].nunique() < 2000
    assert new.phone.str.fullmatch(r"\d{3}-\d{3}-\d{4}").all()


def test_the_option_adds_columns_or_turns_the_search_off():
    table = {"kontakt": faked("word") * 2, "x": list(range(60)), "mail": faked("email") * 2}
    with pytest.warns(UserWarning, match="personal details.*'mail'"):
        model = gl.NaiveBayes(personal={"kontakt": "phone"}).fit(table, [0, 1] * 30)
    assert model.personal_ == {"kontakt": "phone", "mail": "email"}
    assert gl.NaiveBayes(personal=None).fit(table, [0, 1] * 30).personal_ == {}
    for option, message in (({"x": "fone"}, "phone"), (["nobody"], "no column"), (3, "must be")):
        with pytest.raises(ValueError, match=message):
            gl.NaiveBayes(personal=option).fit(table, [0, 1] * 30)
