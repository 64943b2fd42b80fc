"""A ChunkedMatrix whose tasks run on Dask: on the workers of the active client, if there is one."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any

import dask
import dask.array as da
from dask.delayed import Delayed, delayed

from eigencut.errors import suppress_warnings
from eigencut.numerics.chunks import FAN_IN, ChunkedMatrix, Merge
from eigencut.numerics.parallel import use_threads
from eigencut.numerics.types import Array

# The tasks of the disk and peer-to-peer shuffles, which append rows in order of arrival.
_UNORDERED_SHUFFLE = re.compile(r"(zpartd|shuffle-transfer|hash-join-transfer)-")


@dataclass(frozen=True)
class DaskChunkedMatrix(ChunkedMatrix):
    """Each partition is a `Delayed`, and `map_chunks` returns a lazy Dask array."""

    is_local = False

    def map_partitions[T](self, function: Callable[[Any, Array, int], T], values: Any) -> list[T]:
        pairs = enumerate(zip(self.partitions, self.split_values(values), strict=True))
        return _compute_tasks(_create_tasks(function, [(*pair, index) for index, pair in pairs]))

    def split_values(self, values: Any) -> list[Any]:
        return list(values.to_delayed(optimize_graph=False).ravel())

    def cache_values(self, values: Any) -> Any:
        with _suppress_large_graph_warning():
            return values.persist(optimize_graph=False)

    def map_values[T](self, function: Callable[[Array], T], values: Any) -> list[T]:
        return _compute_tasks(list(map(delayed(function), self.split_values(values))))

    def lookup_values(self, table: Array, values: Any) -> Any:
        return values.map_blocks(table.take, meta=table[:0])

    def _reduce_tasks[T](self, task: Callable[..., T], arguments: list[Any], merge: Merge[T]) -> T:
        tasks = _create_tasks(task, arguments)
        while len(tasks) > 1:
            tasks = [delayed(merge)(list(batch)) for batch in batched(tasks, FAN_IN, strict=False)]
        return _compute_tasks(tasks)[0]

    def _stack_tasks(self, task: Callable[..., Array], like: Array) -> Any:
        tasks = _create_tasks(task, list(zip(self.partitions, self.extents, strict=True)))
        shapes = [(extent.row_count, *like.shape[1:]) for extent in self.extents]
        to_array = partial(da.from_delayed, meta=like[:0])
        return da.concatenate(list(map(to_array, tasks, shapes, strict=True)))


def validate_row_order(collection: Any) -> None:
    """Raise ValueError if the order of the rows of `collection` can differ between computations.

    Comparing passes would not do: they can agree with each other, and not with the caller's.
    """
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    if any(_UNORDERED_SHUFFLE.search(str(name)) for name in names):
        raise ValueError(
            "The Dask collection is shuffled, as by set_index, merge, sort_values or shuffle, so "
            "its row order differs between computations and the labels would belong to other rows. "
            "Call data = data.persist() first, or write it to Parquet and read that."
        )


def _create_tasks(function: Callable[..., Any], arguments: list[Any]) -> list[Delayed]:
    """Return a task per tuple of `arguments`. `function` and its arrays enter the graph once.

    Scattered data is lost with its worker, whereas data in the task graph can be sent again.
    """
    shared_function = delayed(partial(function), traverse=False)
    return [delayed(_run_single_threaded)(shared_function, *args) for args in arguments]


def _run_single_threaded[T](function: Callable[..., T], *args: Any) -> T:
    with use_threads(1):
        return function(*args)


def _compute_tasks(tasks: list[Delayed]) -> list[Any]:
    with _suppress_large_graph_warning():
        return list(dask.compute(*tasks))


def _suppress_large_graph_warning() -> AbstractContextManager[None]:
    """Ignore a client's "Sending large graph". Without a client, tasks run in this context."""
    has_client = dask.config.get("scheduler", None) == "dask.distributed"
    return suppress_warnings(UserWarning) if has_client else nullcontext()
