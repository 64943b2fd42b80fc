"""Constructors and row operations for weight matrices: CSR with 32-bit indices, or dense."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from eigencut.numerics.dense import take_rows
from eigencut.numerics.jit import kernel
from eigencut.numerics.parallel import map_row_slices
from eigencut.numerics.types import (
    Array,
    BoolArray,
    FloatArray,
    Graph,
    IndexArray,
    SparseGraph,
    SparseMatrix,
)

type CsrArrays = tuple[IndexArray, IndexArray, FloatArray]


def build_csr_from_rows(indices: IndexArray, weights: Array, column_count: int) -> SparseMatrix:
    """Return the CSR matrix whose row i stores ``weights[i]`` in the columns ``indices[i]``."""
    row_count, row_size = indices.shape
    indptr = np.arange(row_count + 1, dtype=np.int32 if indices.size < 2**31 else np.int64)
    arrays = weights.ravel(), indices.ravel(), indptr * row_size
    return sparse.csr_array(arrays, shape=(row_count, column_count))


def with_weights(matrix: SparseMatrix, weights: FloatArray) -> SparseMatrix:
    """Return a matrix that shares the sparsity pattern of `matrix` and stores `weights`."""
    return sparse.csr_array((weights, matrix.indices, matrix.indptr), shape=matrix.shape)


def build_validated_csr(
    data: Array, indices: Array, indptr: Array, shape: Iterable[Any]
) -> SparseMatrix:
    """Return a CSR matrix from untrusted arrays. Raise ValueError if an index is invalid."""
    if not indices.dtype.kind == indptr.dtype.kind == "i":
        raise ValueError("a sparse matrix has non-integer indices")
    matrix = sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    if matrix.ndim != 2 or (indptr[1:] < indptr[:-1]).any():
        raise ValueError("a sparse matrix has an invalid shape or decreasing row pointers")
    matrix.check_format()
    return matrix


def add_transpose(neighbors: IndexArray, weights: FloatArray) -> SparseGraph:
    """Return A + Aᵀ, where row i of A stores ``weights[i]`` in the columns ``neighbors[i]``."""
    n, capacity = len(neighbors), 2 * neighbors.size + 1
    dtype = np.int32 if capacity < 2**31 else np.int64
    indptr, indices, data = np.zeros(n + 1, dtype), np.empty(capacity, dtype), np.empty(capacity)
    _symmetrize_edges(neighbors, weights, np.empty(n, dtype), (indptr, indices, data))
    return sparse.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), shape=(n, n))


@kernel
def _symmetrize_edges(
    neighbors: IndexArray, weights: FloatArray, cursors: IndexArray, out: CsrArrays
) -> None:
    """Store each row's outgoing and then its incoming edges in `out`, and merge duplicates."""
    (row_count, neighbor_count), (indptr, indices, data) = neighbors.shape, out
    for row in range(row_count):
        for rank in range(neighbor_count):
            indptr[np.uint32(neighbors[row, rank]) + 1] += 1
    for row in range(row_count):
        cursors[row] = indptr[row] + neighbor_count
        indptr[row + 1] += cursors[row]
    for row in range(row_count):
        for rank in range(neighbor_count):
            neighbor = np.uint32(neighbors[row, rank])
            slot = np.uintp(cursors[neighbor])
            indices[slot], data[slot], cursors[neighbor] = row, weights[row, rank], slot + 1
    for row in range(row_count):
        cursors[row] = -1  # from here on, the slot where each column was last written
    edge_count = 0
    for row in range(row_count):
        start, indptr[row] = indptr[row], edge_count
        for rank in range(neighbor_count):
            indices[start + rank], data[start + rank] = neighbors[row, rank], weights[row, rank]
        for edge in range(np.uintp(start), np.uintp(indptr[row + 1])):
            neighbor, weight = np.uint32(indices[edge]), data[edge]
            if weight > 0:
                is_new = cursors[neighbor] < indptr[row]
                slot = np.uintp(edge_count if is_new else cursors[neighbor])
                data[np.uintp(edge_count)] = 0
                indices[slot], cursors[neighbor] = neighbor, slot
                data[slot] += weight
                edge_count += is_new
    indptr[row_count] = edge_count


def get_csr_arrays(graph: SparseMatrix) -> CsrArrays:
    """Return the row pointers, column indices and weights, in the order that kernels take them."""
    return graph.indptr, graph.indices, graph.data


def get_mean_row_length(graph: Graph) -> float:
    """Return the mean number of stored entries per row."""
    return graph.size / graph.shape[0]


def compute_degrees(graph: Graph, factors: Array | None = None) -> FloatArray:
    """Return the row sums of `graph`, or ``graph @ factors`` if `factors` is given."""
    n = graph.shape[0]
    if isinstance(graph, np.ndarray):
        vector = np.ones(n) if factors is None else factors
        return np.concatenate(map_row_slices(lambda rows: graph[rows] @ vector, n, n))
    sums, vector = np.empty(n), np.empty(0) if factors is None else factors
    csr, row_cost = get_csr_arrays(graph), 2 * get_mean_row_length(graph)
    map_row_slices(lambda rows: _sum_rows(csr, vector, rows.start, rows.stop, sums), n, row_cost)
    return sums


@kernel
def _sum_rows(csr: CsrArrays, factors: Array, start: int, stop: int, out: FloatArray) -> None:
    indptr, indices, weights = csr
    for row in range(start, stop):
        total = 0.0
        for edge in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            total += weights[edge] * (factors[np.uint32(indices[edge])] if len(factors) else 1.0)
        out[row] = total


def scale_weights(
    graph: SparseMatrix, left: Array, right: Array, dtype: DTypeLike = float
) -> Array:
    """Return the stored weights of diag(left) · graph · diag(right)."""
    out, csr = np.empty(graph.nnz, dtype), get_csr_arrays(graph)
    map_row_slices(
        lambda rows: _scale_rows(csr, left, right, rows.start, rows.stop, out),
        len(left),
        2 * get_mean_row_length(graph),
    )
    return out


@kernel
def _scale_rows(
    csr: CsrArrays, left: Array, right: Array, start: int, stop: int, out: Array
) -> None:
    indptr, indices, weights = csr
    for row in range(start, stop):
        for edge in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            out[edge] = weights[edge] * left[row] * right[np.uint32(indices[edge])]


def extract_subgraph[G: Graph](graph: G, nodes: Array) -> G:
    """Return the subgraph induced by `nodes`, in their order."""
    matrix: Any = graph
    return matrix[nodes][:, nodes] if sparse.issparse(graph) else matrix[np.ix_(nodes, nodes)]


def extract_masked_subgraph(graph: SparseGraph, mask: BoolArray) -> SparseGraph:
    """Return the subgraph induced by `mask`; faster than by indices if no edge leaves it."""
    rows = graph[nodes := np.flatnonzero(mask)]
    indices = take_rows(
        np.where(mask, np.cumsum(mask) - 1, -1).astype(rows.indices.dtype), rows.indices
    )
    if indices.min(initial=0) < 0:
        return rows[:, nodes]
    return sparse.csr_array((rows.data, indices, rows.indptr), shape=(len(nodes), len(nodes)))


def build_indicator_matrix(groups: IndexArray, group_count: int) -> SparseMatrix:
    """Return the one-hot encoding of `groups`, of shape (len(groups), group_count)."""
    return build_csr_from_rows(groups.astype(np.int32)[:, None], np.ones(len(groups)), group_count)


def mask_cut_edges(graph: SparseGraph, labels: IndexArray) -> SparseGraph:
    """Return `graph` with weight 0 on the edges between different `labels`."""
    is_internal = np.repeat(labels, np.diff(graph.indptr)) == labels[graph.indices]
    return with_weights(graph, graph.data * is_internal)
