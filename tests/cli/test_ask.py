import pytest
from pytest import approx

import genlearn as gl
from tests.cli.running import in_subprocess
from tests.cli.test_app import WITH_MODULES


def test_an_event_gets_the_librarys_probability(genlearn):
    line = "ask model.json --of species=Adelie --of species=Gentoo --given bill_length_mm=45.."
    event, given = {"species": ["Adelie", "Gentoo"]}, {"bill_length_mm": (45, None)}
    expected = gl.load("model.json").probability(event, given)
    record = genlearn(line, "--json").json
    assert (record["probability"], record["stderr"]) == (approx(expected), 0)
    assert genlearn(line).out.splitlines() == [
        "The probability of species = Adelie or Gentoo given bill_length_mm at least 45",
        f"  {expected:.6g}",
    ]


def test_a_column_gets_its_distribution_without_scikit_learn(genlearn, penguins):
    line = "ask model.json --of body_mass_g --given species=Gentoo --json"
    result = in_subprocess(line, program=WITH_MODULES)
    mean = penguins["body_mass_g"][penguins["species"] == "Gentoo"].mean()
    assert result.json["mean"]["value"] == approx(mean, rel=1e-6)
    assert not {"sklearn", "lightgbm", "pandas", "matplotlib"} & set(result.err.split())
    assert "Biscoe" in genlearn("ask model.json --of island").out


def test_a_simulated_answer_says_its_error(genlearn, penguins):
    gl.save(gl.AutoDensity(trees=False, random_state=0).fit(penguins), "density.json")
    record = genlearn("ask density.json --of sex= --json").json
    assert record["probability"] == approx(penguins["sex"].isna().mean(), abs=0.02)
    assert 0 < record["stderr"] < 0.002
    assert "draws" in genlearn("ask density.json --of sex --given year=2008").out


def test_a_regressor_answers_of_its_target_and_given_it(genlearn, penguins):
    table = penguins[["species", "body_mass_g"]].dropna()
    gl.save(gl.AutoRegressor(random_state=0).fit(table, "body_mass_g"), "mass.json")
    record = genlearn("ask mass.json --of body_mass_g --given species=Gentoo --json").json
    assert record["mean"]["value"] == approx(table.groupby("species").mean().iloc[2, 0], rel=0.02)
    record = genlearn("ask mass.json --of species=Gentoo --given body_mass_g=5000.. --json").json
    assert record["probability"] > 0.9


def test_dependence(genlearn):
    pairs = genlearn("ask model.json --dependence --json").json["pairs"]
    assert pairs[0]["other"] == "species"
    assert len(genlearn("ask model.json --dependence --of sex --of island").out.splitlines()) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Ask something"),
        ("--of iland", "Did you mean 'island'"),
        ("--of island --given species=Adele", "Did you mean 'Adelie'"),
        ("--of island --given body_mass_g=-5", "probability zero"),
        ("--of island --of sex", "one column"),
        ("--dependence --given sex=male", "Leave --given out"),
    ],
)
def test_mistakes(genlearn, options, message):
    assert message in genlearn(f"ask model.json {options}").error
