"""A streamed fit is the fit in memory, and leaves nothing behind."""

import errno
import tempfile

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import genlearn as gl
from genlearn.io.files import Spool
from genlearn.io.reader import delimited, parquet
from genlearn.io.sources import streaming
from genlearn.io.sources.opening import open_source
from genlearn.table.schema import Reading
from tests.support import mixed_table

N = 3000


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 40_000)
    monkeypatch.setattr(parquet, "CHUNK_CELLS", 1)
    monkeypatch.setattr(streaming, "_KEPT_CELLS", 0)
    monkeypatch.setattr(streaming, "SCREENED_ROWS", 300)
    for module in ("memory", "streaming"):
        monkeypatch.setattr(f"genlearn.io.sources.{module}.reduced_rows", lambda *_: 700)


@pytest.fixture(scope="module")
def table():
    """Sorted, so that classes and levels come late; with empty cells and weights of zero."""
    X, y = mixed_table(n=N, holes=0.05)
    weights = np.random.default_rng(0).integers(3, size=N)
    frame = pl.from_pandas(X).with_columns(outcome=y, weight=weights)
    unweighted = pl.when(pl.col("weight") == 0).then(pl.lit("mauve")).otherwise("colour")
    return frame.with_columns(colour=unweighted).sort("outcome", "colour")


@pytest.fixture(params=["csv", "parquet"])
def files(request, table, tmp_path):
    parts = [table[:0], table[:2200], table[2200:].rename(str.upper)[:, ::-1]]
    for number, part in zip((1, 2, 10), parts, strict=True):
        getattr(part, f"write_{request.param}")(tmp_path / f"part{number}.{request.param}")
    return tmp_path / f"part*.{request.param}"


@pytest.mark.parametrize(
    "make",
    [
        lambda: gl.NaiveBayes(families={"visits": "categorical"}, missing="evidence"),
        lambda: gl.GaussianDiscriminant(shared=False),
        lambda: gl.MixtureDiscriminant(n_components=2, random_state=0),
    ],
    ids=["closed form", "EM", "mixture"],
)
def test_equals_the_fit_in_memory(make, table, files):
    streamed = make().fit(gl.scan_table(files), "Outcome", sample_weight="weight")
    expected = make().fit(table, "outcome", sample_weight="weight")
    assert streamed._model.schema == expected._model.schema
    rows = table.filter(pl.col("weight") > 0)
    np.testing.assert_array_equal(streamed.predict_proba(rows), expected.predict_proba(rows))


def test_blocks_carry_their_rows_numbers_from_the_files_and_from_the_spool(table, files):
    source = open_source(gl.scan_table(files), "outcome", "weight", Reading(), 2)
    for _ in range(3):
        assert source.reduce(lambda block: list(block.rows)) == list(
            np.flatnonzero(table["weight"])
        )


def test_predictions_stream(table, files):
    model = gl.NaiveBayes().fit(table.drop("weight"), "outcome")
    scan = gl.scan_table(files)
    np.testing.assert_allclose(model.predict_proba(scan), model.predict_proba(table), rtol=1e-12)
    np.testing.assert_allclose(model.score_samples(scan), model.score_samples(table), rtol=1e-12)
    assert model.score(scan, "outcome") == model.score(table, "outcome")
    np.testing.assert_allclose(model.impute(scan)["length"], model.impute(table)["length"])


def test_unseen_levels_are_warned_of_once(table, files):
    model = gl.NaiveBayes().fit(table, "outcome", sample_weight="weight")
    with pytest.warns(UserWarning, match="'mauve'") as warnings:
        model.predict(gl.scan_table(files))
    assert len(warnings) == 1


def test_frames_are_the_table_in_pieces(table, files):
    frames = list(gl.scan_table(files).frames())
    assert max(frame.height for frame in frames) < N / 2
    assert_frame_equal(pl.concat(frames), table)


def test_a_sample_is_even_and_repeatable(tmp_path):
    pl.DataFrame({"i": range(50_000)}).write_csv(tmp_path / "t.csv")
    scan = gl.scan_table(tmp_path / "t.csv")
    drawn = scan.sample(1000, 3)["i"]
    assert drawn.is_sorted() and drawn.n_unique() == 1000
    # Each fifth of the rows expects 200, with a standard deviation under 13.
    assert abs(np.bincount(drawn // 10_000) - 200).max() < 50
    assert scan.sample(1000, 3)["i"].equals(drawn)
    assert scan.sample(60_000, 3).height == 50_000


def test_identifiers_are_left_out_as_in_memory(table, tmp_path):
    table.with_columns(id=pl.row_index(), code=pl.format("c{}", pl.row_index())).write_csv(
        tmp_path / "t.csv"
    )
    with pytest.warns(UserWarning, match="Left out.*'id', 'code'"):
        model = gl.NaiveBayes().fit(gl.scan_table(tmp_path / "t.csv"), "outcome")
    expected = gl.NaiveBayes().fit(table, "outcome").predict_proba(table)
    np.testing.assert_array_equal(model.predict_proba(table), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("oops,1,a", "'x' holds 'oops' in row 9002"),
        ("0.5,a", "Row 9002.*ragged"),
        ("0.5,1,2,a", "Row 9002.*ragged"),
        ("0.5,1,A", "'a' and 'A'"),
        ("inf,1,a", "infinite value.*row 9000,"),
    ],
)
def test_a_late_fault_is_found_and_placed(line, message, tmp_path):
    rows = "0.5,1,a\n1.5,2,b\n" * 4500
    (tmp_path / "t.csv").write_text(f"x,n,y\n{rows}{line}\n{rows}")
    with pytest.raises(ValueError, match=message):
        gl.NaiveBayes().fit(gl.scan_table(tmp_path / "t.csv"), "y")


def test_refusals(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n")
    with pytest.raises(ValueError, match="no rows"):
        gl.NaiveBayes().fit(gl.scan_table(tmp_path), "y")
    with pytest.raises(ValueError, match="y must be the name"):
        gl.NaiveBayes().fit(gl.scan_table(tmp_path), [0, 1])
    (tmp_path / "b.csv").write_text("x,z\n1,2\n")
    with pytest.raises(ValueError, match=r"b\.csv.*only one has the column 'y', 'z'"):
        gl.scan_table(tmp_path)


def test_iteration_parses_twice_and_its_spool_has_no_name(files, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    source = open_source(gl.scan_table(files), "outcome", None, Reading(), 2)
    totals = [source.reduce(lambda block: np.nansum(block.cells)) for _ in range(2)]
    for path in tmp_path.glob("part*"):
        path.unlink()
    assert totals == [source.reduce(lambda block: np.nansum(block.cells))] * 2
    assert not list(scratch.iterdir())


def test_a_full_disk_only_slows_the_fit(table, files, monkeypatch):
    def full(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Spool, "append", full)
    source = open_source(gl.scan_table(files), "outcome", None, Reading(), 2)
    with pytest.warns(UserWarning, match="no room.*TMPDIR") as warnings:
        assert [source.reduce(lambda block: len(block.cells)) for _ in range(4)] == [N] * 4
    assert len(warnings) == 1
