"""An option takes effect or is refused, and a message offers only options that exist."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genlearn as gl

MASS = "fit penguins.csv -c body_mass_g -f normal"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{MASS} --kind discrete", "--kind chooses"),
        (f"{MASS} --given 0", "--given applies"),
        (f"{MASS} --given 4000 --mean --predict", "--given applies"),
        (f"{MASS} --covariates year --at year=2008,sex=male", "--at names 'sex'"),
        ("fit penguins.csv --lower year --upper year -f normal --event 1", "Leave out --event"),
        ("fit penguins.csv -c sex -f bernoulli", "as in --event "),
        ("sample model.json", "Say how many"),
        ("sample model.json --rows 3 --groups 2", "Say how many"),
        ("synthesize penguins.csv loss.csv -o new --epsilon 0", "--epsilon is for one table"),
        ("study rule.json --level 0.9", "--level is for the study of a family"),
        ("study rule.json --epsilon 0.5", "--epsilon is for the study of a family"),
    ],
)
def test_refused(genlearn, line, words):
    assert words in genlearn(line).error


def test_the_exposure_is_named_in_any_case(genlearn):
    Path("claims.csv").write_text("claims,Years\n1,2\n5,10\n")
    for names in ("--exposure years --at Years=100", "--exposure Years --at years=100"):
        (mean,) = genlearn(f"fit claims.csv -c claims -f poisson {names} --mean --json").json[
            "mean"
        ]
        assert mean["estimate"] == pytest.approx(100 * 6 / 12)


def test_an_audit_refuses_the_options_of_the_other_kind(penguins):
    with pytest.raises(ValueError, match="are for one table"):
        gl.audit({"birds": penguins}, {"birds": penguins}, group="island")
    with pytest.raises(ValueError, match="are for related tables"):
        gl.audit(penguins, penguins, keep=None)


def test_the_offer_to_take_rows_as_independent_works(genlearn):
    rng = np.random.default_rng(0)
    visits = {"patient_id": np.arange(60) // 3, "weight": rng.normal(80, 9, 60).round(1)}
    pd.DataFrame(visits).to_csv("visits.csv", index=False)
    (offer,) = re.findall(r"as independent with (.*)\.", genlearn("clean visits.csv").err)
    result = genlearn(f"clean visits.csv {offer}")
    assert result.status == 0 and "key of groups" not in result.err


def test_a_report_that_cannot_be_written_is_mentioned(genlearn):
    Path("few.csv").write_text("x\n1.5\n2.5\n4.1\n")
    result = genlearn("synthesize few.csv --min-count 1 --no-trees --force --report audit.html")
    assert "audit.html is not written" in result.err and not Path("audit.html").exists()
