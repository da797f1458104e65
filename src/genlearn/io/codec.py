"""Records, arrays and plain values as strict JSON. Only registered types can come out of a file."""

import base64
import datetime
import functools
import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core.messages import show
from genlearn.core.migration import Build
from genlearn.core.records import NAMES, fields_of
from genlearn.distributions import Univariate
from genlearn.distributions.base import checked
from genlearn.distributions.families import FAMILIES, Catalogue

KINDS = {"floats": "<f8", "integers": "<i8", "booleans": "?"}
_KIND_NAMES = {"f": "floats", "i": "integers", "u": "integers", "b": "booleans"}
_MOST_LISTED = 32


def _is_symmetric(array: NDArray[Any]) -> bool:
    square = array.ndim > 1 and array.shape[-1] == array.shape[-2]
    return square and array.tobytes() == array.mT.tobytes()


def _packed(values: NDArray[Any]) -> dict[str, Any]:
    # By plane, the signs and exponents of smooth values compress. By value, repeats do.
    planes = values.view(np.uint8).reshape(len(values), -1).T
    forms = {"planes": zlib.compress(planes.tobytes(), 3), "bytes": zlib.compress(values.data, 3)}
    name = min(forms, key=lambda name: len(forms[name]))
    return {name: base64.b64encode(forms[name]).decode()}


def encode_array(array: NDArray[Any]) -> dict[str, Any]:
    kind = _KIND_NAMES[array.dtype.kind]
    record: dict[str, Any] = {"type": kind, "shape": list(array.shape)}
    if array.size <= _MOST_LISTED:
        values = array.ravel().tolist()
        return record | {"values": [x if math.isfinite(x) else str(x) for x in values]}
    if _is_symmetric(array):
        record["symmetric"], array = True, array[..., np.tri(array.shape[-1], dtype=bool)]
    return record | _packed(np.ascontiguousarray(array, KINDS[kind]).ravel())


def claimed_bytes(data: Any) -> int:
    """What all arrays within a part of a file say that they will take once unpacked."""
    if isinstance(data, dict) and data.get("type") in KINDS:
        return abs(math.prod(map(int, data["shape"]))) * np.dtype(KINDS[data["type"]]).itemsize
    items = data.values() if isinstance(data, dict) else data
    return sum(claimed_bytes(item) for item in items if isinstance(item, dict | list))


def _inflated(text: str, size: int) -> NDArray[np.uint8]:
    """A file's own claim bounds what is unpacked, and the limit on files bounds all claims."""
    if size <= 0:
        raise ValueError(f"An array claims {size:,} bytes.")
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), size)
    except zlib.error as error:
        raise ValueError(f"An array cannot be unpacked: {error}.") from None
    return np.frombuffer(content, np.uint8)


def decode_array(record: dict[str, Any]) -> NDArray[Any]:
    dtype, shape = np.dtype(KINDS[record["type"]]), record["shape"]
    if "values" in record:
        return np.array(record["values"], dtype).reshape(shape)
    symmetric = record.get("symmetric", False)
    stored = [*shape[:-2], math.comb(shape[-1] + 1, 2)] if symmetric else shape
    size = math.prod(stored) * dtype.itemsize
    if "planes" in record:
        content = _inflated(record["planes"], size).reshape(dtype.itemsize, -1).T
    else:
        content = _inflated(record["bytes"], size)
    values = content.copy("C").view(dtype).reshape(stored)
    if not symmetric:
        return values
    low, high = np.sort(np.indices((shape[-1],) * 2), axis=0)
    return np.asarray(values.take(high * (high + 1) // 2 + low, axis=-1))


_TIMES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


class UnknownFamilyError(ValueError):
    """The file is sound, but names a family that the reader was not given."""


def encode(value: Any, *, pickled: bool = False) -> Any:
    """Plain values stand for themselves; all others become objects with a "type".

    If the result is to be `pickled`, arrays and values of other libraries stay as they are.
    """
    inner = functools.partial(encode, pickled=pickled)
    if isinstance(value, tuple):
        return [inner(item) for item in value]
    if isinstance(value, list):
        return {"type": "list", "items": [inner(item) for item in value]}
    if isinstance(value, Mapping):
        return {"type": "mapping", "items": [inner(pair) for pair in value.items()]}
    if isinstance(value, Univariate):
        family = encode(checked(type(value)), pickled=pickled)
        return family | {"type": "distribution", "parameters": inner(value.params)}
    if isinstance(value, type) and issubclass(value, Univariate):
        # Only a pickle can bring a user's own family with it.
        foreign = pickled and value.name not in Catalogue(FAMILIES)
        foreign |= pickled and FAMILIES.get(value.name, value) is not value
        return {"type": "family", "name": value.name} | ({"class": value} if foreign else {})
    if type(value) in NAMES:
        fields = {name: inner(item) for name, item in fields_of(value).items()}
        return {"type": NAMES[type(value)], **fields}
    return value if pickled else _encode_plain(value)


def _encode_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return encode_array(value) if value.dtype.kind in _KIND_NAMES else encode(value.tolist())
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    for name, time in _TIMES.items():
        if isinstance(value, time):
            return {"type": name, "value": value.isoformat()}
    if isinstance(value, bytes):
        return {"type": "bytes", "value": value.decode("latin-1")}
    if type(value).__name__ in ("Interval", "Period", "UUID"):
        # These levels are matched by their text, so the text is enough to predict.
        return str(value)
    raise ValueError(
        f"{show(value)}, of type {type(value).__name__}, cannot go into a model file. Labels, "
        "levels and options must be made of text, numbers, booleans and dates."
    )


def _family(data: dict[str, Any], families: Mapping[str, type[Univariate]]) -> type[Univariate]:
    if isinstance(family := data.get("class"), type):
        return family
    if data["name"] not in families:
        raise UnknownFamilyError(
            f"The model uses the family {show(data['name'])}, which is not built in. "
            "Load it in Python with gl.load(path, families=[that family])."
        )
    return families[data["name"]]


def decode(data: Any, build: Build, families: Iterable[type[Univariate]] = ()) -> Any:
    """`build` makes each record from its name and its fields. `families` are a user's own."""
    known = Catalogue(FAMILIES | {family.name: family for family in families})

    def value_of(data: Any) -> Any:
        if isinstance(data, list):
            return tuple(map(value_of, data))
        if not isinstance(data, dict):
            return data
        match kind := data["type"]:
            case "bytes":
                return data["value"].encode("latin-1")
            case "float":
                return float(data["value"])
            case "list":
                return list(value_of(data["items"]))
            case "mapping":
                return dict(value_of(data["items"]))
            case "family":
                return _family(data, known)
            case "distribution":
                return _family(data, known)(**value_of(data["parameters"]))
        if kind in KINDS:
            return decode_array(data)
        if kind in _TIMES:
            return _TIMES[kind].fromisoformat(data["value"])
        return build(kind, {name: value_of(item) for name, item in data.items() if name != "type"})

    return value_of(data)
