"""SIMD kernels for the Euclidean distances from queries to cells of points and to centers.

A probe is a (cell, query) pair: the query is compared with every point of the cell.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from eigencut.graph.neighbors import top_k
from eigencut.graph.neighbors.top_k import MASK_WIDTH, TILE_WIDTH, Neighbors, push_run
from eigencut.numerics.dense import MATMUL_SPEEDUP, allocate_aligned
from eigencut.numerics.jit import inline_kernel, kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.simd import (
    add_pair_products,
    broadcast_scalar,
    convert_to_floats,
    load_vector,
    select_where_less,
    store_vector,
)
from eigencut.numerics.types import FloatArray, IndexArray

MAX_INSERTION_COUNT = 15  # for more neighbors, `select_by_threshold` is faster than insertion
MAX_BUFFERED_DISTANCES = 2**20  # input size of `select_by_threshold` that stays in the cache
LANE_COUNT = 32  # rows that `_assign_rows` processes in one SIMD vector
BATCH_SIZE = 4  # queries that share each read of a tile
RUN_LENGTH = 64  # tiles whose distances are selected from together
CODE_NORM = np.float32(32_700)  # of a quantized point: each value fits int16, and a product int32
MIN_SQ_NORM = np.float32(1e-28)  # below which squares would underflow

type Probes = tuple[IndexArray, IndexArray]  # cells, with equal ones adjacent, and their queries
type TileLayout = tuple[FloatArray, IndexArray, IndexArray, IndexArray, FloatArray]
# The queries' codes as int16 and as int32 pairs, their units and squared norms, and scratch space.
type QueryBatch = tuple[IndexArray, IndexArray, FloatArray, FloatArray]


@dataclass(frozen=True)
class PackedTiles:
    """Cells of points in tiles of TILE_WIDTH points, quantized to 16 bits.

    Each point is stored relative to its cell's origin, in a unit of its own. Rounding thus changes
    a distance by about 10⁻⁵ of the distances to that origin, wherever the cell lies.
    """

    origins: FloatArray
    cell_indptr: IndexArray  # the first point of each cell
    tile_indptr: IndexArray  # the first tile of each cell
    tiles: IndexArray  # an int32 for two int16 coordinates, of shape (tile, pair of axes, lane)
    factors: FloatArray  # each tile's units times -2, and its squared norms; inf in padding lanes

    @classmethod
    def from_points(cls, points: FloatArray, cell_indptr: IndexArray, origins: FloatArray) -> Self:
        """Pack `points`, which must be sorted by cell."""
        tile_indptr = np.concatenate([[0], np.cumsum(-(-np.diff(cell_indptr) // TILE_WIDTH))])
        tiles = allocate_aligned(
            (tile_indptr[-1], (points.shape[1] + 1) // 2, TILE_WIDTH), np.int32
        )
        tiles.fill(0)
        factors = np.zeros((tile_indptr[-1], 2, TILE_WIDTH), np.float32)
        factors[:, 1] = np.inf
        layout = origins, cell_indptr, tile_indptr, tiles, factors
        _pack_points(points, layout)
        return cls(*layout)

    def search_cells(self, queries: FloatArray, cells: IndexArray, count: int) -> FloatArray:
        """Return top-`count` buffers of the points in `cells[i]`, nearest first, for query i."""
        buffers = top_k.create_buffers(len(queries), count)
        if count <= MAX_INSERTION_COUNT:
            # The nearest cell comes first because it sets a tight bound.
            self.scan_cells(queries, _sort_probes(cells[:, :1])[0], buffers, count)
            self.scan_cells(queries, _sort_probes(cells[:, 1:])[0], buffers, count)
            return buffers
        tile_counts = np.diff(self.tile_indptr)[cells]
        max_tiles = int(tile_counts.sum(axis=1).max(initial=1))
        step = min(max(MAX_BUFFERED_DISTANCES // (TILE_WIDTH * max_tiles), 4), max(len(queries), 1))
        sq_distances = allocate_aligned((step * max_tiles * TILE_WIDTH + MASK_WIDTH,), np.float32)
        outputs = sq_distances, np.empty(step * max_tiles, np.int32)
        batch = _allocate_batch(queries.shape[1])
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            probes, order = _sort_probes(cells[rows])
            offsets = np.append(0, tile_counts[rows]).cumsum()
            _store_probe_distances(
                queries[rows], probes, offsets[order], self._layout, batch, *outputs
            )
            indptr = np.ascontiguousarray(offsets[:: cells.shape[1]])
            buffers[rows, :count] = top_k.select_by_threshold(*outputs, indptr, count)[:, ::-1]
        return buffers

    def scan_cells(
        self, queries: FloatArray, probes: Probes, buffers: FloatArray, count: int
    ) -> None:
        """Push all points of each probe's cell to the top-`count` buffer of its query."""
        ids, batch = (
            tuple(ids.astype(np.int32) for ids in probes),
            _allocate_batch(queries.shape[1]),
        )
        _scan_probes(queries, ids, self._layout, batch, buffers, count)

    @property
    def _layout(self) -> TileLayout:
        return self.origins, self.cell_indptr, self.tile_indptr, self.tiles, self.factors


def argsort_cells(cells: IndexArray) -> IndexArray:
    """Return the stable sort order of `cells`. NumPy uses a radix sort for 16-bit integers."""
    return np.argsort(cells.astype(np.uint16), kind="stable")


def _sort_probes(cells: IndexArray) -> tuple[Probes, IndexArray]:
    """Return the probes (`cells[i, j]`, i) sorted by cell, and their flat indices in `cells`."""
    order = argsort_cells(cells.ravel())
    return (cells.ravel()[order], order // max(cells.shape[1], 1)), order


def _estimate_median(points: FloatArray) -> FloatArray:
    """Return the column medians of a sample of `points`, as an origin that resists outliers."""
    sample = points[:: len(points) // 32 + 1]
    return np.sort(sample, axis=0)[len(sample) // 2].copy()


def find_nearest_points(queries: FloatArray, points: FloatArray, count: int) -> Neighbors:
    """Return the `count` nearest `points` of each query by brute force, as suits centers."""
    points = np.ascontiguousarray(points, queries.dtype)
    origins = _estimate_median(points)[None]
    tiles = PackedTiles.from_points(points, np.array([0, len(points)]), origins)
    neighbors = Neighbors.allocate_empty(len(queries), count)

    def search_block(rows: slice) -> None:
        block = np.array(queries[rows], order="C")
        buffers = top_k.create_buffers(len(block), count)
        tiles.scan_cells(
            block, (np.zeros(len(block), np.int32), np.arange(len(block))), buffers, count
        )
        neighbors.indices[rows], neighbors.distances[rows] = top_k.unpack_buffers(buffers, count)

    map_row_slices(search_block, len(queries), points.size / MATMUL_SPEEDUP / 2 + 30 * count, 256)
    return neighbors


@inline_kernel
def _quantize_offset(
    point: FloatArray, origin: FloatArray, offset: FloatArray, codes: IndexArray
) -> tuple[np.float32, np.float32]:
    """Round `point` - `origin` to int16 `codes`. Return their unit, and their squared norm in it.

    `offset` is scratch space. The norm is that of the rounded point, so that equal points have
    distance 0.
    """
    sq_norm, sq_code_norm = np.float32(0), np.int32(0)
    for axis in range(len(origin)):
        offset[axis] = value = np.float32(point[axis] - origin[axis])
        sq_norm += value * value
    unit = np.sqrt(max(sq_norm, MIN_SQ_NORM)) / CODE_NORM
    for axis in range(len(origin)):
        code = np.int32(np.rint(offset[axis] / unit))
        codes[axis], sq_code_norm = code, np.int32(sq_code_norm + np.int32(code * code))
    return unit, np.float32(sq_code_norm) * unit * unit


@kernel
def _pack_points(points: FloatArray, layout: TileLayout) -> None:
    origins, cell_indptr, tile_indptr, tiles, factors = layout
    offset, pairs = np.empty(points.shape[1], np.float32), np.zeros(tiles.shape[1], np.int32)
    codes = pairs.view(np.int16)
    for cell in range(len(origins)):
        for member in range(cell_indptr[cell + 1] - cell_indptr[cell]):
            tile, lane = tile_indptr[cell] + member // TILE_WIDTH, member % TILE_WIDTH
            point = points[cell_indptr[cell] + member]
            unit, sq_norm = _quantize_offset(point, origins[cell], offset, codes)
            factors[tile, 0, lane], factors[tile, 1, lane] = -2 * unit, sq_norm
            for pair in range(len(pairs)):
                tiles[tile, pair, lane] = pairs[pair]


@inline_kernel
def _load_batch(
    queries: FloatArray, probes: Probes, probe: int, origins: FloatArray, batch: QueryBatch
) -> int:
    """Quantize up to BATCH_SIZE queries of one cell from `probe` on, and return their number."""
    (cells, query_ids), (codes, _, factors, offset) = probes, batch
    cell, size = cells[probe], 0
    while size < BATCH_SIZE and probe + size < len(cells) and cells[probe + size] == cell:
        query = queries[query_ids[probe + size]]
        factors[size, 0], factors[size, 1] = _quantize_offset(
            query, origins[cell], offset, codes[size]
        )
        size += 1
    return size


def _allocate_batch(dim: int) -> QueryBatch:
    pairs = np.zeros((BATCH_SIZE, (dim + 1) // 2), np.int32)
    factors, offset = np.zeros((BATCH_SIZE, 2), np.float32), np.empty(dim, np.float32)
    return pairs.view(np.int16), pairs, factors, offset


@inline_kernel
def _store_sq_distances(
    batch: QueryBatch,
    layout: TileLayout,
    start: int,
    stop: int,
    out: FloatArray,
    offsets: IndexArray,
) -> None:
    """Store query i's squared distances to the tiles `start:stop` from `out[offsets[i]]` on."""
    (_, pairs, query_factors, _), (_, _, _, tiles, factors) = batch, layout
    pair_count = tiles.shape[1]
    for tile in range(start, stop):
        dot0 = dot1 = dot2 = dot3 = broadcast_scalar(0, load_vector(tiles, 0, TILE_WIDTH))
        for pair in range(pair_count):
            column = load_vector(tiles, (tile * pair_count + pair) * TILE_WIDTH, TILE_WIDTH)
            dot0 = add_pair_products(dot0, column, broadcast_scalar(pairs[0, pair], column))
            dot1 = add_pair_products(dot1, column, broadcast_scalar(pairs[1, pair], column))
            dot2 = add_pair_products(dot2, column, broadcast_scalar(pairs[2, pair], column))
            dot3 = add_pair_products(dot3, column, broadcast_scalar(pairs[3, pair], column))
        units = load_vector(factors, 2 * tile * TILE_WIDTH, TILE_WIDTH)
        sq_norms = load_vector(factors, (2 * tile + 1) * TILE_WIDTH, TILE_WIDTH)
        dots = dot0, dot1, dot2, dot3
        for row in range(BATCH_SIZE - 1, -1, -1):  # so that unused rows may share the last offset
            unit = broadcast_scalar(query_factors[row, 0], units)
            total = sq_norms + broadcast_scalar(query_factors[row, 1], units)
            total = total + convert_to_floats(dots[row]) * units * unit
            store_vector(out, offsets[row] + (tile - start) * TILE_WIDTH, total)


@kernel
def _store_probe_distances(
    queries: FloatArray,
    probes: Probes,
    offsets: IndexArray,
    layout: TileLayout,
    batch: QueryBatch,
    sq_distances: FloatArray,
    tile_starts: IndexArray,
) -> None:
    """Store the squared distances and first points of probe i's tiles from tile `offsets[i]` on."""
    origins, cell_indptr, tile_indptr, _, _ = layout
    cells, targets, probe = probes[0], np.empty(BATCH_SIZE, np.int64), 0
    while probe < len(cells):
        cell, size = cells[probe], _load_batch(queries, probes, probe, origins, batch)
        start, stop = tile_indptr[cell], tile_indptr[cell + 1]
        for row in range(BATCH_SIZE):
            targets[row] = offsets[probe + min(row, size - 1)] * TILE_WIDTH
        _store_sq_distances(batch, layout, start, stop, sq_distances, targets)
        for index in range(probe, probe + size):
            for tile in range(stop - start):
                tile_starts[np.uintp(offsets[index] + tile)] = cell_indptr[cell] + tile * TILE_WIDTH
        probe += size


@kernel
def _scan_probes(
    queries: FloatArray,
    probes: Probes,
    layout: TileLayout,
    batch: QueryBatch,
    buffers: FloatArray,
    count: int,
) -> None:
    (origins, cell_indptr, tile_indptr, _, _), (cells, query_ids) = layout, probes
    sq_distances = np.empty((BATCH_SIZE, RUN_LENGTH * TILE_WIDTH + MASK_WIDTH), np.float32)
    offsets, probe = np.empty(BATCH_SIZE, np.int64), 0
    for row in range(BATCH_SIZE):
        offsets[row] = row * sq_distances.shape[1]
    while probe < len(cells):
        cell, size = cells[probe], _load_batch(queries, probes, probe, origins, batch)
        for start in range(tile_indptr[cell], tile_indptr[cell + 1], RUN_LENGTH):
            stop = min(start + RUN_LENGTH, tile_indptr[cell + 1])
            _store_sq_distances(batch, layout, start, stop, sq_distances, offsets)
            point = cell_indptr[cell] + (start - tile_indptr[cell]) * TILE_WIDTH
            for row in range(size):
                query, point_count = query_ids[probe + row], (stop - start) * TILE_WIDTH
                push_run(buffers, query, sq_distances[row], point_count, point, count)
        probe += size


def assign_to_centers(
    rows: FloatArray, centers: FloatArray
) -> tuple[NDArray[np.int32], FloatArray]:
    """Return the index of each row's nearest center, and the float32 squared distance to it."""
    centers, (center_count, dim) = np.ascontiguousarray(centers, rows.dtype), centers.shape
    labels, sq_distances = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
    origin = _estimate_median(centers)

    def assign_block(block: slice) -> None:
        points = np.ascontiguousarray(rows[block])
        _assign_rows(points, centers, origin, labels[block], sq_distances[block])

    map_row_slices(
        assign_block, len(rows), (dim + 2) * (center_count / MATMUL_SPEEDUP / 2 + 1), 256
    )
    return labels, sq_distances


@kernel
def _assign_rows(
    rows: FloatArray, centers: FloatArray, origin: FloatArray, labels: IndexArray, out: FloatArray
) -> None:
    """Fill `labels`, and `out` with squared distances. One row per SIMD lane avoids branches."""
    row_count, dim = rows.shape
    tile, factors = np.empty((dim + 2, LANE_COUNT), np.float32), np.empty(centers.shape, np.float32)
    norms = np.zeros(len(centers), np.float32)
    for center in range(len(centers)):
        for axis in range(dim):
            value = np.float32(centers[center, axis] - origin[axis])
            factors[center, axis] = -2 * value
            norms[center] += value * value
    for start in range(0, row_count, LANE_COUNT):
        for lane in range(LANE_COUNT):
            row = rows[min(start + lane, row_count - 1)]
            for axis in range(dim):
                tile[axis, lane] = row[axis] - origin[axis]
        argmin = broadcast_scalar(0, load_vector(tile, 0, LANE_COUNT))
        minimum = broadcast_scalar(np.inf, argmin)
        for center in range(0, len(norms), 2):  # two accumulators hide instruction latency
            next_center = min(center + 1, len(norms) - 1)
            sum0 = broadcast_scalar(norms[center], argmin)
            sum1 = broadcast_scalar(norms[next_center], argmin)
            for axis in range(dim):
                column = load_vector(tile, axis * LANE_COUNT, argmin)
                sum0 = sum0 + column * broadcast_scalar(factors[center, axis], argmin)
                sum1 = sum1 + column * broadcast_scalar(factors[next_center, axis], argmin)
            argmin = select_where_less(sum0, minimum, broadcast_scalar(center, argmin), argmin)
            minimum = select_where_less(sum0, minimum, sum0, minimum)
            argmin = select_where_less(sum1, minimum, broadcast_scalar(next_center, argmin), argmin)
            minimum = select_where_less(sum1, minimum, sum1, minimum)
        for axis in range(dim):
            column = load_vector(tile, axis * LANE_COUNT, argmin)
            minimum = minimum + column * column
        store_vector(tile, dim * LANE_COUNT, argmin)
        store_vector(tile, (dim + 1) * LANE_COUNT, minimum)
        for lane in range(min(LANE_COUNT, row_count - start)):
            labels[start + lane] = tile[dim, lane]
            out[start + lane] = max(tile[dim + 1, lane], 0)
