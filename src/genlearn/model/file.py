"""Writing and reading the model file. The format is described in docs/model-file.md."""

import dataclasses
import functools
import hashlib
import importlib
import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import limits, migration
from genlearn.core.messages import show
from genlearn.core.migration import VERSION, Build
from genlearn.core.records import RECORDS, Part, built, fields_of
from genlearn.distributions import Univariate
from genlearn.io.codec import UnknownFamilyError, claimed_bytes, decode, encode
from genlearn.io.files import replacing
from genlearn.model.model import Model
from genlearn.table.schema import Schema

FORMAT = "genlearn"
_CONTENT = ("estimator", "options", "model")


# What a file has for its estimator if it holds the result of `gl.fit`.
FIT = "Fit"
# The modules that register records, beyond those that `Model` imports; the commonest first.
_SUBJECTS = (
    "model.protection.levels",
    "model.automatic.table",
    "model.synthesis.identifiers",
    "model.classical.threshold",
    "model.related.tables",
    "model.gan.generator",
    "mixture.factors.family_learners",
    "model.classical.stated",
    "model.private.conditional",
    "model.private.account",
    "fits.fit",
)


def registered(build: Build) -> Build:
    """`build`, after importing subjects until one has registered the record. Most need none."""

    def building(name: str, fields: dict[str, Any]) -> Any:
        for subject in itertools.takewhile(lambda _: name not in RECORDS, _SUBJECTS):
            importlib.import_module(f"genlearn.{subject}")
        return build(name, fields)

    return building


def register_records() -> None:
    for subject in _SUBJECTS:
        importlib.import_module(f"genlearn.{subject}")


class Saved(NamedTuple):
    """The name and options of an estimator, and what it learnt."""

    estimator: str
    options: dict[str, Any]
    model: Model


def _checksum(document: dict[str, Any]) -> str:
    """Of the content and not its bytes, so that other indentation or line ends do no harm."""
    content = json.dumps([document[key] for key in _CONTENT], sort_keys=True, allow_nan=False)
    return hashlib.sha256(content.encode()).hexdigest()


def _size(value: Any) -> int:
    """The bytes of the arrays within a value, which is what they take once loaded."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, Mapping):
        value = tuple(value.values())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | Schema):
        value = tuple(fields_of(value).values())
    return sum(map(_size, value)) if isinstance(value, tuple) else 0


def write_model(saved: Saved, path: str | os.PathLike[str]) -> None:
    limits.require_small_file(path, _size(saved.model))
    document = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": saved.estimator,
        "options": {name: encode(value) for name, value in saved.options.items()},
        "model": encode(saved.model),
    }
    document["checksum"] = _checksum(document)
    content = json.dumps(document, allow_nan=False).encode() + b"\n"
    limits.require_small_file(path, len(content))
    with replacing(path) as file:
        file.write(content)


def _document(path: str | os.PathLike[str]) -> dict[str, Any]:
    limits.require_small_file(path, Path(path).stat().st_size)
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a genlearn model file, or is damaged: it is not valid JSON ({error})."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{path} is not a genlearn model file: its "format" is not "{FORMAT}".')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} is damaged: its version is {show(version)}.")
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer genlearn. This one reads up to "
            f"version {VERSION}: upgrade genlearn."
        )
    return document


def read_file(path: str | os.PathLike[str], families: Iterable[type[Univariate]] = ()) -> Saved:
    document = _document(path)
    read = functools.partial(
        decode,
        build=migration.builder(document["version"], registered(built)),
        families=tuple(families),
    )
    try:
        if document["checksum"] != _checksum(document):
            raise ValueError("Its content does not match its checksum.")
        size = claimed_bytes([list(document["options"].values()), document["model"]])
        if size > limits.FILE_BYTES:
            raise ValueError(f"Its arrays claim {size:,} bytes.")
        options = {name: read(value) for name, value in document["options"].items()}
        model = read(document["model"])
        if document["estimator"] != FIT:
            Model.check(model)
    except UnknownFamilyError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"It lacks or misnames {error}." if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged. {cause} Restore it, or train again.") from None
    return Saved(
        str(document["estimator"]), migration.options_of(document["version"], options, model), model
    )


def read_model(path: str | os.PathLike[str], *needs: Callable[..., Part]) -> Saved:
    """The model of a table, for a command that `needs` one of some abilities."""
    saved = read_file(path)
    if saved.estimator == FIT:
        raise ValueError(f"{path} holds the fit of one distribution. Open it with gl.load.")
    if needs and saved.estimator == "RelatedDensity":
        raise ValueError(f"{path} models related tables. Draw them with sample --scale 1.")
    if needs and not any(map(saved.model.has, needs)):
        # The model of one column leaves other questions to that of its whole table.
        if any(map(saved.model.whole.has, needs)):
            return saved._replace(model=saved.model.whole)
        saved.model.part(needs[0], f"The {show(saved.estimator)} in {path}")
    return saved
