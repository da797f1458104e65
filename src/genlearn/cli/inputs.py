"""Tables, losses and priors, from the files that a command names."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from genlearn.cli.options import FileOptions
from genlearn.cli.values import assignments, class_shares, column_names, whole_number
from genlearn.core.messages import warn
from genlearn.files.options import ReadOptions
from genlearn.files.reading import read_table
from genlearn.files.scanning import Scan, scan_table
from genlearn.models.abilities import ClassScorer, Density
from genlearn.models.model import Model
from genlearn.models.regression import Regression
from genlearn.queries.given import has_labels
from genlearn.queries.rows import Rows
from genlearn.queries.shift import estimate_priors
from genlearn.storage.file import Saved, read_model
from genlearn.tables.schema import Schema


def read_options(files: FileOptions, kinds: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The keywords of `read_table`. `kinds` holds for columns that the user gave no kind."""
    options = dataclasses.asdict(files)
    ignored = dict.fromkeys(column_names(options.pop("ignore")), "ignored")
    options["kinds"] = {
        **(kinds or {}),
        **assignments(files.kinds, "--kinds", "COL=KIND"),
        **ignored,
    }
    options["skip_rows"] = [
        whole_number(row, "--skip-rows") for row in column_names(files.skip_rows)
    ]
    if files.sheet and files.sheet.isdecimal():
        options["sheet"] = int(files.sheet)
    return options


def read_whole(data: str, files: FileOptions, schema: Schema | None = None) -> pl.DataFrame:
    """The table in memory, read as a model's `schema` says if there is one."""
    return read_table(data, schema=schema, **read_options(files))


def scanned(data: str, files: FileOptions, kinds: Mapping[str, str] | None = None) -> Scan:
    """The table as a stream, which can be read again even if it came from standard input."""
    return scan_table(data, **read_options(files, kinds))


def batches(data: str, files: FileOptions, schema: Schema) -> Iterator[pl.DataFrame]:
    """The table in pieces, read as a model's `schema` says. Other columns stay text."""
    return scanned(data, files).frames(schema)


def read_loss(path: Path | None, files: FileOptions | None = None) -> Any:
    """`--loss`, as the library takes it."""
    if path is None:
        return None
    if path.suffix.lower() != ".json":
        from genlearn.files.losses import read_losses

        return read_losses(path, ReadOptions.of(read_options(files or FileOptions())))
    try:
        loss = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(loss, dict | list):
        raise ValueError(f"{path} must hold {{class: {{action: loss}}}}, or a square array.")
    return loss


def answering(path: Path) -> Saved:
    """A model that gives each row a class, a cluster or a number."""
    saved = read_model(path, ClassScorer, Density, Regression)
    if not has_labels(saved.model):
        raise ValueError(
            f"{path} models a whole table and has no target. Use it with sample, impute or "
            "anomalies. To predict a column, train with --target; for clusters, use cluster."
        )
    return saved


def deciding_model(
    model: Model,
    table: Scan,
    loss: Path | None,
    priors: list[str] | None,
    files: FileOptions,
) -> Model:
    """The model under `--loss` and `--priors`, which may ask for an estimate from `table`."""
    model = model.deciding_by(loss=read_loss(loss, files))
    if priors != ["estimate"]:
        return model.deciding_by(class_shares(priors))
    shares = estimate_priors(Rows(model, table))
    listed = (f"{label}={share:.3f}" for label, share in zip(model.classes, shares, strict=True))
    warn(f"Deciding by the estimated priors {', '.join(listed)}.")
    return model.deciding_by(shares)
