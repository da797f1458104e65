"""Columns that look like spoilt numbers, but are levels as they stand."""

import pytest

import genlearn as gl

UNITS = ["OZ", "OZ", "OZ", "OZ", "LB", "CT", "GA", "QT", "PT", "LT", "ML", "PK"]
SIZES = [f"{at + 2} {unit}" for at, unit in enumerate(UNITS)]


def read(tmp_path, cells):
    (path := tmp_path / "table.csv").write_text("\n".join(["size", *cells * 3]))
    return gl.read_table(path)["size"].to_list()


@pytest.mark.parametrize("cells", [["1", "2", "3", "4", "5+"], [*SIZES, "12", "3 OZ", "9 OZ"]])
def test_they_are_read_as_written(tmp_path, cells):
    assert read(tmp_path, cells) == cells * 3


@pytest.mark.parametrize("cells", [["1", "2", "7", "8", "5+"], [*map(str, range(60, 90)), "90+"]])
def test_a_top_code_beside_greater_or_many_numbers_is_still_refused(tmp_path, cells):
    with pytest.raises(ValueError, match="otherwise numbers"):
        read(tmp_path, cells)


DIAGNOSES = [*map(str, range(390, 460)), "250.83", "250.1", "250.10", "V58", "V45.81", "E888"]


def test_lettered_codes_make_the_numbers_beside_them_codes(tmp_path):
    assert read(tmp_path, DIAGNOSES) == DIAGNOSES * 3
    table, classes = {"diagnosis": DIAGNOSES * 4}, [code == "250.10" for code in DIAGNOSES] * 4
    model = gl.NaiveBayes().fit(table, classes, sample_weight=[50] * len(classes))
    assert model.predict({"diagnosis": ["250.1", "250.10"]}).tolist() == [False, True]


@pytest.mark.parametrize("words", [["V58"], ["high", "low", "none"]])
def test_a_stray_word_among_numbers_is_still_refused(tmp_path, words):
    cells = [*map(str, range(390, 460)), *words]
    with pytest.raises(ValueError, match="otherwise numbers"):
        read(tmp_path, cells)
    with pytest.raises(ValueError, match="otherwise numbers"):
        gl.NaiveBayes().fit({"dose": cells * 2}, [0, 1] * len(cells))
