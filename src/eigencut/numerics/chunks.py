"""Out-of-core matrices and tables, with map and reduce operations over their rows.

A partition is what one task reads: a slice of a memmap, some row groups of a file, or a Dask
partition. Whatever its size, a mapped function receives it in chunks of a few megabytes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, batched
from typing import Any, NamedTuple

import numpy as np

from eigencut.errors import Message, get_command_text
from eigencut.numerics.parallel import run_parallel
from eigencut.numerics.types import Array

CHUNK_VALUE_COUNT = 2**21
# A table's chunk has as many rows as one of this width, within this factor of CHUNK_VALUE_COUNT.
NARROW_COLUMN_COUNT, MAX_TABLE_CHUNK_FACTOR = 60, 4
FAN_IN = 16  # the number of results that one step of a reduction merges

type Merge[T] = Callable[[list[T]], T]


def get_chunk_row_count(column_count: int) -> int:
    """Return the number of rows in a chunk, allowing each row four values of working memory."""
    return max(1, CHUNK_VALUE_COUNT // (column_count + 4))


def get_table_chunk_row_count(column_count: int) -> int:
    """Return the number of rows in a table's chunk, in which each column has a fixed cost."""
    row_count = get_chunk_row_count(column_count)
    return max(
        row_count, min(MAX_TABLE_CHUNK_FACTOR * row_count, get_chunk_row_count(NARROW_COLUMN_COUNT))
    )


class PartitionExtent(NamedTuple):
    """The row range of a partition."""

    name: str  # of its file or Dask partition, for error messages
    first_row: int
    row_count: int


@dataclass(frozen=True)
class ChunkedMatrix:
    """A matrix or table whose partitions are read by the threads of this process.

    A partition is an array, a DataFrame, or an object with a method that yields DataFrames.
    `values` below is an array from `map_chunks`, with an entry for each row.
    """

    partitions: Sequence[Any]
    extents: Sequence[PartitionExtent]
    column_count: int
    is_table: bool = False
    # Takes a chunk and the index of its first row.
    convert_chunk: Callable[[Any, int], Any] | None = None
    sample: Any = None  # converted rows, if an earlier pass drew a uniform sample

    is_local = True  # whether this process reads the chunks

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return sum(extent.row_count for extent in self.extents), self.column_count

    def map_reduce[T](self, function: Callable[[Any], T], merge: Merge[T]) -> T:
        """Apply `function` to each chunk, and `merge` the results in order, FAN_IN at a time."""
        task = partial(_reduce_chunks, function, merge, self.convert_chunk)
        non_empty = [
            pair for pair in zip(self.partitions, self.extents, strict=True) if pair[1].row_count
        ]
        return self._reduce_tasks(task, non_empty, merge)

    def map_chunks(self, function: Callable[[Any], Array], like: Array) -> Any:
        """Concatenate `function` of each chunk: rows with the dtype and width of `like`."""
        return self._stack_tasks(
            partial(_stack_chunks, function, like[:0], self.convert_chunk), like
        )

    def visit_chunks(self, function: Callable[[Any, slice], object]) -> None:
        """Call `function` with each chunk and its range of rows. The matrix must be local."""

        def visit_partition(partition: Any, extent: PartitionExtent, start: int) -> None:
            for chunk in _read_chunks(partition, extent, self.convert_chunk):
                function(chunk, slice(start, start := start + chunk.shape[0]))

        starts = accumulate((extent.row_count for extent in self.extents), initial=0)
        _run_tasks(visit_partition, zip(self.partitions, self.extents, starts, strict=False))

    def map_partitions[T](self, function: Callable[[Any, Array, int], T], values: Any) -> list[T]:
        """Return `function` of each partition, its slice of `values`, and its index."""
        arguments = zip(
            self.partitions, self.split_values(values), range(len(self.partitions)), strict=True
        )
        return _run_tasks(function, arguments)

    def split_values(self, values: Any) -> list[Any]:
        """Split `values` at the partition boundaries."""
        return np.split(values, np.cumsum([extent.row_count for extent in self.extents])[:-1])

    def cache_values(self, values: Any) -> Any:
        """Return `values` in a form that is computed only once."""
        return values

    def map_values[T](self, function: Callable[[Array], T], values: Any) -> list[T]:
        """Return `function` of each partition's slice of `values`, without reading its rows."""
        return _run_tasks(function, zip(self.split_values(values)))

    def lookup_values(self, table: Array, values: Any) -> Any:
        """Return ``table[values]``."""
        return table[values]

    def _reduce_tasks[T](self, task: Callable[..., T], arguments: list[Any], merge: Merge[T]) -> T:
        batches = batched(arguments, FAN_IN, strict=False)
        results = (result for batch in batches for result in _run_tasks(task, batch))
        return _merge_results(results, merge)

    def _stack_tasks(self, task: Callable[..., Array], like: Array) -> Any:
        stacked = np.empty((self.shape[0], *like.shape[1:]), like.dtype)

        def fill_slice(partition: Any, out: Array, index: int) -> None:
            out[:] = task(partition, self.extents[index])

        self.map_partitions(fill_slice, stacked)
        return stacked


def apply_by_chunk(rows: Any, function: Callable[[Any], Array], like: Array) -> Any:
    """Return ``function(rows)``, computed chunk by chunk if `rows` is a ChunkedMatrix."""
    return rows.map_chunks(function, like) if isinstance(rows, ChunkedMatrix) else function(rows)


def _run_tasks[T](function: Callable[..., T], arguments: Iterable[tuple[Any, ...]]) -> list[T]:
    return run_parallel([partial(function, *args) for args in arguments])


def _merge_results[T](results: Iterable[T], merge: Merge[T]) -> T:
    merged: list[T] = []
    for batch in batched(results, FAN_IN, strict=False):
        merged = [merge([*merged, *batch])] if merged or len(batch) > 1 else list(batch)
    return merged[0]


def _reduce_chunks(
    function: Any, merge: Any, convert: Any, partition: Any, extent: PartitionExtent
) -> Any:
    return _merge_results(map(function, _read_chunks(partition, extent, convert)), merge)


def _stack_chunks(
    function: Any, empty: Any, convert: Any, partition: Any, extent: PartitionExtent
) -> Array:
    return np.concatenate([empty, *map(function, _read_chunks(partition, extent, convert))])


def _read_chunks(partition: Any, extent: PartitionExtent, convert: Any) -> Iterator[Any]:
    """Yield the converted chunks of `partition`, and add its name to any ValueError."""
    first_row = extent.first_row
    try:
        for chunk in (
            _split_rows(partition) if hasattr(partition, "shape") else partition.iter_chunks()
        ):
            yield chunk if convert is None else convert(chunk, first_row)
            first_row += chunk.shape[0]
    except ValueError as error:
        cause = Message(str(error), get_command_text(error))
        raise ValueError(Message(t"In {extent.name}: {cause}")) from None


def _split_rows(rows: Any) -> Iterator[Any]:
    get_step = get_table_chunk_row_count if hasattr(rows, "iloc") else get_chunk_row_count
    step, indexer = get_step(rows.shape[1]), getattr(rows, "iloc", rows)
    return (indexer[start : start + step] for start in range(0, rows.shape[0], step))
