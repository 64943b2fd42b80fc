"""Out-of-core inputs: large memmaps, Parquet files and Dask collections, read in row chunks."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from eigencut.config.options import Options
from eigencut.errors import Message
from eigencut.numerics.chunks import (
    ChunkedMatrix,
    PartitionExtent,
    get_chunk_row_count,
    get_table_chunk_row_count,
)

if TYPE_CHECKING:  # imported on use, so that clustering an array does not load them
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

MAX_IN_MEMORY_CHUNKS = 32  # a memmap or a single file of at most this size is loaded whole
_CHUNKS_PER_PART = 4  # small row groups are combined into parts of about this size
_PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def open_chunks(data: Any, options: Options) -> ChunkedMatrix | None:
    """Return `data` as a chunked matrix if it is processed out of core, and otherwise None."""
    if isinstance(data, np.memmap):
        is_chunked = data.ndim in (1, 2) and exceeds_memory_limit(len(data), data[:1].size)
        return _split_memmap(data) if is_chunked and not options.in_memory_option else None
    if isinstance(data, str | os.PathLike) and (files := list_parquet_files(Path(data))):
        data = open_parquet_chunks(Path(data), files)
    elif "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data):
        data = _wrap_dask_collection(data)
    if not isinstance(data, ChunkedMatrix):
        return None
    if option := options.in_memory_option:
        message = Message(
            t"{option} needs every row in memory, but Dask collections and Parquet files are read "
            t"in chunks. Omit the option, or load the data into an array or a DataFrame."
        )
        raise ValueError(message)
    if 0 in data.shape:
        raise ValueError(f"The data is empty: its shape is {data.shape}.")
    return data


def exceeds_memory_limit(row_count: int, column_count: int) -> bool:
    """Return whether clustering a matrix of this shape in memory would take over about 1 GB."""
    return row_count > MAX_IN_MEMORY_CHUNKS * get_chunk_row_count(column_count)


def _split_memmap(data: np.memmap) -> ChunkedMatrix:
    rows = np.asarray(data[:, None] if data.ndim == 1 else data)
    chunk_size = get_chunk_row_count(rows.shape[1])
    parts = [rows[start : start + chunk_size] for start in range(0, len(rows), chunk_size)]
    name = str(data.filename or "the memmap")
    extents = [PartitionExtent(name, i * chunk_size, len(part)) for i, part in enumerate(parts)]
    return ChunkedMatrix(parts, extents, rows.shape[1])


def _wrap_dask_collection(data: Any) -> ChunkedMatrix:
    import dask
    from dask.delayed import delayed

    from eigencut.numerics.dask_chunks import DaskChunkedMatrix, validate_row_order

    if getattr(data, "ndim", None) not in (1, 2):
        raise ValueError("A Dask collection must be a 1-D or 2-D array, a Series or a DataFrame.")
    is_table = hasattr(data, "iloc") or hasattr(data, "to_frame")
    if data.ndim == 1:
        data = data.to_frame() if is_table else data[:, None]
    if not is_table and data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    parts = list(data.to_delayed() if is_table else data.to_delayed()[:, 0])
    validate_row_order(data)
    lengths = [np.nan] if is_table else data.chunks[0]
    if np.isnan(lengths).any():
        lengths = dask.compute(*map(delayed(len), parts))
    offsets = np.cumsum([0, *lengths]).tolist()
    extents = [
        PartitionExtent(f"partition {i}", offsets[i], int(size)) for i, size in enumerate(lengths)
    ]
    return DaskChunkedMatrix(
        parts, extents, len(data.columns) if is_table else data.shape[1], is_table
    )


def to_dask_chunks(chunks: ChunkedMatrix) -> ChunkedMatrix:
    """Return `chunks` with its parts read on Dask workers. Parts must be cheap to serialize."""
    from dask.delayed import delayed

    from eigencut.numerics.dask_chunks import DaskChunkedMatrix

    parts = [delayed(part, traverse=False) for part in chunks.partitions]
    return DaskChunkedMatrix(**vars(replace(chunks, partitions=parts)))


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of one Parquet file."""

    path: Path
    group_indices: list[int]
    partition_keys: dict[str, str | None]  # from Hive-style directory names such as year=2020
    batch_size: int
    excluded_columns: tuple[str, ...] = ()

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows with all stored columns and the partition keys."""
        import pyarrow as pa

        from eigencut.inputs.arrow import normalize_types

        with _open_parquet(self.path) as file:
            for batch in file.iter_batches(self.batch_size, self.group_indices, use_threads=False):
                for key, value in self.partition_keys.items():
                    if key not in batch.schema.names:
                        column = pa.array([value], pa.string()).dictionary_encode()
                        batch = batch.append_column(key, column.take(np.zeros(len(batch), "i1")))
                yield normalize_types(batch)

    def iter_chunks(self) -> Iterator[pd.DataFrame]:
        """Yield DataFrames without the excluded columns. A stored index becomes the index."""
        from eigencut.inputs.arrow import convert_arrow_table

        for batch in self.iter_batches():
            frame = convert_arrow_table(batch, use_threads=False)
            yield frame.drop(columns=list(self.excluded_columns), errors="ignore")


def list_parquet_files(path: Path) -> list[Path]:
    """List the Parquet files at or below `path`, except names that start with "." or "_"."""
    return [
        file
        for file in (path.rglob("*") if os.path.isdir(path) else [path])
        if file.suffix.lower() in _PARQUET_SUFFIXES
        and not any(name.startswith((".", "_")) for name in file.relative_to(path).parts)
        and not os.path.isdir(file)
    ]


def open_parquet_chunks(root: Path, files: list[Path]) -> ChunkedMatrix:
    """Return `files` under `root` as one chunked table, reading only their footers."""
    parts, extents, column_count = [], [], 0
    for path in sorted(files, key=_get_natural_sort_key):
        try:
            with _open_parquet(path) as file:
                footer = file.metadata
        except ValueError as error:
            raise ValueError(f"In {path}: {error}") from None
        if footer.num_rows == 0:
            continue
        groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
        value_count = sum(g.column(j).num_values for g in groups for j in range(g.num_columns))
        column_count = max(column_count, round(value_count / footer.num_rows))  # expands vectors
        chunk_size, batch_size = (
            get_chunk_row_count(column_count),
            get_table_chunk_row_count(column_count),
        )
        partition_keys = _parse_partition_keys(path.relative_to(root).parent)
        offsets = np.cumsum([0, *(group.num_rows for group in groups)]).tolist()
        group_to_part = [offset // (_CHUNKS_PER_PART * chunk_size) for offset in offsets]
        for _, members in groupby(range(len(groups)), group_to_part.__getitem__):
            indices = list(members)
            start, stop = offsets[indices[0]], offsets[indices[-1] + 1]
            parts.append(RowGroups(path.absolute(), indices, partition_keys, batch_size))
            extents.append(PartitionExtent(str(path), start, stop - start))
    return ChunkedMatrix(parts, extents, column_count, is_table=True)


def _parse_partition_keys(directory: Path) -> dict[str, str | None]:
    """Return the percent-decoded ``key=value`` components of the relative path `directory`."""
    pairs = (name.split("=", 1) for name in directory.parts if "=" in name)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


@contextmanager
def _open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:  # without buffer_size, each row group would be loaded whole
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The file cannot be read as Parquet ({error}).") from None


def _get_natural_sort_key(path: Path) -> list[str | int]:
    """Return a key that sorts part.2 before part.10."""
    tokens = re.split(r"([0-9]+)", str(path))
    return [int(token) if i % 2 else token for i, token in enumerate(tokens)]
