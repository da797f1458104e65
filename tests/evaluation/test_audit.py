"""An audit passes new rows of the same source, and flags copies and shifts."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genlearn as gl
from tests.support import mixed_table

TABLE = mixed_table(n=2400, holes=0.05)[0]
REAL, NEW, HELD = TABLE[:800], TABLE[800:1600], TABLE[1600:]


def noisy(table):
    noise = np.random.default_rng(0).normal(scale=0.003, size=(2, len(table)))
    return table.assign(length=table["length"] + noise[0], width=table["width"] + noise[1])


def warned(result, text):
    return any(text in warning for warning in result.warnings)


def test_new_rows_of_the_same_source_pass():
    result = gl.audit(REAL, NEW, HELD)
    assert result.detected == pytest.approx(0.5, abs=0.05)
    assert result.closer == pytest.approx(0.5, abs=0.06)
    assert result.copies < 0.01 and result.notes == ()
    assert gl.audit(REAL, NEW).closer is None


def test_closer_takes_equally_many_of_each():
    assert gl.audit(TABLE[:1400], HELD, TABLE[1400:1600]).closer == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("holdout", [HELD, HELD[:200], None], ids=["equal", "small", "none"])
def test_a_copy_is_flagged_also_with_slight_noise(holdout):
    exact, near = gl.audit(REAL, REAL[::-1], holdout), gl.audit(REAL, noisy(REAL), holdout)
    assert exact.copies == 1 and warned(exact, "exact copies")
    assert near.copies < 0.01 and warned(near, "too near")
    if holdout is HELD:
        assert min(exact.closer, near.closer) > 0.95


def test_rows_that_must_repeat_are_not_called_copies():
    levels = pd.DataFrame(np.random.default_rng(0).choice(list("abc"), (900, 3)), columns=[*"xyz"])
    result = gl.audit(levels[:300], levels[300:600], levels[600:])
    assert (result.copies, result.closer, result.warnings) == (1, 0.5, ())


def test_a_shifted_column_is_named_and_measured():
    shifted = NEW.assign(length=NEW["length"] + 1.5)
    result = gl.audit(REAL, shifted)
    first = result.columns.row(0, named=True)
    assert result.detected > 0.7 and first["column"] == "length"
    expected = stats.ks_2samp(REAL["length"].dropna(), shifted["length"].dropna()).statistic
    assert first["distance"] == pytest.approx(expected)
    assert first["other_empty"] == shifted["length"].isna().mean()
    assert warned(result, "distributed differently: 'length'.")


def test_new_levels_empty_cells_and_lost_relations_are_named():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 600))
    real = pd.DataFrame({"a": x[0], "b": x[0] + x[1] / 2, "c": rng.choice(["u", "v"], 600)})
    other = real.assign(b=rng.permutation(real["b"]), c=rng.choice(["u", "w", None], 600))
    result = gl.audit(real, other)
    pair = result.pairs.row(0, named=True)
    assert (pair["first"], pair["second"]) == ("a", "b")
    assert pair["real"] == pytest.approx(stats.spearmanr(real["a"], real["b"]).statistic)
    unseen = result.columns.filter(column="c")["unseen"].item()
    assert unseen == pytest.approx((other["c"].dropna() == "w").mean())
    assert warned(result, "share of empty cells: 'c'") and warned(result, "'a' and 'b'")


def test_a_broken_link_is_counted():
    parts = np.random.default_rng(0).integers(1, 999, (2, 600))
    table = pd.DataFrame({"parts": parts[0], "labour": parts[1], "total": parts.sum(axis=0)})
    other = table[300:].assign(total=table["total"][300:] + 7 * (np.arange(300) < 30))
    result = gl.audit(table[:300], other)
    assert [share for link, share, _ in result.links.rows() if "+" in link] == [0.1]
    assert warned(result, "10.0% of the other rows break a link")


def test_columns_are_matched_by_name_and_real_identifiers_are_noted():
    real = REAL.assign(patient_id=[f"P{i}" for i in range(800)])
    other = NEW.assign(patient_id=[f"P{i}" for i in range(790, 1590)], extra=1)
    result = gl.audit(real, other.drop(columns="visits").iloc[:, ::-1])
    text = " ".join(result.notes)
    assert len(result.columns) == 4 and result.detected < 0.56
    assert "lacks them: 'visits'" in text and "alone has them: 'extra'" in text
    assert "10 of its values in the other table are real" in text


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (NEW[:3], "other has 3 rows"),
        (NEW.add_prefix("new_"), "no column in common"),
        (NEW.assign(length="long"), "In the other table: Column 'length' must hold numbers"),
        (np.zeros((20, 2)), "real has 5 columns and other has 2"),
    ],
)
def test_tables_that_cannot_be_compared_say_why(other, cause):
    with pytest.raises(ValueError, match=cause):
        gl.audit(REAL, other)


def test_odd_columns_reach_the_page_as_text(tmp_path):
    dates = pd.date_range("2024-01-01", periods=60, freq="7h")
    table = pd.DataFrame({"<b>$x$": ["<i>", "b"] * 30, "when": dates, "one": 1, "none": np.nan})
    result = gl.audit(table[::2], table[1::2].assign(none=2.0))
    gl.report(result, tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x$" in page and "<i>" not in page
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["rows"]["other"] == 30
    assert len(result.plot().axes) == 4
