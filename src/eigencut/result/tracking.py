"""The transfer of a fit's clusters to the graph of later rows, and the detection of new groups.

A node's support is the weight of the earlier rows that it succeeds. A group is new if it has far
less support than its cluster, and the fit's own method or a low conductance separates the two.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eigencut.config.resolved import ResolvedConfig
from eigencut.config.tuning import TUNING
from eigencut.graph.build import AffinityGraph
from eigencut.graph.components import find_components
from eigencut.graph.nodes import NodeKind
from eigencut.inputs.graphs import BipartiteSchema
from eigencut.inputs.schema import InputSchema
from eigencut.numerics.dense import invert_permutation
from eigencut.numerics.sparse import build_csr_from_rows, compute_degrees, extract_subgraph
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray, Matrix, SparseGraph
from eigencut.partition.block_model import BlockPosterior
from eigencut.partition.hierarchy import restrict_affinity_graph
from eigencut.partition.local_moves import compute_internal_weights
from eigencut.partition.louvain import QuotientGraph
from eigencut.partition.minor_groups import find_nearest_retained
from eigencut.partition.records import PartitionResult
from eigencut.result.classifier import label_by_modularity
from eigencut.result.descriptions import get_cluster_names
from eigencut.result.editing import copy_identities, format_labels, format_split_calls
from eigencut.result.fit import Fit
from eigencut.result.labels import append_new_labels

MAX_NEW_SUPPORT = 0.25  # of a new group, relative to the cluster that its rows are nearest to
MAX_CANDIDATE_SUPPORT = 0.5  # of a node's neighborhood, relative to all rows
MAX_CONDUCTANCE = 0.15  # of a region that is a new group, whatever the method finds
MAX_REMNANT_FRACTION = 0.1  # of its earlier share, below which a tiny cluster is dissolved
MOVE_SWEEP_COUNT = 3
# Clusters that were separated still count as such, unless the cut fraction exceeds both.
MAX_CUT_GROWTH, NEGLIGIBLE_CUT_FRACTION = 1.25, 0.005

type Partitioner = Callable[[AffinityGraph, ResolvedConfig], PartitionResult]


class InheritedLabels(NamedTuple):
    """Each current node's cluster code in the earlier fit, or -1, and its support."""

    labels: IndexArray
    support: FloatArray


def copy_point_labels(
    previous: Fit, rows: Matrix, row_to_node: IndexArray, weights: FloatArray
) -> InheritedLabels:
    """Label each node by the predictions for its `rows`, which have the encoding of `previous`."""
    points = previous.nodes.transform_rows(rows)
    neighbors = previous.nodes.find_nearest_nodes(points)
    nearest, distances = neighbors.indices[:, 0], neighbors.distances[:, 0]
    row_labels = previous.classifier.predict_points(points, nearest)
    shape = len(weights), previous.n_clusters
    labels = _select_heaviest(
        sparse.csr_array((np.ones(len(nearest)), (row_to_node, row_labels)), shape)
    )
    # An earlier node supports the closest of the rows to which it is nearest.
    order = np.argsort(distances, kind="stable")
    successors = order[np.unique(nearest[order], return_index=True)[1]]
    credits = previous.nodes.node_weights[nearest[successors]]
    # If a cluster has vanished, its nodes can be the nearest to an unrelated, distant group.
    cluster_credits = np.bincount(row_labels[successors], credits, previous.n_clusters)
    sizes = np.bincount(row_labels, minlength=previous.n_clusters)
    is_weak = cluster_credits * sizes.sum() < MAX_NEW_SUPPORT * credits.sum() * sizes
    if len(checked := np.flatnonzero(is_weak[row_labels[successors]])):
        credits[checked] *= ~previous.outlier_thresholds.classify_points(
            points[successors[checked]]
        )
    return InheritedLabels(labels, np.bincount(row_to_node[successors], credits, len(weights)))


def copy_node_labels(
    previous: Fit, schema: InputSchema, row_to_node: IndexArray, current: AffinityGraph
) -> InheritedLabels:
    """Match the nodes by name, and move those whose edges now favor another cluster than before."""
    rows = _match_node_names(previous.schema, schema)
    predecessors = np.full(len(current.nodes.node_weights), -1)
    predecessors[row_to_node[rows >= 0]] = previous.row_map.row_to_node[rows[rows >= 0]]
    is_matched, graph = predecessors >= 0, QuotientGraph.from_graph(current.graph).graph
    earlier = np.where(is_matched, previous.partition.labels[predecessors], np.int32(-1))
    favored = _find_favored_clusters(previous.affinity_graph, previous.partition.labels)
    favored = np.where(is_matched, favored[predecessors], -1)
    labels = _propagate_labels(graph, earlier)
    is_reached = labels >= 0
    for _ in range(MOVE_SWEEP_COUNT):
        choices = _find_favored_clusters(current, labels.clip(0))
        is_unchanged = (choices == favored) | (choices < 0)
        kept = np.where(is_matched, earlier, labels)
        labels = np.where(is_reached & ~is_unchanged, choices, kept)
    degrees = compute_degrees(graph)
    fractions = compute_internal_weights(graph, earlier) / degrees.clip(1e-300)
    support = current.nodes.node_weights * is_matched * np.where(degrees > 0, fractions, 1)
    return InheritedLabels(labels, support)


def _match_node_names(previous: InputSchema, current: InputSchema) -> IndexArray:
    """Return the earlier row of each current one, or -1. Unnamed nodes are matched by position."""
    earlier, later = (
        [
            schema.get_row_name(row)
            if schema.row_names or isinstance(schema, BipartiteSchema)
            else str(row)
            for row in range(schema.column_count)
        ]
        for schema in (previous, current)
    )
    if not current.row_names and len(later) < len(earlier):
        raise ValueError(
            f"The matrix has {len(later):,} nodes and the fit had {len(earlier):,}, so they cannot "
            "be matched by position. Name the nodes of both with eigencut.Network."
        )
    name_to_row = {name: row for row, name in enumerate(earlier)}
    rows = np.array([name_to_row.get(name, -1) for name in later])
    if rows.max() < 0:
        raise ValueError("The network names none of the nodes that the model was fitted on.")
    return rows


def _find_favored_clusters(affinity_graph: AffinityGraph, labels: IndexArray) -> IndexArray:
    """Return the cluster that each node's edges favor, given `labels`; -1 if it has no edge."""
    graph, layers = affinity_graph.graph, affinity_graph.two_layer_graph
    if layers is None or layers.is_correlation_like:
        choices = label_by_modularity(graph, graph, labels)
    else:
        codes, compact = np.unique(labels, return_inverse=True)
        posterior = BlockPosterior.from_labels(layers, compact.astype(np.int32)).run_e_step(0.0)[0]
        return codes[posterior.probabilities.argmax(axis=1)]
    return np.where(compute_degrees(graph) > 0, choices, np.int32(-1))


def _select_heaviest(table: sparse.csr_array) -> IndexArray:
    """Return the column of each row's largest entry, or -1 for a row of zeros."""
    return np.where(table.sum(axis=1) > 0, table.argmax(axis=1), -1).astype(np.int32)


def _propagate_labels(graph: SparseGraph, labels: IndexArray) -> IndexArray:
    """Give each node labeled -1 the label of most of its edge weight, breadth first."""
    labels = labels.copy()
    while len(unlabeled := np.flatnonzero(labels < 0)):
        members = build_csr_from_rows(
            labels.clip(0)[:, None], 1.0 * (labels >= 0), labels.max() + 1
        )
        labels[unlabeled] = _select_heaviest(sparse.csr_array(graph[unlabeled] @ members))
        if labels[unlabeled].max() < 0:
            break
    return labels


def track_clusters(
    previous: Fit,
    inherited: InheritedLabels,
    current: AffinityGraph,
    config: ResolvedConfig,
    partition_graph: Partitioner,
) -> IndexArray:
    """Return each node's cluster: a code of `previous`, or a higher one for a new group."""
    weights, count = current.nodes.node_weights, previous.n_clusters
    # Nodes without a path to an earlier one share a provisional cluster, which has no support.
    hosts = np.where(inherited.labels < 0, count, inherited.labels)
    groups = _find_new_groups(hosts, inherited.support, current, config, partition_graph)
    labels: IndexArray = np.where(groups < 0, inherited.labels, count + groups).astype(np.int32)
    sizes = np.bincount(labels + 1, weights, count + 1)[1 : count + 1]
    shares = np.bincount(previous.partition.labels, previous.nodes.node_weights)
    limits = MAX_REMNANT_FRACTION * weights.sum() * shares / shares.sum()
    is_remnant = np.isin(labels, np.flatnonzero(sizes < limits.clip(max=TUNING.min_cluster_size)))
    labels[is_remnant] = -1
    if (labels >= 0).all():
        return labels
    if current.nodes.kind is NodeKind.POINTS:
        return labels[find_nearest_retained(current.nodes, labels >= 0)]
    labels = _propagate_labels(QuotientGraph.from_graph(current.graph).graph, labels)
    return np.where(labels < 0, np.bincount(labels + 1, weights)[1:].argmax(), labels)


def _find_new_groups(
    hosts: IndexArray,
    support: FloatArray,
    current: AffinityGraph,
    config: ResolvedConfig,
    partition_graph: Partitioner,
) -> IndexArray:
    """Return each node's new group, numbered by descending size, or -1."""
    weights, groups = current.nodes.node_weights, np.full(len(hosts), -1)
    quotient = QuotientGraph.from_graph(current.graph)
    regions = _find_unsupported_regions(quotient.graph, support, weights)
    capacity = config.max_clusters - len(np.unique(hosts))
    if regions.max() < 0 or capacity < 1:
        return groups
    members: IndexArray = np.flatnonzero(np.isin(hosts, hosts[regions >= 0]))
    subgraph, members = restrict_affinity_graph(current, members, config)
    max_count = min(config.max_clusters, len(members))
    config = replace(config, n_clusters=None, min_clusters=1, max_clusters=max_count)
    config = replace(config, min_size=None, max_size=None, n_components=None, resolution=1)
    partition, parts = partition_graph(subgraph, config), np.full(len(hosts), -1)
    parts[members] = partition.labels
    host_rates = np.bincount(hosts, support) / np.bincount(hosts, weights).clip(1e-300)
    expected = weights * host_rates.clip(max=support.sum() / weights.sum())[hosts]

    def detect_new_members(labels: IndexArray) -> BoolArray:
        sizes, actual, limits = (
            _sum_by_label(labels, values)
            for values in (weights, support, MAX_NEW_SUPPORT * expected)
        )
        return (labels >= 0) & (sizes >= TUNING.min_cluster_size) & (actual <= limits)

    is_new = detect_new_members(parts)
    if partition.geometry != "low":  # in few dimensions, any large region has a low conductance
        cut_weights = quotient.volumes - compute_internal_weights(quotient.graph, regions)
        is_separated = _sum_by_label(regions, cut_weights - MAX_CONDUCTANCE * quotient.volumes) <= 0
        is_new |= is_separated & detect_new_members(regions)
    if len(members := np.flatnonzero(is_new)):
        merged = _merge_adjacent_parts(quotient, members, parts[members])
        order = np.argsort(-np.bincount(merged, weights[members]), kind="stable")
        ranks = invert_permutation(order)
        groups[members] = np.where(ranks < capacity, ranks, -1)[merged]
    return groups


def _sum_by_label(labels: IndexArray, values: FloatArray) -> FloatArray:
    """Return, for each node, the sum of `values` over the nodes with its label, which may be -1."""
    return np.bincount(labels + 1, values)[labels + 1]


def _find_unsupported_regions(
    graph: SparseGraph, support: FloatArray, weights: FloatArray
) -> IndexArray:
    """Label the large connected regions that have little support, and the other nodes with -1."""
    limits = MAX_CANDIDATE_SUPPORT * weights * support.sum() / weights.sum()
    is_heavy, regions = weights >= TUNING.min_cluster_size, np.full(len(weights), -1)
    nodes = np.flatnonzero((support <= limits) & (is_heavy | (graph @ support <= graph @ limits)))
    if len(nodes):
        components, sizes = find_components(extract_subgraph(graph, nodes), weights[nodes])
        regions[nodes] = np.where(sizes[components] >= TUNING.min_cluster_size, components, -1)
    return regions


def _merge_adjacent_parts(
    whole: QuotientGraph, members: IndexArray, parts: IndexArray
) -> IndexArray:
    """Merge the `parts` of `members` where that raises the modularity of the `whole` graph."""
    volumes = whole.volumes[members]
    subgraph = QuotientGraph(
        np.arange(len(members)), extract_subgraph(whole.graph, members), volumes
    )
    resolution = float(volumes.sum() / (whole.volumes.sum() or 1))
    return subgraph.contract_groups(parts).run_louvain(resolution).node_to_group


def record_update(fit: Fit, previous: Fit, sources: IndexArray) -> Fit:
    """Give each cluster of `fit` the label and name of its code in `sources`, or a new label."""
    gone_codes = np.setdiff1d(np.arange(previous.n_clusters), sources)
    history = replace(
        previous.history,
        inherited_names=dict(enumerate(get_cluster_names(previous))),
        next_number=previous.history.next_number or append_new_labels(previous.classes, 0)[1],
    )
    if previous.partition.evidence == "separated" and fit.n_clusters > 1:
        max_cut = max(MAX_CUT_GROWTH * previous.separation.cut_fraction, NEGLIGIBLE_CUT_FRACTION)
        if fit.separation.cut_fraction <= max_cut:
            fit = replace(fit, partition=replace(fit.partition, evidence="separated"))
    fit = copy_identities(fit, replace(previous, history=history), sources)
    kept_count = int((sources >= 0).sum())
    events = {
        "kept": format_labels(fit, range(kept_count)),
        "new": format_labels(fit, range(kept_count, fit.n_clusters)),
        "gone": format_labels(previous, gone_codes),
    }
    note = "; ".join(f"{event} {labels}" for event, labels in events.items() if labels)
    calls = f"{format_split_calls(previous)}.update_clusters(data)"
    return replace(fit, history=fit.history.append_edit(calls, f"Updated: {note}"))
