"""Writing and reading the model file. The format is described in docs/model-file.md."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import limits
from genlearn.core.messages import show
from genlearn.distributions import Univariate
from genlearn.distributions.families import FAMILIES, Catalogue
from genlearn.files.atomic import replacing
from genlearn.models.abilities import Part
from genlearn.models.model import Model
from genlearn.storage import legacy
from genlearn.storage.arrays import claimed_bytes
from genlearn.storage.codec import RECORDS, UnknownFamilyError, decode, encode
from genlearn.tables.schema import Schema

FORMAT = "genlearn"
VERSION = 2
_CONTENT = ("estimator", "options", "model")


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
        value = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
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


def read_saved(path: str | os.PathLike[str], families: Iterable[type[Univariate]] = ()) -> Saved:
    document = _document(path)
    known = Catalogue(FAMILIES | {family.name: family for family in families})
    records = RECORDS | (legacy.FORMAT_1 if document["version"] == 1 else {})
    try:
        if document["checksum"] != _checksum(document):
            raise ValueError("Its content does not match its checksum.")
        size = claimed_bytes([list(document["options"].values()), document["model"]])
        if size > limits.FILE_BYTES:
            raise ValueError(f"Its arrays claim {size:,} bytes.")
        options = {
            name: decode(value, known, records) for name, value in document["options"].items()
        }
        model = decode(document["model"], known, records)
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
    return Saved(str(document["estimator"]), options, model)


def read_model(path: str | os.PathLike[str], *needs: Callable[..., Part]) -> Saved:
    """`read_saved`, for a command that `needs` one of some abilities."""
    saved = read_saved(path)
    if not any(map(saved.model.has, needs)):
        saved.model.part(needs[0], f"The {show(saved.estimator)} in {path}")
    return saved
