"""Training rows as blocks: from memory, streamed files, Dask and sparse matrices."""
