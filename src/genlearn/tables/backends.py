"""Which library a user's table belongs to, so that new rows can be given back in kind."""

import numpy as np


def backend_of(data: object) -> str:
    """The library by name: "numpy", "pandas", "pyarrow", or for all else and files "polars"."""
    if isinstance(data, list | tuple):
        return "polars" if data and isinstance(data[0], dict) else "numpy"
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if isinstance(data, np.ndarray) or ("dask" in libraries and not hasattr(data, "columns")):
        return "numpy"
    if libraries & {"pandas", "dask"}:
        return "pandas"
    return "pyarrow" if "pyarrow" in libraries else "polars"
