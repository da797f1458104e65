"""What a command is given: the values of options, and the tables, losses and priors in files."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from genlearn.cli.options import (
    NO_CLASSES,
    FileOptions,
    assignments,
    class_shares,
    column_names,
    number,
    refuse,
    whole_number,
)
from genlearn.core.messages import show, warn
from genlearn.io.options import ReadOptions
from genlearn.io.reading import Scan, read_table, scan_table
from genlearn.model.abilities import ClassScorer, Density
from genlearn.model.automatic.regression import NumericLoss, Regression
from genlearn.model.file import Saved, read_model
from genlearn.model.model import Model
from genlearn.model.queries.decisions import estimate_priors
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.sampling import has_labels
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Column, Schema, find_column


def conditions(words: Iterable[str] | None, columns: Sequence[Column], option: str) -> Any:
    """A value, a range or a list of levels, by column. Names and levels may both hold `=`.

    >>> columns = [Column("age", "number", "int64"), Column("pay", "category", "text", ("<=50K",))]
    >>> conditions(["age=30..", "pay=<=50K"], columns, "--given")
    {'age': ('30', None), 'pay': ['<=50K']}
    """
    found: dict[str, Any] = {}
    names = [column.name for column in columns]
    for word in words or ():
        if "=" not in word:
            form = "COL=VALUE or COL=LOW..HIGH" if option == "--given" else "COL=LOW..HIGH"
            raise ValueError(f"{option} takes {form}, not {show(word)}.")
        starts = [name for name in names if word.startswith(f"{name}=")]
        name = max(starts, key=len, default=word.partition("=")[0])
        column, text = columns[find_column(name, names)], word[len(name) + 1 :]
        low, dots, high = text.partition("..")
        value: Any = text
        if dots and not any(isinstance(level, str) for level in column.levels):
            value = low or None, high or None
        elif column.kind == "category":
            value = [text]
        elif column.dtype not in TIME_UNITS and re.fullmatch(r"-?[\d.]+ *[-:,] *-?[\d.]+", text):
            raise ValueError(
                f"{option} {show(word)} is neither a number nor a range. Write decimals with a "
                "point, and a range as LOW..HIGH."
            )
        if name not in found:
            found[name] = value
        elif isinstance(value, list) and isinstance(found[name], list):
            found[name] += value
        else:
            raise ValueError(f"{option} names {show(name)} twice. Write a range as LOW..HIGH.")
    return found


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


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None


def read_loss(path: Path | None, files: FileOptions | None = None) -> Any:
    """`--loss`, as the library takes it."""
    if path is None:
        return None
    if path.suffix.lower() != ".json":
        from genlearn.io.reading import read_losses

        return read_losses(path, ReadOptions.of(read_options(files or FileOptions())))
    loss = read_json(path)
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
    if model.has(Regression):
        refuse(NO_CLASSES, priors=priors)
        if loss is None:
            return model
        part = dataclasses.replace(model.part(Regression), loss=NumericLoss.of(numeric_loss(loss)))
        return dataclasses.replace(model, parts=(part, *model.without(Regression).parts))
    model = model.deciding_by(loss=read_loss(loss, files))
    if priors != ["estimate"]:
        return model.deciding_by(class_shares(priors))
    shares = estimate_priors(Rows(model, table))
    listed = (f"{label}={share:.3f}" for label, share in zip(model.classes, shares, strict=True))
    warn(f"Deciding by the estimated priors {', '.join(listed)}.")
    return model.deciding_by(shares)


def numeric_loss(path: Path | None) -> Any:
    """`--loss`, which is a word, two prices, or a JSON file of those."""
    if path is None or path.suffix.lower() == ".json":
        return read_loss(path)
    if str(path) in ("squared", "absolute"):
        return str(path)
    form = "squared, absolute, under=PRICE,over=PRICE or a .json file"
    return {
        k: number(word, "--loss") for k, word in assignments([str(path)], "--loss", form).items()
    }
