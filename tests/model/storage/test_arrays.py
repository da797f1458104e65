import base64
import json
import zlib

import numpy as np
import pytest

from genlearn.io.codec import decode_array, encode_array

RNG = np.random.default_rng(0)
SQUARES = RNG.normal(size=(7, 5, 5))


@pytest.mark.parametrize(
    "array",
    [
        SQUARES,
        SQUARES + SQUARES.mT,
        SQUARES[:, ::2].T,
        np.tile([np.nan, np.inf, -np.inf, -0.0, 5e-324], 20),
        np.array([np.nan, -np.inf, -0.0]),
        RNG.integers(-(2**63), 2**63 - 1, 100),
        RNG.random((9, 11)) < 0.5,
        np.eye(8, dtype=bool),
        np.empty((0, 3)),
    ],
)
def test_every_bit_comes_back(array):
    again = decode_array(json.loads(json.dumps(encode_array(array), allow_nan=False)))
    assert (again.dtype, again.shape) == (array.dtype, array.shape)
    assert again.tobytes() == array.tobytes() and again.flags.c_contiguous


def test_it_reads_what_the_manual_describes():
    text = base64.b64encode(zlib.compress(np.array([1, 2, 3], "<f8").tobytes())).decode()
    record = {"type": "floats", "shape": [2, 2], "symmetric": True, "bytes": text}
    assert decode_array(record).tolist() == [[1, 2], [2, 3]]


@pytest.mark.parametrize("change", [{"shape": [10**12]}, {"shape": [200]}, {"planes": "AAAA"}])
def test_a_wrong_claim_is_refused(change):
    with pytest.raises(ValueError, match="array"):
        decode_array(encode_array(SQUARES) | change)
