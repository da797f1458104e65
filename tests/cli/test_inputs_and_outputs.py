"""Commands lose no file, and read each as its user means it."""

import os
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import genlearn as gl
from genlearn.cli.inputs import read_loss
from genlearn.cli.options import FileOptions
from genlearn.io.files import replacing
from tests.support import HERE

CASES = HERE / "cases"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs the devices of Linux.")


@pytest.fixture
def genlearn(genlearn):
    for name in ("marker_train", "marker_new", "na_class", "small", "loss_thousands"):
        shutil.copy(CASES / f"{name}.csv", ".")
    return genlearn


@pytest.mark.parametrize("report", ["x", "./x", "link"])
def test_two_outputs_cannot_share_a_file(genlearn, report):
    Path("link").symlink_to("x")
    error = genlearn(f"train penguins.csv -t species -o x --report {report}").error
    assert "--output and --report" in error
    assert not Path("x").exists()


@pytest.mark.parametrize("data", ["-", "peng*.csv", "."])
def test_no_input_is_replaced(genlearn, data, monkeypatch):
    before = Path("penguins.csv").read_bytes()
    with Path("penguins.csv").open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "overwrite" in genlearn(f"predict model.json {data} -o penguins.csv").error
    assert Path("penguins.csv").read_bytes() == before


@on_linux
def test_an_open_file_is_written_where_it_stands(genlearn):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        Path("stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        assert genlearn("predict model.json penguins.csv -o stdout").status == 0
    assert Path("log").read_text().startswith("earlier\ndecision,")


def test_a_write_protected_file_stays(genlearn):
    Path("model.json").chmod(0o444)
    before = Path("model.json").read_bytes()
    error = genlearn("train penguins.csv -t species -o model.json").error
    assert "model.json: The file is write-protected" in error
    with pytest.raises(PermissionError, match=r"model\.json"):
        gl.save(gl.load("model.json"), "model.json")
    assert Path("model.json").read_bytes() == before


@on_linux
@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_private_file_is_private_while_it_is_written(tmp_path, mode):
    (path := tmp_path / "private").touch(mode)
    with replacing(path):
        assert all(file.stat().st_mode & 0o777 & ~mode == 0 for file in tmp_path.iterdir())
    assert stat.S_IMODE(path.stat().st_mode) == mode


@on_linux
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx"])
def test_a_full_disk_names_the_output(genlearn, suffix):
    Path(f"out.{suffix}").symlink_to("/dev/full")
    error = genlearn(f"predict model.json penguins.csv -o out.{suffix}").error
    assert error == f"Error: out.{suffix}: No space left on device."


def test_a_failed_rename_names_the_output(tmp_path):
    with pytest.raises(OSError, match=r"out\.csv'$"), replacing(tmp_path / "out.csv"):
        (tmp_path / "out.csv").mkdir()
    assert os.listdir(tmp_path) == ["out.csv"]  # noqa: PTH208


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_brackets_in_the_temporary_folder_and_a_long_name(genlearn, suffix, monkeypatch):
    Path("tmp [1]").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("tmp [1]").absolute()))
    name = "予" * 82 + "." + suffix
    assert genlearn(f"predict model.json penguins.csv -o {name}").status == 0
    assert gl.read_table(name).height == 344


def test_a_model_remembers_its_marker(genlearn):
    genlearn("train marker_train.csv -t y --model lda --empty=-999 --folds 0 -o m.json")
    rows = genlearn("predict m.json marker_new.csv").rows
    np.testing.assert_allclose(rows[["p_a", "p_b"]], [[3 / 7, 4 / 7]])


def test_a_class_that_passes_for_an_empty_cell(genlearn):
    command = "train na_class.csv -t region --model lda --folds 0 -o m.json"
    error = genlearn(command).error
    assert "row 2 of 'na_class.csv', where 'NA'" in error
    assert "--empty ''" in error
    assert genlearn(command + " --empty=").status == 0
    assert genlearn("evaluate m.json na_class.csv --json").json["accuracy"] == 1


def test_names_like_patterns_go_through_every_command(genlearn, penguins):
    names = {"species": "^s$", "island": "^i$", "body_mass_g": "^.*$", "bill_depth_mm": "*"}
    penguins.rename(columns=names).to_csv("odd.csv", index=False)
    assert genlearn("train odd.csv -t ^s$ --model naive -o m.json").status == 0
    assert genlearn("predict m.json odd.csv --keep ^i$").rows.shape == (344, 6)
    assert genlearn("evaluate m.json odd.csv").status == 0
    assert genlearn("impute m.json odd.csv").rows.notna().all(axis=None)
    assert genlearn("sample m.json --rows 9 -o new.parquet").status == 0
    assert set(names.values()) < set(pl.read_parquet("new.parquet").columns)


LOSS = {"good": {"good": 0, "bad": 10}, "bad": {"good": 5, "bad": 0}}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ((CASES / "loss_sep.csv").read_text(), {}, LOSS),
        ((CASES / "loss_title.csv").read_text(), {}, LOSS),
        ("Costs;;\n;good;bad\ngood;0;10,0\nbad;5;0\n", {"decimal": "."}, LOSS),
        ("true,good,bad\ngood,$0,$10\nbad,$5,$0\n", {"units": ["$"]}, LOSS),
        (",1,5\n1,0,2\nNA,3,0\n", {}, {"1": {"1": 0, "5": 2}, "NA": {"1": 3, "5": 0}}),
        ("Costs\n0,1.5\n2,0\n", {"decimal": ","}, [[0, 1.5], [2, 0]]),
    ],
)
def test_a_loss_file_reads_like_any_table(content, options, expected, tmp_path):
    (tmp_path / "loss.csv").write_text(content)
    assert read_loss(tmp_path / "loss.csv", FileOptions(**options)) == expected


def test_thousands_in_a_loss_file(genlearn):
    command = "train small.csv -t outcome --model naive --loss loss_thousands.csv -o m.json"
    assert "--thousands ," in genlearn(command).error
    assert genlearn(command + " --thousands ,").status == 0
    assert gl.load("m.json").loss["bad"] == {"good": 1500, "bad": 0}
