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
