import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from genlearn.table.design import Basis
from genlearn.table.formulas import Formula

RNG = np.random.default_rng(0)
LEVELS = {"g": ("a", "b", "c"), "h": ("u", "v")}
CELLS = {
    "x": RNG.uniform(1, 3, 40),
    "z": RNG.normal(size=40),
    "k": np.arange(40.0) % 4,
    "g": np.arange(40.0) % 3,
    "h": np.arange(40.0) // 20,
}
LABELS = {n: pd.Categorical.from_codes(CELLS[n].astype(int), v) for n, v in LEVELS.items()}
FRAME = pd.DataFrame(CELLS | LABELS)


def basis_of(text, cells=CELLS):
    return Basis.of(Formula.parse(text, list(cells)), cells, LEVELS)


@pytest.mark.parametrize(
    "text",
    [
        "x * g + log(x)",
        "g:h",
        "0 + g + x:h",
        "g / x",
        "(x + z + h)**2",
        "bs(x, df=5) + poly(z, 2):h",
        "C(k) + C(g, contr.treatment('b')) + scale(z)",
    ],
)
def test_the_matrix_is_formulaics(text):
    basis, theirs = basis_of(text), formulaic.model_matrix(text, FRAME)
    theirs = theirs.drop(columns="Intercept", errors="ignore").to_numpy().T
    assert_allclose(sorted(basis.lines(CELLS).tolist()), sorted(theirs.tolist()), atol=1e-12)
    first = {name: values[:1] for name, values in CELLS.items()}
    assert_allclose(basis.lines(first), basis.lines(CELLS)[:, :1], atol=1e-12)


def test_names_powers_offsets_and_missing_cells():
    cells = {"a b": np.array([1, 2, np.nan]), "ph.ecog": np.ones(3), "g": np.array([0, 1, 2.0])}
    basis = basis_of("~ I(1 + `a b`^2) + C(g, base='c') + I(g == 'b') + offset(ph.ecog)", cells)
    assert basis.labels == ["I(1 + a b ** 2)", "g=a", "g=b", "I(g == 'b')"]
    assert_allclose(basis.lines(cells), [[2, 5, np.nan], [1, 0, 0], [0, 1, 0], [0, 1, 0]])
    assert basis.offset(cells).tolist() == [1, 1, 1] and basis.bases == {"g": "c"}
    dotted = Formula.parse("log(x) ~ . - k", list(CELLS), taken=["h"])
    assert dotted.columns == Formula.parse(dotted.text, [*CELLS, "more"]).columns == ("z", "g")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("print(x)", "cannot hold"),
        ("I(x.sum())", "cannot hold"),
        ("np.load('x')", "cannot hold"),
        ("{[x for x in z]}", "cannot hold"),
        ("bs(x, df=len(z))", "cannot hold"),
        ("log(x, out=z)", "cannot hold"),
        ("I(x.real)", "no column"),
        ("x +", "cannot be read"),
        ("(x + z + g + h)**40", "more than 20,000"),
        ("bs(x, df=1000000)", "at most 50"),
        ("I(x * 9**9**9)", "not finite"),
        ("log(z)", "not finite where z is -"),
        ("log(g)", "no categories"),
        ("C(g, base='d')", "no level 'd'"),
    ],
)
def test_all_else_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        basis_of(text)


def test_a_dot_may_stand_for_many_columns():
    names = [f"x{j}" for j in range(700)]
    assert Formula.parse("x0 ~ .", names).columns == tuple(names[1:])
