"""Laplacians and cut objectives of a graph, and measures of agreement between labelings."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from eigencut.config.options import Options
from eigencut.graph.coarsening import contract_graph
from eigencut.inputs.dispatch import prepare_input
from eigencut.numerics.jit import kernel
from eigencut.numerics.sparse import compute_degrees, with_weights
from eigencut.numerics.types import FloatArray, Graph, IndexArray, SparseMatrix

ARI_SAMPLE_SIZE = 10_000  # nodes


def laplacian(graph: Any, kind: str = "symmetric") -> Any:
    """Return the Laplacian of `graph`, as a sparse matrix if `graph` is sparse.

    Parameters
    ----------
    graph : array, sparse matrix or networkx graph
        The weights W. A directed graph is read as (W + Wᵀ)/2, and self-loops are ignored.
    kind : {"symmetric", "random_walk", "unnormalized"}
        I - D^-½ W D^-½, I - D⁻¹ W or D - W. An isolated node has a zero row in each.
    """
    if kind not in ("symmetric", "random_walk", "unnormalized"):
        raise ValueError(f"kind must be symmetric, random_walk or unnormalized, not {kind!r}.")
    weights = _to_weight_matrix(graph)
    volumes = compute_degrees(weights)
    matrix = sparse.diags_array(volumes, format="csr") - weights
    if kind == "unnormalized":
        return matrix
    exponent = -0.5 if kind == "symmetric" else -1
    scale = sparse.diags_array(np.where(volumes > 0, volumes, 1) ** exponent, format="csr")
    return scale @ matrix @ scale if kind == "symmetric" else scale @ matrix


def cut(graph: Any, labels: ArrayLike) -> float:
    """Return ½ Σ W(A, Ā) over the clusters A: the weight of the edges between clusters."""
    return float(_measure_clusters(graph, labels)[0].sum() / 2)


def ratio_cut(graph: Any, labels: ArrayLike) -> float:
    """Return ½ Σ W(A, Ā) / |A| over the clusters A."""
    cut_weights, sizes, _ = _measure_clusters(graph, labels)
    return float((cut_weights / sizes).sum() / 2)


def normalized_cut(graph: Any, labels: ArrayLike) -> float:
    """Return ½ Σ W(A, Ā) / vol(A) over the clusters A. A cluster with no edges adds nothing."""
    cut_weights, _, volumes = _measure_clusters(graph, labels)
    return float((cut_weights[volumes > 0] / volumes[volumes > 0]).sum() / 2)


def _to_weight_matrix(graph: Any) -> Graph:
    return prepare_input(graph, Options(affinity="precomputed", laplacian="unnormalized")).matrix


def _measure_clusters(graph: Any, labels: ArrayLike) -> tuple[FloatArray, IndexArray, FloatArray]:
    """Return the cut weight, the size and the volume of each cluster in `labels`."""
    weights = _to_weight_matrix(graph)
    if np.shape(labels) != weights.shape[:1]:
        raise ValueError(
            f"labels has shape {np.shape(labels)}, but the graph has {weights.shape[0]} nodes; "
            "pass one label per node."
        )
    _, groups, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    cut_weights = compute_degrees(contract_graph(weights, groups, len(sizes)))
    return cut_weights, sizes, np.bincount(groups, compute_degrees(weights))


def accuracy(truth: ArrayLike, labels: ArrayLike, counts: ArrayLike | None = None) -> float:
    """Return the fraction of `labels` that equal `truth` under the best one-to-one matching.

    `counts` gives the number of rows that each entry represents.

    Examples
    --------
    >>> accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    table = _build_contingency_table(truth, labels, counts)
    # A dummy column for each class lets it stay unmatched; the offset 1 makes that choice an edge.
    shifted = with_weights(table, table.data + 1)
    choices = sparse.hstack([shifted, sparse.eye_array(table.shape[0])], format="csr")
    matched = choices[min_weight_full_bipartite_matching(choices, maximize=True)]
    return float((matched - 1).sum() / table.sum())


def compute_ari(truth: ArrayLike, labels: ArrayLike, counts: ArrayLike | None = None) -> float:
    """Return the adjusted Rand index: 1 for equal partitions, about 0 for independent ones."""
    table = _build_contingency_table(truth, labels, counts)
    marginals = table.data, table.sum(axis=0), table.sum(axis=1), table.sum()
    joint, left, right, total = (np.sum(sizes * (sizes - 1) / 2) for sizes in marginals)
    return 1.0 if joint == left == right else float(_adjust_rand_index(joint, left, right, total))


def compute_pairwise_ari(labelings: list[IndexArray], weights: FloatArray) -> FloatArray:
    """Return the ARI of each pair of `labelings`, on a sample of the nodes."""
    step, count = len(weights) // ARI_SAMPLE_SIZE + 1, len(labelings)
    labels, weights = np.array([row[::step] for row in labelings], np.int32), weights[::step]
    joint, orders = np.zeros((count, count)), labels.argsort(axis=1, kind="stable")
    _sum_squared_cells(labels, orders, weights / weights.sum(), np.zeros(labels.max() + 1), joint)
    return _adjust_rand_index(joint, joint.diagonal()[:, None], joint.diagonal(), 1.0)


def _adjust_rand_index(
    joint: FloatArray, left: FloatArray, right: FloatArray, total: float
) -> FloatArray:
    """Return the ARI, given how many of `total` pairs share a cluster in both or each labeling."""
    expected = left * right / total
    return (joint - expected) / np.maximum((left + right) / 2 - expected, 1e-12)


@kernel
def _sum_squared_cells(
    labels: IndexArray, orders: IndexArray, weights: FloatArray, cells: FloatArray, out: FloatArray
) -> None:
    """Sum the squared cells of the contingency table of each pair of labelings, row by row."""
    for left in range(len(labels)):
        order = orders[left]
        for right in range(left + 1):
            total, start = 0.0, 0
            for stop in range(1, len(order) + 1):
                node = order[stop - 1]
                cells[labels[right, node]] += weights[node]
                if stop == len(order) or labels[left, order[stop]] != labels[left, node]:
                    for index in range(start, stop):
                        cell = labels[right, order[index]]
                        total, cells[cell] = total + cells[cell] ** 2, 0.0
                    start = stop
            out[left, right] = out[right, left] = total


def _build_contingency_table(
    truth: ArrayLike, labels: ArrayLike, counts: ArrayLike | None
) -> SparseMatrix:
    classes, clusters = _encode_labels(truth), _encode_labels(labels)
    if len(classes) != len(clusters) or len(classes) == 0:
        raise ValueError(
            f"truth has length {len(classes)} and labels {len(clusters)}; pass one of each per row."
        )
    weights = np.ones(len(classes)) if counts is None else np.asarray(counts, float)
    return sparse.csr_array((weights, (classes, clusters)))


def _encode_labels(labels: ArrayLike) -> IndexArray:
    values = np.ravel(labels)
    values = values.astype(str) if values.dtype == object else values
    return np.unique(values, return_inverse=True)[1].astype(np.int32)
