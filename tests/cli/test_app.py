import dataclasses
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import genlearn as gl
from genlearn.cli import bars, session
from genlearn.cli.options import FileOptions
from genlearn.core import progress
from genlearn.core.kernels.compiling import kernel
from genlearn.core.messages import BatchWarning
from genlearn.core.options import file_setting, option_name, setting, spelled_as
from genlearn.io.files import replacing
from genlearn.io.options import ReadOptions
from tests.cli.running import PROGRAM, in_subprocess

COMMANDS = [path.stem for path in (Path(session.__file__).parent / "commands").glob("[a-z]*.py")]
WITH_MODULES = [
    sys.executable,
    "-c",
    "import sys, genlearn.cli; genlearn.cli.main(); print(*sys.modules, file=sys.stderr)",
]


def test_help_lists_every_command_without_a_heavy_import():
    result = in_subprocess("--help", program=WITH_MODULES)
    listed = [line.split()[0] for line in result.out.partition("Commands:\n")[2].splitlines()]
    assert sorted(listed) == sorted(COMMANDS)
    assert listed[:3] == ["train", "predict", "evaluate"]
    assert not {"numpy", "polars", "numba", "rich"} & set(result.err.split())


def test_predict_reads_a_pipe_and_needs_neither_scikit_learn_nor_scipy_stats(genlearn):
    table = Path("penguins.csv").read_text()
    result = in_subprocess("predict model.json -", program=WITH_MODULES, input=table)
    assert len(result.rows) == 344
    assert not {"sklearn", "scipy.stats", "pandas", "matplotlib", "dask"} & set(result.err.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_its_own_help(genlearn, command):
    result = genlearn(f"{command} --help")
    assert result.status == 0 and f"Usage: genlearn {command}" in result.out


def test_version_and_misspellings(genlearn):
    assert genlearn("--version") == (0, f"genlearn {gl.__version__}\n", "")
    result = genlearn("predcit")
    assert result.status == 2 and "Did you mean 'predict'" in result.err


def test_every_option_of_the_reader_is_offered():
    offered = {field.name for field in dataclasses.fields(FileOptions)}
    assert offered - {"ignore"} == {field.name for field in dataclasses.fields(ReadOptions)}


def test_remedies_name_options_that_the_command_has():
    flags = {"unlabeled": "--unlabeled", "kinds": "--kinds", "n_components": "--components"}
    with spelled_as(flags):
        assert setting("unlabeled", "use") == "--unlabeled use"
        assert file_setting("kinds", {"a b": "date"}) == "--kinds 'a b=date'"
        assert option_name("n_components") == "--components"
        assert setting("max_iter", 5) == "max_iter=5"
    assert setting("unlabeled", "use") == 'unlabeled="use"'
    assert file_setting("skip_rows", [3]) == "skip_rows=[3] (--skip-rows 3)"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict absent.json penguins.csv", "absent.json: No such file"),
        ("predict penguins.csv model.json", "not a genlearn model file"),
        ("predict model.json penguin.csv", "Did you mean 'penguins.csv'"),
        ("predict model.json loss.csv", "no column 'island'"),
        ("predict model.json penguins.csv -o penguins.csv", "would overwrite the input"),
        ("predict model.json penguins.csv -o nowhere/a.csv", "folder does not exist"),
        ("predict model.json penguins.csv -o .", "is a folder"),
        ("predict model.json penguins.csv -o a.xls", ".xlsx"),
        ("predict model.json penguins.csv --keep iland", "Did you mean 'island'"),
        ("predict model.json penguins.csv --skip-rows x", "--skip-rows needs a whole number"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(genlearn, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in genlearn(line).error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("module", "option", "extra"),
    [("xlsxwriter", "-o a.xlsx", "excel"), ("distributed", "--scheduler unused", "dask")],
)
def test_a_missing_extra_is_named(genlearn, monkeypatch, module, option, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f".[{extra}]" in genlearn(f"predict model.json penguins.csv {option}").error


def test_compiling_and_repeated_warnings_are_noted_once(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with session.session(options=()):
        kernel(lambda: 1)()
        for count in (3, 1_200):
            gl.core.messages.warn(BatchWarning(f"{count:,} rows are odd,\nand more.", "odd"))
    compiling, odd = capsys.readouterr().err.splitlines()
    assert compiling.startswith("Note: Compiling")
    assert odd == "Note: 3 rows are odd, and more."


def test_only_long_work_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with session.session(options=()):
        with progress.task("Brief", 2) as advance:
            advance()
        monkeypatch.setattr(bars, "_LONG", -1)
        with progress.task("[b]Long", 2) as advance:
            advance()
    out, err = capsys.readouterr()
    assert "[b]Long" in err and "Brief" not in err and not out


def test_users_text_is_not_obeyed_by_a_terminal(genlearn, penguins, monkeypatch):
    odd = penguins.rename(columns={"sex": "[red]\x1b[2J"}).replace("Gentoo", "\x1b]0;x\x07[/b]")
    odd.to_csv("odd.csv", index=False)
    summary = genlearn("train odd.csv -t species --model naive -o odd.json").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    rows = genlearn("predict odd.json odd.csv").out
    assert r"[red]\x1b[2J" in summary and r"\x1b]0;x\x07[/b]" in rows
    assert not {"\x1b", "\x07"} & set(summary + rows)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes, limits and signals")
class TestWhenOutputFails:
    def test_a_closed_pipe_is_quiet(self, genlearn):
        reading, writing = os.pipe()
        os.close(reading)
        assert in_subprocess("predict model.json penguins.csv", stdout=writing) == (141, "", "")
        os.close(writing)

    def test_a_full_disk_leaves_the_earlier_file(self, genlearn):
        import resource

        genlearn("predict model.json penguins.csv -o out.csv")
        before = {path: path.read_bytes() for path in Path().iterdir()}
        soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, hard))
        try:
            result = genlearn("predict model.json penguins.csv --keep sex -o out.csv")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
        assert "too large" in result.error
        assert {path: path.read_bytes() for path in Path().iterdir()} == before

    def test_ctrl_c_is_no_traceback(self, genlearn):
        os.mkfifo("slow.csv")
        command = [*PROGRAM, "predict", "model.json", "slow.csv", "-o", "out.csv"]
        # A test run in the background would hand down that the signal is ignored.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        signal.signal(signal.SIGINT, before)
        with process, Path("slow.csv").open("w"):
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20)[1].endswith("Interrupted.\n")
        assert process.returncode == 130 and not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("sample absent.json --rows 2000000 -o x.xlsx", "1,048,575 rows"),
        ("synthesize absent.csv --rows 1048576 -o x.xlsx", "1,048,575 rows"),
        (
            "impute penguins.csv --draws 1000000000",
            "from 1 to 10,000",
        ),
    ],
)
def test_a_limit_is_cited_before_the_work(genlearn, line, limit):
    assert limit in genlearn(line).error


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no hangup.")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_to_end_leaves_no_temporary_file(name, tmp_path):
    with pytest.raises(SystemExit), session.session(options=()), replacing(tmp_path / "out.csv"):
        signal.raise_signal(getattr(signal, name))
    assert not list(tmp_path.iterdir())
