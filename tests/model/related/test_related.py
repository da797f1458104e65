"""New related tables keep their keys, and what depends on what across them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import ks_2samp

import genlearn as gl
from genlearn.model.related import sampling
from tests.model.related.shop import orphans, shop

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def quick(tables, **options):
    return gl.RelatedDensity(trees=False, random_state=0, **options).fit(tables)


@pytest.fixture(scope="module")
def real():
    return shop()


@pytest.fixture(scope="module")
def model(real):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return gl.RelatedDensity(random_state=0).fit(real)


@pytest.fixture(scope="module")
def new(model):
    return model.sample(scale=4, rng=0)


def assert_keys_hold(new):
    assert orphans(new, "orders", ["customer_id"], "customers", ["customer_id"]) == 0
    assert orphans(new, "lines", ["order_id"], "orders", ["id"]) == 0
    assert orphans(new, "customers", ["country"], "countries", ["code"]) == 0
    assert new["customers"]["customer_id"].is_unique().all()
    assert new["orders"]["id"].is_unique().all()
    assert new["lines"].select("order_id", "line_no").is_unique().all()


def test_keys_are_found_and_kept_with_the_types(model, real, new):
    assert sorted(model.keys_) == [
        "customers.country -> countries.code",
        "lines.order_id -> orders.id",
        "orders.customer_id -> customers.customer_id",
    ]
    assert "primary lines.(order_id, line_no)" in model.unique_
    assert_keys_hold(new)
    assert [(name, x.schema) for name, x in new.items()] == [(n, x.schema) for n, x in real.items()]
    assert model.kept_ == ["countries"] and new["countries"].equals(real["countries"])
    assert len(new["customers"]) == 600


def with_orders(tables):
    counts = tables["orders"].group_by("customer_id").len()
    return tables["customers"].join(counts, on="customer_id", how="left").fill_null(0)


def test_children_come_in_the_real_numbers_and_depend_on_their_grandparents(real, new):
    a, b = with_orders(real), with_orders(new)
    assert ks_2samp(a["len"], b["len"]).statistic < 0.08
    assert b.filter(tier="gold")["len"].mean() > 2 * b.filter(tier="plain")["len"].mean()
    lines = new["lines"].join(new["orders"], left_on="order_id", right_on="id")
    lines = lines.join(new["customers"], on="customer_id")
    gold, plain = (lines.filter(tier=x)["amount"].log().mean() for x in ("gold", "plain"))
    assert gold - plain == pytest.approx(1.5, abs=0.3)


def test_orders_and_sums_hold_across_tables(model, new):
    assert "orders.total = sum(lines.amount)" in model.links_
    orders = new["orders"].join(new["customers"], on="customer_id")
    assert (orders["placed"] >= orders["joined"]).all()
    sums = new["lines"].group_by("order_id").agg(pl.col("amount").sum())
    both = new["orders"].join(sums, left_on="id", right_on="order_id")
    assert len(both) == len(new["orders"])
    np.testing.assert_allclose(both["total"], both["amount"], atol=1e-9)


def test_batches_keep_the_keys_and_bound_the_size(model, monkeypatch):
    monkeypatch.setattr(sampling, "_BATCH_ROWS", 1)
    new = model.sample(scale=3, rng=1)
    assert_keys_hold(new)
    assert len(new["customers"]) == 450


def test_given_names_columns_of_a_root(model):
    new = model.sample(0.5, given={"customers.tier": "gold", "country": "FR"}, rng=0)
    assert new["customers"].select("tier", "country").unique().rows() == [("gold", "FR")]
    with pytest.raises(ValueError, match="has parents"):
        model.sample(given={"lines.amount": 3})
    with pytest.raises(ValueError, match="scale must be"):
        model.sample(scale=0)


def test_it_saves_and_pickles_with_no_real_detail(model, real, new, tmp_path):
    gl.save(model, path := tmp_path / "model.json")
    for again in (gl.load(path), pickle.loads(pickle.dumps(model))):
        assert all(table.equals(new[name]) for name, table in again.sample(4, rng=0).items())
    assert "real.person" not in path.read_text() and b"real.person" not in pickle.dumps(model)
    for column in ("email", "customer_id"):
        assert not set(new["customers"][column]) & set(real["customers"][column])


def test_a_level_is_rare_by_its_people_and_not_by_its_parents_or_rows(real, tmp_path):
    busiest = real["orders"]["customer_id"].mode().min()
    theirs = real["orders"].filter(customer_id=busiest)["id"].to_list()
    assert len(theirs) > 5
    label = pl.when(pl.col("order_id").is_in(theirs)).then(pl.lit("telltale"))
    kind = label.otherwise(pl.when(pl.col("line_no") > 1).then(pl.lit("a")).otherwise(pl.lit("b")))
    model = quick(real | {"lines": real["lines"].with_columns(kind=kind)})
    gl.save(model, path := tmp_path / "model.json")
    assert "telltale" not in path.read_text()
    assert set(model.sample(rng=0)["lines"]["kind"]) == {"a", "b"}


def test_a_table_refers_to_itself_and_two_tables_to_each_other():
    rng = np.random.default_rng(0)
    at = np.arange(200)
    staff = pd.DataFrame(
        {
            "id": at + 1,
            "manager_id": np.where(at < 4, np.nan, at // 4),
            "office_id": at % 25 + 1,
            "salary": rng.normal(5000, 300, 200).round() - 400 * np.log2(at + 4).round(),
        }
    )
    heads = np.where(at[:25] < 20, at[:25] + 26, np.nan)
    offices = pd.DataFrame({"id": at[:25] + 1, "head_id": heads, "area": rng.random(25)})
    keys = ["staff.manager_id -> staff.id", "staff.office_id -> offices.id"]
    keys.append("offices.head_id -> staff.id")
    new = quick({"staff": staff, "offices": offices}, keys=keys).sample(2, rng=0)
    people = new["staff"].set_index("id")
    assert (new["staff"].dtypes == staff.dtypes).all()
    assert 0 < people["manager_id"].isna().mean() < 0.1
    place = pd.Series(range(len(people)), people.index)
    managed = people.dropna()
    assert (place[managed["manager_id"]].to_numpy() < place[managed.index].to_numpy()).all()
    led = new["offices"].dropna()
    assert len(led) > 25
    assert (people.loc[led["head_id"], "office_id"].to_numpy() == led["id"].to_numpy()).all()


def test_pairs_are_unique_popularity_is_kept_and_one_to_one_stays_so():
    rng = np.random.default_rng(0)
    users = pl.DataFrame({"user_id": range(200), "age": rng.integers(18, 70, 200)})
    films = pl.DataFrame({"film_id": range(300), "minutes": rng.integers(80, 180, 300)})
    liking = 1 / np.arange(3, 303)
    pairs = {"user_id": rng.integers(200, size=1500)}
    pairs["film_id"] = rng.choice(300, 1500, p=liking / liking.sum())
    profiles = pl.DataFrame({"user_id": range(0, 200, 2), "score": rng.random(100)})
    real = {
        "users": users,
        "films": films,
        "likes": pl.DataFrame(pairs).unique(maintain_order=True),
    }
    new = quick(real | {"profiles": profiles}).sample(rng=0)
    assert new["likes"].is_unique().all() and new["profiles"]["user_id"].is_unique().all()
    assert orphans(new, "likes", ["film_id"], "films", ["film_id"]) == 0
    assert len(new["profiles"]) == pytest.approx(100, abs=15)
    a, b = (x["likes"]["film_id"].value_counts()["count"] for x in (real, new))
    assert ks_2samp(a, b).statistic < 0.12


def test_composite_keys_and_a_second_parent_of_the_same_person(real):
    rng = np.random.default_rng(0)
    addresses = (
        real["customers"].select("customer_id").join(pl.DataFrame({"no": [1, 2]}), how="cross")
    )
    addresses = addresses.with_columns(
        address_id=pl.int_range(pl.len()), floor=rng.integers(9, size=300)
    )
    homes = addresses.filter(no=1).select("customer_id", "address_id")
    orders = real["orders"].join(homes, on="customer_id").drop("total")
    returns = real["lines"].gather_every(3).select("order_id", "line_no")
    tables = real | {"addresses": addresses.drop("no"), "orders": orders, "returns": returns}
    model = quick(tables)
    assert "returns.(order_id, line_no) -> lines.(order_id, line_no)" in model.keys_
    new, columns = model.sample(rng=0), ["order_id", "line_no"]
    assert len(new["returns"]) and orphans(new, "returns", columns, "lines", columns) == 0
    columns = ["customer_id", "address_id"]
    assert len(new["orders"]) > 200 and orphans(new, "orders", columns, "addresses", columns) == 0


def test_rows_without_a_parent_are_counted_and_their_share_is_kept(real):
    lost = pl.when(pl.col("id") % 5 == 0).then(1).otherwise("customer_id").alias("customer_id")
    tables = {"customers": real["customers"], "orders": real["orders"].with_columns(lost)}
    with pytest.warns(UserWarning, match=f"{len(real['orders']) // 5} of the .* have no parent"):
        new = quick(tables).sample(rng=0)
    assert new["orders"]["customer_id"].is_null().mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["order.customer_id -> customers.customer_id"], "unknown table 'order'"),
        (["orders.client -> customers.customer_id"], "column 'client'"),
        (["customers.customer_id -> orders.customer_id"], "orders.customer_id is not unique"),
        (["orders"], "cannot be read"),
        (["orders.id -> twins.id", "twins.id -> orders.id"], "form a cycle"),
    ],
)
def test_bad_keys_get_one_line(real, keys, message):
    with pytest.raises(ValueError, match=message) as caught:
        quick(real | {"twins": real["orders"]}, keys=keys)
    assert "\n" not in str(caught.value)


def test_a_copy_of_a_parents_text_stays_one_and_nobody_writes_to_themselves(real):
    rng, people = np.random.default_rng(0), real["customers"].head(30)
    sender = rng.integers(30, size=300)
    messages = {
        "sender_id": people["customer_id"][sender],
        "recipient_id": people["customer_id"][(sender + rng.integers(1, 30, 300)) % 30],
        "reply_email": people["email"][sender],
    }
    new = quick({"customers": people, "messages": messages}).sample(rng=0)
    sent = new["messages"].join(new["customers"], left_on="sender_id", right_on="customer_id")
    assert len(sent) > 200 and (sent["reply_email"] == sent["email"]).all()
    assert (sent["sender_id"] != sent["recipient_id"]).all()


def test_a_tiny_scale_gives_whole_tables(model, real):
    for seed in range(6):
        assert_keys_hold(new := model.sample(1e-6, rng=seed))
        assert [x.schema for x in new.values()] == [x.schema for x in real.values()]


def test_a_spike_keeps_its_share_among_siblings_that_repeat_values():
    rng = np.random.default_rng(0)
    basket = np.arange(200).repeat(12)
    usual = rng.integers(1, 300, 200)[basket]
    discount = np.where(rng.random(2400) < 0.3, usual, rng.integers(1, 300, 2400))
    items = {"basket_id": basket, "discount": discount * (rng.random(2400) < 0.45)}
    new = quick({"baskets": {"id": range(200)}, "items": items}).sample(2, rng=0)
    assert (new["items"]["discount"] == 0).mean() == pytest.approx(0.55, abs=0.04)
