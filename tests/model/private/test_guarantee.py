"""The budget adds up, and nothing of the rows gets out but the mechanisms' answers."""

import math
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy

import genlearn as gl
from genlearn.model.private import fitting
from genlearn.model.private.mechanisms import Mechanisms, Purpose, rho_of
from tests.model.private.tables import patients

pytestmark = pytest.mark.filterwarnings("ignore:The budget is too small", "ignore:Over a tenth")


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(fitting, "_STEPS", 2)
    monkeypatch.setattr(fitting, "_LAST_STEPS", 2)


class Tape:
    """Records what the mechanisms are asked and answer, or gives the answers of another tape."""

    def __init__(self, replayed=None):
        self.replayed, self.inputs, self.answers = replayed, [], []

    def fit(self, table, **options):
        def release(_, mechanism, exact):
            earlier = self.replayed
            self.inputs.append(exact)
            self.answers.append(earlier.answers[len(self.answers)] if earlier else mechanism(exact))
            return self.answers[-1]

        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            patch.setattr(Mechanisms, "_release", release)
            model = gl.PrivateDensity(epsilon=8, **options).fit(table)
        self.messages = [str(warning.message) for warning in caught]
        return model


def delta_of(rho, epsilon):
    """Corollary 13 of Canonne, Kamath and Steinke (2020)."""

    def log_delta(a):
        return (a - 1) * (a * rho - epsilon) + a * math.log1p(-1 / a) - math.log(a - 1)

    return math.exp(scipy.optimize.minimize_scalar(log_delta, bounds=(1.001, 1e4)).fun)


@pytest.mark.parametrize(("epsilon", "delta"), [(1, 1e-9), (0.1, 1e-6), (10, 1e-12)])
def test_rho_is_the_largest_that_gives_the_guarantee(epsilon, delta):
    assert 0.999 * delta < delta_of(rho_of(epsilon, delta), epsilon) <= delta * (1 + 1e-6)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (patients(), {}),
        (patients().assign(patient=np.arange(3000) // 4), {"group": "patient", "max_rows": 3}),
        (patients().assign(patient_id=np.arange(3000)), {}),
        (patients()[["age"]], {"domain": {"age": (0, 120)}}),
        (patients(0), {}),
    ],
)
def test_the_costs_sum_to_the_budget(table, options):
    spent = gl.PrivateDensity(epsilon=3, delta=1e-8, **options).fit(table).spent_
    assert spent["share"].sum() == pytest.approx(1, abs=1e-8)
    # A Gaussian mechanism costs its squared sensitivity over twice its variance.
    counts = spent[spent["step"] != "selection"]
    costs = options.get("max_rows", 1) ** 2 / (2 * counts["noise"] ** 2)
    np.testing.assert_allclose(counts["rho"], costs, rtol=1e-9)
    assert 0.49e-8 < delta_of(spent["rho"].sum(), 3) + spent["delta"].sum() <= 1.000001e-8


def test_no_mechanism_runs_beyond_the_budget():
    mechanisms = Mechanisms(1.0, 1e-9, 1, 0)
    mechanisms.counts(np.array([5]), Purpose("rows", (), 0.6 * mechanisms.rho))
    with pytest.raises(RuntimeError, match="overspend"):
        mechanisms.counts(np.array([5]), Purpose("rows", (), 0.6 * mechanisms.rho))


def test_the_noise_has_its_scale_and_no_seed():
    mechanisms, draws = Mechanisms(1.0, 1e-9, 2, 0), []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        draws.append(mechanisms.counts(np.zeros(2000, int), Purpose("rows", (), 0.005)).counts)
    assert np.std(draws) == pytest.approx(2 / math.sqrt(2 * 0.005), rel=0.08)
    assert abs(np.corrcoef(draws)[0, 1]) < 0.15


def mixed(table):
    """With the types that hold levels, and those that say nothing."""
    table = table.assign(ward=table["state"].astype("category"), key=np.arange(len(table)) // 2)
    return table.astype({"state": object, "weight": object})


def strangers():
    table = patients(40, seed=1).assign(state="Secret", age=10**15, smoker=True)
    table = mixed(table)
    table["weight"] = [np.inf, "Secret", {"a": 1}, None, "\ud800"] * 8
    table["state"] = [1.5, "Secret\0", [1], True, pd.NaT] * 8
    return table


@pytest.mark.parametrize(
    ("options", "n"), [({}, 40), ({"group": "key"}, 40), ({"domain": {"state": ["ill"]}}, 0)]
)
def test_recorded_answers_give_the_same_model_from_another_table(tmp_path, options, n):
    first, options = Tape(), {"group": False} | options
    second = Tape(first)
    models = first.fit(mixed(patients(1500)), **options), second.fit(strangers()[:n], **options)
    for name, model in zip("ab", models, strict=True):
        gl.save(model, tmp_path / name)
    assert first.inputs != second.inputs and len(first.inputs) == len(second.inputs)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert pickle.dumps(models[0]) == pickle.dumps(models[1])
    assert first.messages == second.messages


ODD_ROWS = [
    "Total,Total,Total,Total,Total,Total",
    '1e400,"1,5",maybe,ILL,2020-01-01 \u0661\u0662:30,x',
    "007,12.3456789,,7,13/02/2020 25:61,x",
    "-3",
]


@pytest.mark.parametrize("row", ODD_ROWS)
def test_one_row_of_a_file_moves_each_count_by_one_and_changes_nothing_else(tmp_path, row):
    path = tmp_path / "rows.csv"
    patients(600).assign(note="none").to_csv(path, index=False)
    first = Tape()
    before = pickle.dumps(first.fit(path))
    path.write_text(path.read_text() + row + "\n", encoding="utf-8")
    second = Tape(first)
    model = second.fit(gl.scan_table(path))
    assert pickle.dumps(model) == before and first.messages == second.messages
    assert_within_sensitivity(model, first, second, 1)


def test_a_workbook_is_refused(tmp_path):
    pl.DataFrame(patients(5).to_dict("list")).write_excel(tmp_path / "rows.xlsx")
    with pytest.raises(ValueError, match="Save the table as CSV"):
        gl.PrivateDensity().fit(tmp_path / "rows.xlsx")


def test_a_person_of_many_rows_moves_each_count_by_at_most_the_bound():
    table = patients(1200).assign(patient=2**60 + np.arange(1200) // 8 * 2)
    person = patients(300, seed=1).assign(patient=2**60 + 1)
    first, options = Tape(), {"group": "patient", "max_rows": 3}
    first.fit(table, **options)
    second = Tape(first)
    model = second.fit(pd.concat([person[:100], table, person[100:]]), **options)
    assert first.inputs[0] == [450] and second.inputs[0] == [453]
    assert_within_sensitivity(model, first, second, 3)


def assert_within_sensitivity(model, first, second, rows):
    spent = pl.DataFrame({name: list(model.spent_[name]) for name in ("step", "rho", "noise")})
    for (step, rho, noise), one, other in zip(
        spent.rows(), first.inputs, second.inputs, strict=True
    ):
        if step == "levels":
            one, other = ([counts.get(key, 0) for key in one | other] for counts in (one, other))
        moved = abs(np.subtract(one, other))
        if step == "selection":
            assert moved.max() <= noise * math.sqrt(2 * rho) * (1 + 1e-9)
        else:
            assert moved.sum() <= rows


@pytest.mark.parametrize("library", [pd, pl])
def test_a_type_that_lists_its_levels_gives_none_away(tmp_path, library):
    wards = ["north"] * 999 + ["Ada Quill"]
    dtype = "category" if library is pd else pl.Enum(["north", "Ada Quill"])
    model = gl.PrivateDensity(epsilon=5).fit(
        library.DataFrame({"ward": library.Series(wards, dtype=dtype)})
    )
    gl.save(model, tmp_path / "model.json")
    new = model.sample(100, rng=0)
    assert set(new["ward"]) == {"north"}
    assert b"Quill" not in pickle.dumps((model, new)) + (tmp_path / "model.json").read_bytes()


def test_a_file_that_cannot_be_read_is_not_quoted(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\n" + "1,2\n" * 200 + "3,4,Ada Quill\n")
    with pytest.raises(ValueError, match="may quote a row") as refusal:
        gl.PrivateDensity().fit(path)
    assert "Quill" not in str(refusal.value) and refusal.value.__context__ is None


def test_people_of_several_rows_are_refused_unless_the_unit_is_stated(seeded_noise):
    table = patients()[["age"]].assign(patient_id=np.arange(3000) // 10, member=["y", "n"] * 1500)
    with pytest.raises(ValueError, match=r'seems to be.*group="patient_id".*group=False'):
        gl.PrivateDensity().fit(table)
    assert "keys" not in set(gl.PrivateDensity(group=False).fit(table).spent_["step"])
    assert "keys" in set(
        gl.PrivateDensity().fit(table.assign(patient_id=range(3000))).spent_["step"]
    )
    new = gl.PrivateDensity(epsilon=5, group="patient_id").fit(table).sample(500, rng=0)
    assert list(new) == list(table) and new["patient_id"].is_unique
    assert new["patient_id"].min() >= 10**8
