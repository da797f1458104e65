"""The commands `study` and `compare`."""

import pytest

import genlearn as gl


def test_study_gives_the_table_of_the_library(genlearn):
    line = "study gamma shape=2 rate=0.5 --sizes 10,40 --repeats 200 --epsilon shape=0.5 --seed 4"
    options = {"sizes": [10, 40], "repeats": 200, "epsilon": {"shape": 0.5}, "rng": 4}
    expected = gl.study(gl.Gamma(shape=2, rate=0.5), **options)
    assert genlearn(f"{line} --json").json == expected.to_dict()
    assert genlearn(line).out == f"{expected}\n"


@pytest.mark.parametrize(
    ("words", "truths"),
    [
        ("normal mean=-1,variance=2", [-1, 2]),
        ("normal mean=-1 variance=2 --fixed mean=-1", [2]),
        ("exponential rate=2 --family normal", [0.5, 0.25]),
        ("multinomial trials=5 probabilities=0.2,0.8", [0.2, 0.8]),
        ("multivariate_normal mean=1,2 covariance=[[3,1],[1,4]]", [1, 2, 3, 1, 4]),
    ],
)
def test_study_reads_any_family(genlearn, words, truths):
    table = genlearn(f"study {words} --sizes 20 --repeats 20 --json").json["table"]
    assert [row["truth"] for row in table] == pytest.approx(truths)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("gama", "Did you mean 'gamma'"),
        ("gamma shape=2", "Give rate"),
        ("gamma 2 1", "takes shape=VALUE rate=VALUE, not '2'"),
        ("gamma shape=2 scale=1", "no parameter 'scale'"),
        ("poisson rate=a", "rate needs a number"),
        ("poisson rate=1 rate=2", "twice"),
        ("poisson rate=-1", "rate must be"),
        ("poisson rate=1 --sizes ten", "--sizes needs a whole number"),
    ],
)
def test_a_mistaken_study_is_one_message(genlearn, words, cause):
    assert cause in genlearn(f"study {words}").error


def test_compare_prices_decisions_by_the_loss_file(genlearn):
    line = "compare penguins.csv --target species --models lda,svm --sizes 30,90 --repeats 2"
    table = genlearn(f"{line} --loss loss.csv --json").json["table"]
    assert [row["model"] for row in table] == ["lda"] * 4 + ["svm"] * 4
    assert all(row["error"] < 0.2 for row in table)
    assert any(row["cost"] > row["error"] for row in table)
    assert "30% of the test cells emptied" in genlearn(line).out
    assert "Did you mean 'species'" in genlearn("compare penguins.csv --target specie").error
