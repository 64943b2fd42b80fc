"""Fitting of a `TableEncoder` to a table in chunks, in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from eigencut.errors import capture_warnings
from eigencut.inputs.tables.columns import expand_columns
from eigencut.inputs.tables.encoder import TableEncoder
from eigencut.inputs.tables.fitting import SAMPLE_SIZE, fit_table, hash_rows, resample_by_count
from eigencut.inputs.tables.selection import is_row_number
from eigencut.inputs.tables.subspace import GroupFinder
from eigencut.numerics.chunks import ChunkedMatrix
from eigencut.numerics.sampling import select_lowest_hashes
from eigencut.numerics.types import Array, FloatArray, IndexArray


@dataclass(frozen=True)
class TableStatistics:
    """A row sample and exact column statistics. Neither depends on the chunk boundaries."""

    sample: pd.DataFrame  # the distinct rows with the lowest hashes, indexed by hash
    row_counts: Array  # occurrences of each sampled row
    totals: pd.DataFrame  # min, max and sum of each integer column
    missing_counts: pd.Series

    @classmethod
    def from_chunk(cls, chunk: pd.DataFrame) -> Self:
        """Compute the statistics of one chunk."""
        columns = expand_columns(chunk)
        frame = pd.DataFrame({name: column.array for name, column in columns.items()}, copy=False)
        hashes = _hash_cells(columns)
        rows, row_counts = select_lowest_hashes(hashes, SAMPLE_SIZE)
        integer = frame.select_dtypes("integer", exclude="timedelta").astype(float)
        totals = pd.DataFrame({"min": integer.min(), "max": integer.max(), "sum": integer.sum()})
        sample = frame.iloc[rows].set_axis(hashes[rows]).copy()  # consolidated, for faster merges
        return cls(sample, row_counts, totals, frame.isna().sum())

    @classmethod
    def merge_chunks(cls, chunks: list[Self]) -> Self:
        """Combine the statistics of several chunks."""
        sample = pd.concat([chunk.sample for chunk in chunks])
        # Concatenation loses the categorical dtype if the chunks' categories differ.
        categorical_names = chunks[0].sample.select_dtypes("category").columns
        counts = np.concatenate([chunk.row_counts for chunk in chunks])
        rows, row_counts = select_lowest_hashes(sample.index.to_numpy(), SAMPLE_SIZE, counts)
        totals = pd.concat([chunk.totals for chunk in chunks]).groupby(level=0)
        return cls(
            sample.iloc[rows].astype(dict.fromkeys(categorical_names, "category")),
            row_counts,
            totals.agg({name: name for name in ("min", "max", "sum")}),
            pd.concat([chunk.missing_counts for chunk in chunks]).groupby(level=0).sum(),
        )


def _hash_cells(columns: dict[str, pd.Series]) -> IndexArray:
    """Return a 64-bit hash of each row of `columns`. pandas hashes those that are not floats."""
    floats, others = [], {}
    for name, column in columns.items():
        if column.dtype in (np.float32, np.float64):
            floats.append(column.to_numpy())
        else:
            others[name] = (column.map(str) if column.dtype == np.dtype(object) else column).array
    hashes = [hash_rows(floats)] if floats else []
    if others:
        hashes.append(pd.util.hash_pandas_object(pd.DataFrame(others), index=False).to_numpy())
    return np.sum(hashes, axis=0)


def fit_chunked_table(
    chunks: ChunkedMatrix,
    scale: bool | Literal["auto"],
    columns: Sequence[str] | None,
    find_groups: GroupFinder | None,
) -> tuple[TableEncoder, FloatArray, tuple[str, ...]]:
    """Return the result of `fit_table` for a row sample of `chunks`."""
    statistics = chunks.map_reduce(TableStatistics.from_chunk, TableStatistics.merge_chunks)
    sample = statistics.sample.iloc[resample_by_count(statistics.row_counts)].reset_index(drop=True)
    n, row_numbers = chunks.shape[0], np.arange(len(sample))
    may_exclude = columns is None and sample.shape[1] > 1
    for name, (low, high, total) in statistics.totals.iterrows():
        is_range = high - low == n - 1 and np.isclose(total, n * (low + high) / 2, rtol=1e-12)
        if is_range and may_exclude and is_row_number(name, row_numbers):
            sample[name] = row_numbers  # sampled row numbers are no longer consecutive
    # Invalid cells are reported during encoding, when their row numbers are known.
    with capture_warnings():
        return fit_table(sample, scale, columns, statistics.missing_counts, None, find_groups)
