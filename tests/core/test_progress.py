import sys

import pytest

from genlearn.core import progress


@pytest.mark.parametrize(
    ("terminal", "patience", "expected"),
    [(True, -1, "Fitting: 1 of 2\r" + " " * 15 + "\r"), (True, 5, ""), (False, -1, "")],
)
def test_only_long_work_in_a_terminal_shows_how_far_it_is(
    capsys, monkeypatch, terminal, patience, expected
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    with progress.task("Fitting", 2) as advance:
        advance()
    assert capsys.readouterr().err == expected
