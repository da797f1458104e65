import pytest

import genlearn as gl


@pytest.mark.parametrize("extra", ["", "\n"], ids=["regular", "with an empty line"])
def test_a_row_of_separators_gets_no_answer_and_a_warning(tmp_path, extra):
    model = gl.NaiveBayes().fit({"a": [0.0, 1, 5, 6], "b": [0.0, 1, 5, 6]}, [0, 0, 1, 1])
    path = tmp_path / "rows.csv"
    path.write_text(f"a,b\n0,1\n,\n{extra}NA,\n6,5\n")
    with pytest.warns(UserWarning, match="Row 3 of .* no cell filled in") as caught:
        assert model.predict_proba(path)[:, 1].round(2).tolist() == [0, 0.5, 1]
    assert len(caught) == 1
    assert gl.read_table(path).height == 3
