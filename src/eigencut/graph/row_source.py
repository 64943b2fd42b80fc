"""The rows of a fit, with their hashes and transformed points if those fit in memory."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from eigencut.config.resolved import ResolvedConfig
from eigencut.graph.backend import select_backend
from eigencut.graph.feature_transform import FeatureTransform
from eigencut.numerics.chunks import ChunkedMatrix, get_chunk_row_count
from eigencut.numerics.dense import take_rows
from eigencut.numerics.device import to_host
from eigencut.numerics.sampling import MinHashSample, compute_row_hashes
from eigencut.numerics.types import FloatArray, IndexArray, Matrix

MAX_KEPT_CHUNKS = 100  # of transformed points: 0.8 GB in single precision


@dataclass(frozen=True)
class RowSource:
    """Rows in memory or in chunks. Without `points` and `hashes`, each pass reads them again."""

    rows: Any
    transform: FeatureTransform
    config: ResolvedConfig
    weights: FloatArray | None
    hashes: IndexArray | None = None
    points: Any = None  # on the fit's device

    @property
    def is_chunked(self) -> bool:
        """Whether the rows are in chunks."""
        return isinstance(self.rows, ChunkedMatrix)

    def load_points(self) -> Self:
        """Return the source with `points`, unless it is in chunks that are too large or remote."""
        if not self.is_chunked:
            return replace(self, points=transform_rows(self.transform, self.config, self.rows))
        (row_count, column_count), axes = self.rows.shape, self.transform.axes
        width = column_count if axes is None else axes.shape[1]
        is_small = row_count <= MAX_KEPT_CHUNKS * get_chunk_row_count(width)
        if not (is_small and self.rows.is_local and self.transform.is_float32):
            return self
        hashes, points = np.empty(row_count, np.uint64), np.empty((row_count, width), np.float32)

        def store_chunk(chunk: Matrix, rows: slice) -> None:
            hashes[rows] = compute_row_hashes(chunk, self.config.seed)
            points[rows] = to_host(transform_rows(self.transform, self.config, chunk))

        self.rows.visit_chunks(store_chunk)
        return replace(self, hashes=hashes, points=points)

    def draw_points(self, size: int) -> MinHashSample:
        """Return a sample of `size` distinct rows, transformed."""
        if self.hashes is None:
            take = partial(_take_transformed, self.transform, self.config)
            return MinHashSample.from_rows(self.rows, size, self.config.seed, take)
        return MinHashSample.from_hashes(self.points, self.hashes, size, _take_points)


def draw_rows(rows: Any, hashes: IndexArray | None, size: int, seed: int) -> MinHashSample:
    """Return a sample of `size` distinct `rows`, by their `hashes` if those are known."""
    if hashes is None:
        return MinHashSample.from_rows(rows, size, seed)
    return MinHashSample.from_hashes(rows, hashes, size)


def transform_rows(transform: FeatureTransform, config: ResolvedConfig, rows: Any) -> Any:
    """Return the points of `rows`, on the device of `config`."""
    return select_backend(config.device).transform_rows(transform, rows)


def _take_points(points: Any, indices: IndexArray) -> FloatArray:
    is_array = isinstance(points, np.ndarray)
    return take_rows(points, indices) if is_array else to_host(points[indices])


def _take_transformed(
    transform: FeatureTransform, config: ResolvedConfig, rows: Matrix, indices: IndexArray
) -> FloatArray:
    return to_host(transform_rows(transform, config, rows[indices]))
