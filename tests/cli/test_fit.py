from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tests.support import case, reference


@pytest.fixture
def lives(genlearn):
    rows = "start,end,died,count,upper\n0,3,1,2,3\n2,9,0,1,\n5,6,1,1,6\n1,8,1,0,8\n"
    Path("lives.csv").write_text(rows)


def test_one_family(genlearn, penguins):
    line = "fit penguins.csv --column body_mass_g --family normal --quantile 0.5 --test"
    result, mass = genlearn(f"{line} --json").json, penguins.body_mass_g
    assert result["params"] == pytest.approx({"mean": mass.mean(), "variance": mass.var(ddof=0)})
    (median,) = result["quantiles"]
    assert [median["low"], median["high"]] == pytest.approx(result["interval"]["mean"])
    assert result["goodness_of_fit"]["p_value"] < 0.01
    text = genlearn(line).out
    assert all(word in text for word in ("95% low", "2 empty cells", "anderson_darling"))


def test_ranking(genlearn):
    result = genlearn("fit penguins.csv --column bill_length_mm --json").json
    assert result["family"] == result["ranking"]["fits"][0]["family"] == "normal_mixture_2"
    assert "Akaike" in genlearn("fit penguins.csv -c bill_depth_mm -f gamma,normal").out


def test_several_columns(genlearn, penguins):
    line = "fit penguins.csv -c bill_length_mm,body_mass_g -f multivariate_normal --json"
    expected = penguins[["bill_length_mm", "body_mass_g"]].dropna().cov(ddof=0).to_numpy()
    assert np.array(genlearn(line).json["params"]["covariance"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "events_per_time"),
    [
        ("--column end --observed died", 3 / 26),
        ("--lower end --upper upper", 3 / 26),
        ("--column end --observed died --weights count", 3 / 21),
        ("--column end --observed died --truncate-below start", 3 / 18),
        ("--column end --truncate-below 1", 4 / 22),
    ],
)
def test_censoring_weights_and_truncation(genlearn, lives, options, events_per_time):
    result = genlearn(f"fit lives.csv --family exponential --json {options}").json
    assert result["params"]["rate"] == pytest.approx(events_per_time)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--column"),
        ("--column ned", "'end'"),
        ("--column start --family gamma", "above 0"),
        ("--lower end", "--upper"),
        ("--column end --observed count", "Recode"),
    ],
)
def test_mistakes(genlearn, lives, options, message):
    assert message in genlearn(f"fit lives.csv {options}").error


def test_covariates(genlearn, penguins):
    line = "fit penguins.csv -c body_mass_g -f normal --covariates species,variance:species"
    asked = "--at species=Gentoo --quantile 0.5 --survival 5000 --mean --side lower"
    result = genlearn(f"{line} {asked} --json").json
    mass = penguins.body_mass_g[penguins.species == "Gentoo"]
    expected = {"mean": mass.mean(), "variance": mass.var(ddof=0)}
    assert result["at"]["params"] == pytest.approx(expected)
    assert result["survival"][0]["estimate"] == pytest.approx(
        stats.norm.sf(5000, mass.mean(), mass.std(ddof=0))
    )
    assert result["mean"][0]["low"] == pytest.approx(result["quantiles"][0]["low"])
    assert result["mean"][0]["high"] == "inf" and len(result["coefficients"]) == 6
    assert "variance[species=Gentoo]" in genlearn(f"{line} {asked}").out
    assert "--at" in genlearn(f"{line} --quantile 0.5").error


def test_exposure(genlearn, lives):
    result = genlearn("fit lives.csv -c died -f poisson --exposure end --json").json
    assert result["params"]["rate"] == pytest.approx(3 / 26)


def test_a_truncated_fit_gives_both_quantiles(genlearn, lives):
    line = "fit lives.csv -c end -f exponential --truncate-below 1 --quantile 0.5"
    result, median = genlearn(f"{line} --json").json, np.log(2) * 22 / 4
    assert result["quantiles"][0]["estimate"] == pytest.approx(median)
    assert result["truncated_quantiles"][0]["estimate"] == pytest.approx(1 + median)
    text = genlearn(line).out
    assert "before truncation" in text and "within the truncation" in text


def test_a_formula(genlearn):
    case("regressions").to_csv("d.csv", index=False)
    expected = reference("regressions")
    line = "fit d.csv --formula y~x*g -f normal --anova --at x=1,g=a --predict"
    result = genlearn(f"{line} --json").json
    assert [row["p_value"] for row in result["anova"]] == pytest.approx(expected["lm_anova_p"])
    assert [*result["prediction"][0].values()] == pytest.approx(expected["lm_new"][::2])
    assert all(word in genlearn(line).out for word in ("p-value", "mean[x:g=b]", "A new value"))
    for response in ("--formula t~x*g", "-c t --formula ~x*g"):
        line = f"fit d.csv {response} -f weibull --observed status --event 2 --ratios --json"
        ratios = [row["estimate"] for row in genlearn(line).json["summary"][1:]]
        assert np.log(ratios) == pytest.approx(expected["survreg_estimate"], rel=1e-5)
    line = "fit d.csv --formula k~x+g -f binomial --fixed trials=n --cluster site --json"
    errors = list(genlearn(line).json["stderr"].values())
    assert errors == pytest.approx(expected["binomial_cluster"])


def test_an_event_holds_beside_a_formula_of_terms_alone(genlearn):
    Path("d.csv").write_text("fit,arm\n0,a\n1,a\n1,a\n1,a\n0,b\n1,b\n")
    result = genlearn("fit d.csv -c fit --event 0 --formula ~arm -f bernoulli --json").json
    assert result["params"]["p[intercept]"] == pytest.approx(np.log(1 / 3))
