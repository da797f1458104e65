"""What a command is given: the values of options, and the tables, losses and priors in files."""

import dataclasses
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from genlearn.cli.options import FileOptions
from genlearn.core.messages import show, warn
from genlearn.io.options import ReadOptions
from genlearn.io.reading import Scan, read_table, scan_table
from genlearn.model.abilities import ClassScorer, Density
from genlearn.model.automatic.regression import Regression
from genlearn.model.file import Saved, read_model
from genlearn.model.model import Model
from genlearn.model.queries.decisions import estimate_priors
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.sampling import has_labels
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Column, Schema, find_column


def column_names(words: Iterable[str] | None, known: Collection[str] = ()) -> list[str]:
    """Names from a repeated option, or between commas unless the whole is a `known` name.

    >>> column_names(["id, site", "weight, kg"], known=["weight, kg"])
    ['id', 'site', 'weight, kg']
    """
    listed = ([word] if word in known else word.split(",") for word in words or ())
    return list(dict.fromkeys(name.strip() for names in listed for name in names))


def assignments(words: Iterable[str] | None, option: str, form: str) -> dict[str, str]:
    """`NAME=VALUE` pairs, repeated or between commas. Only a name may hold `=` or a comma.

    >>> assignments(["<=50K=0.7, >50K=0.3", "a, b=0"], "--priors", "CLASS=SHARE")
    {'<=50K': '0.7', '>50K': '0.3', 'a, b': '0'}
    """
    found: dict[str, str] = {}
    pair = r"(.+?)=([^=,]+)(?:,|$)"
    for word in words or ():
        if re.sub(pair, "", word):
            raise ValueError(f"{option} takes {form}, not {word!r}.")
        for name, value in re.findall(pair, word):
            if name.strip() in found:
                raise ValueError(f"{option} names {name.strip()!r} twice.")
            found[name.strip()] = value.strip()
    return found


def number(word: str, option: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(f"{option} needs a number, not {word!r}.") from None


def whole_number(word: str, option: str) -> int:
    if not word.isdecimal():
        raise ValueError(f"{option} needs a whole number, not {word!r}.")
    return int(word)


def auto_or_number(word: str | None, option: str) -> str | float | None:
    if word is None or word == "auto":
        return word
    return int(word) if word.isdecimal() else number(word, f"{option}, unless auto,")


def class_shares(words: list[str] | None) -> dict[str, float] | list[float] | None:
    """`--priors`, by name or in the order of the classes."""
    if not words:
        return None
    if not any("=" in word for word in words):
        return [number(share, "--priors") for share in ",".join(words).split(",")]
    named = assignments(words, "--priors", "CLASS=SHARE")
    return {label: number(share, "--priors") for label, share in named.items()}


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


def read_loss(path: Path | None, files: FileOptions | None = None) -> Any:
    """`--loss`, as the library takes it."""
    if path is None:
        return None
    if path.suffix.lower() != ".json":
        from genlearn.io.reading import read_losses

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
