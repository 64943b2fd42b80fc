"""The mapping between rows and nodes: splitting nodes, and expanding a graph to all rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from eigencut.config.resolved import ResolvedConfig
from eigencut.graph.build import AffinityGraph
from eigencut.graph.neighbors.brute_force import PrecomputedIndex
from eigencut.graph.neighbors.search import build_index
from eigencut.graph.nodes import MIN_NODE_WEIGHT, NodeKind, Nodes
from eigencut.numerics.dense import intersect_partitions, invert_permutation, rank_within_groups
from eigencut.numerics.jit import kernel
from eigencut.numerics.sparse import compute_degrees, extract_subgraph
from eigencut.numerics.types import FloatArray, Graph, IndexArray


def split_nodes(
    affinity_graph: AffinityGraph, row_to_node: IndexArray, keys: IndexArray, config: ResolvedConfig
) -> tuple[AffinityGraph, IndexArray, IndexArray]:
    """Split each node by the `keys` of its rows. Rows with key -1 join the most frequent key.

    Return the new graph, the new `row_to_node`, and each node's parent. A new node has its parent's
    coordinates, an edge to it, and a fraction of its edge weights.
    """
    old_count, rows = len(affinity_graph.nodes.node_weights), np.flatnonzero(keys >= 0)
    groups, examples = intersect_partitions(row_to_node[rows], keys[rows])
    group_to_node = row_to_node[rows[examples]].astype(np.int32)
    moved = np.flatnonzero(rank_within_groups(group_to_node, -np.bincount(groups)) > 0)
    if len(moved) == 0:
        return affinity_graph, row_to_node, np.arange(old_count)
    parents = np.concatenate([np.arange(old_count, dtype=np.int32), group_to_node[moved]])
    group_to_node[moved], row_to_node = old_count + np.arange(len(moved)), row_to_node.copy()
    row_to_node[rows] = group_to_node[groups]
    weights = np.bincount(row_to_node, config.row_weights, len(parents)).clip(MIN_NODE_WEIGHT)
    fractions = (weights / np.bincount(parents, weights)[parents])[old_count:]
    graph = sparse.csr_array(affinity_graph.graph)
    new_edges = (graph + sparse.diags_array(compute_degrees(graph) / 2, format="csr"))[
        parents[old_count:]
    ]
    new_edges = sparse.diags_array(fractions, format="csr") @ new_edges
    graph = sparse.block_array([[graph, new_edges.T], [new_edges, None]], format="csr")
    nodes, order = select_nodes(affinity_graph.nodes, parents, weights, config)
    affinity_graph = replace(affinity_graph, nodes=nodes, graph=extract_subgraph(graph, order))
    return affinity_graph, invert_permutation(order)[row_to_node], parents[order]


def select_nodes(
    nodes: Nodes, indices: IndexArray, weights: FloatArray, config: ResolvedConfig
) -> tuple[Nodes, IndexArray]:
    """Return copies of the `nodes` at `indices` with new `weights`, and their storage order."""
    order: IndexArray
    index, order = nodes.index, np.arange(len(indices))
    if nodes.kind is NodeKind.POINTS:
        index, order = build_index(nodes.points[indices], config.metric, config.exact, config.seed)
    elif isinstance(index, PrecomputedIndex):
        index = PrecomputedIndex(indices if index.columns is None else index.columns[indices])
    variances = None if nodes.variances is None else nodes.variances[indices[order]]
    return replace(nodes, node_weights=weights[order], index=index, variances=variances), order


def assign_chunk_keys(row_to_node: IndexArray, max_size: int) -> IndexArray:
    """Key each node's rows in chunks of 1, 2, 4, ..., `max_size`, which can sum to any count."""
    ranks = 1 + rank_within_groups(row_to_node)
    return np.log2(np.minimum(ranks, max_size)).astype(np.int64) + ranks // max_size


def find_first_rows(row_to_node: IndexArray, node_count: int) -> IndexArray:
    """Return the first row of each node, or 0 for a node without rows."""
    rows = np.zeros(node_count, np.int32)
    _fill_first_rows(np.ascontiguousarray(row_to_node, np.int32), rows)
    return rows


@kernel
def _fill_first_rows(row_to_node: IndexArray, node_to_row: IndexArray) -> None:
    for row in range(len(row_to_node) - 1, -1, -1):
        node_to_row[row_to_node[row]] = row


def find_nonempty_nodes(row_to_node: IndexArray, node_count: int) -> tuple[IndexArray, IndexArray]:
    """Return the nodes that have at least one row, and the first row of each."""
    rows = find_first_rows(row_to_node, node_count)
    nodes = np.flatnonzero(row_to_node[rows] == np.arange(node_count))
    return nodes, rows[nodes]


def expand_graph_to_rows(graph: Graph, row_to_node: IndexArray) -> Graph:
    """Give each node's edges to its first row, and connect its other rows to that with weight 1."""
    row_count = len(row_to_node)
    if row_count <= graph.shape[0]:
        permuted = extract_subgraph(graph, row_to_node)
        return permuted if isinstance(permuted, np.ndarray) else permuted.sorted_indices()
    node_to_row = find_first_rows(row_to_node, graph.shape[0])
    leaves = np.flatnonzero(node_to_row[row_to_node] != np.arange(row_count)).astype(np.int32)
    hubs, edges = node_to_row[row_to_node[leaves]], sparse.coo_array(graph)
    tails = np.concatenate([node_to_row[edges.row], leaves, hubs])
    heads = np.concatenate([node_to_row[edges.col], hubs, leaves])
    weights = np.concatenate([edges.data, np.ones(2 * len(leaves))])
    return sparse.csr_array((weights, (tails, heads)), shape=(row_count, row_count))
