"""Arrays within the model file: small ones as lists that people can read, large ones packed."""

import base64
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

KINDS = {"floats": "<f8", "integers": "<i8", "booleans": "?"}
NAMES = {"f": "floats", "i": "integers", "u": "integers", "b": "booleans"}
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
    kind = NAMES[array.dtype.kind]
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
    return sum(claimed_bytes(own) for own in items if isinstance(own, dict | list))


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
