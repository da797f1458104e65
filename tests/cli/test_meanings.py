"""What the commands take columns and targets for."""

import numpy as np
import pandas as pd
import pytest

from tests.support import HERE


@pytest.fixture
def orders(genlearn):
    rng, n = np.random.default_rng(0), 60
    days = pd.date_range("2021-01-01", periods=n, freq="5D")
    table = pd.DataFrame({"day": days.strftime("%Y%m%d"), "gift": rng.integers(2, size=n)})
    table["at"] = [f"{hour}:{minute:02}" for hour, minute in rng.integers((8, 0), (20, 60), (n, 2))]
    table["kg"] = np.append(rng.normal(9, 1, n - 5).round(1), [-999] * 5)
    table.assign(price=rng.integers(100, 900, n) * 10).to_csv("orders.csv", index=False)


def test_train_regresses_a_quantity_and_show_says_what_columns_mean(genlearn, orders):
    trained = genlearn("train orders.csv --target price --folds 0 -o m.json --json")
    assert trained.json["estimator"] == "AutoRegressor"
    assert "'price' is a quantity" in trained.err and "-999" in trained.err
    day, gift, at, kg = genlearn("show m.json --json").json["columns"]
    assert (day["kind"], day["written"]) == ("date", "YYYYMMDD")
    # The stored limit lies between the fifth and the sixth earliest day.
    assert "2021-01-21" <= day["range"][0] <= "2021-01-26"
    assert (gift["kind"], gift["levels"]) == ("category", [0, 1])
    assert (at["kind"], kg["codes"]) == ("time of day", [-999])
    assert "code -999" in genlearn("show m.json").out
    predicted = genlearn("predict m.json orders.csv")
    assert len(predicted.rows) == 60 and not predicted.err


def test_kinds_overrides_every_guess(genlearn, orders):
    kinds = "--kinds day=number,gift=number,at=category,kg=number,price=category"
    trained = genlearn(f"train orders.csv -t price --folds 0 --no-trees -o m.json --json {kinds}")
    assert trained.json["estimator"] == "AutoClassifier" and "-999" not in trained.err
    found = [column["kind"] for column in trained.json["columns"]]
    assert found == ["number", "number", "category", "number"]


def test_a_classifier_refuses_prices(genlearn, orders):
    assert "--model regression" in genlearn("train orders.csv -t price --model lda -o m.json").error


def test_new_and_filled_files_keep_their_forms(genlearn, orders):
    new = genlearn("synthesize orders.csv --no-trees -o -").rows
    assert new["at"].str.fullmatch(r"\d\d?:\d\d").all()
    assert pd.to_datetime(new["day"].astype(str), format="%Y%m%d").notna().all()
    filled = genlearn("impute --no-trees", str(HERE / "cases" / "sentinel.csv")).rows["soil_c"]
    assert (filled.between(3.1, 26.3) | (filled == -999)).all()
