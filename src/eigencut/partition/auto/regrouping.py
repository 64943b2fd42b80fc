"""Partitions into a given count that start from separated groups, and merge or divide them."""

from dataclasses import replace

import numpy as np

from eigencut.config.constraints import RowConstraints
from eigencut.config.options import Options
from eigencut.config.resolved import InputDefaults, resolve_config
from eigencut.config.tuning import TUNING
from eigencut.graph.build import build_affinity_graph, find_nodes, supports_centroids
from eigencut.graph.components import find_components
from eigencut.numerics.dense import get_group_values, intersect_partitions
from eigencut.numerics.sparse import mask_cut_edges
from eigencut.numerics.types import BoolArray, IndexArray
from eigencut.partition.assignment import compute_centroids, relabel_consecutive
from eigencut.partition.auto.groups import Groups, refine_partition
from eigencut.partition.auto.profile import GraphProfile, profile_graph
from eigencut.partition.auto.spectrum import SpectralEmbedding
from eigencut.partition.dendrogram import Dendrogram
from eigencut.partition.louvain import QuotientGraph, build_cluster_graph
from eigencut.partition.records import (
    MAX_LABEL_EIGENVECTORS,
    CandidatePartition,
    Evidence,
    RetainedSubgraph,
)

MAX_TIGHT_VARIANCE = 0.1  # of a group, relative to that of all centroids


def partition_groups(groups: Groups, count: int) -> CandidatePartition:
    """Merge the major `groups` into `count` clusters, or else promote minor ones and divide.

    Minor groups are promoted first, unless the major ones clearly hold that many more clusters.
    """
    profile, (major, minor) = groups.profile, groups.rank_for_count(count)
    mask = np.isin(groups.labels, major)
    if len(major) > count:
        return _merge_groups(groups, mask, count)
    inner_count, margin, embedding = count - len(minor), 0.0, None
    may_divide = inner_count > len(major) or (count > len(major) and profile.geometry == "low")
    if may_divide and count <= MAX_LABEL_EIGENVECTORS and profile.geometry != "network":
        embedding = SpectralEmbedding(profile, mask, count)
        for inner_count in range(count, count - len(minor) - 1, -1):
            if inner_count > len(major):
                margin = embedding.compute_margin(embedding.label_sample(inner_count), len(major))
                if margin > 1:
                    break
    is_promoted = np.isin(groups.labels, minor[: count - inner_count])

    def refine_labels(labels: IndexArray) -> IndexArray:
        labels = np.where(is_promoted, labels.max() + 1 + groups.labels, labels)
        return refine_partition(profile, labels, groups.labels)

    if inner_count == len(major):
        labels = refine_labels(np.where(mask, groups.labels, -1))
        return CandidatePartition(
            labels, groups.method, None if groups.is_borderline else "separated"
        )
    merged = refine_labels(_divide_groups(groups, mask, inner_count))
    spectral = refine_labels(embedding.label_nodes(inner_count)) if embedding else None
    return _select_candidate(profile, merged, spectral, margin)


def profile_centroids(groups: Groups) -> tuple[GraphProfile, IndexArray] | None:
    """Return the profile of the centroids of tight `groups`, and each node's index in it.

    Sparse rows between such groups form a diffuse one, which gets a centroid per supernode.
    """
    profile, labels, nodes = groups.profile, groups.labels, groups.profile.nodes
    if not supports_centroids(profile.affinity_graph, profile.config):
        return None
    centroids = compute_centroids(nodes.points, labels, len(groups.sizes), nodes.node_weights)
    is_diffuse = groups.radii**2 > MAX_TIGHT_VARIANCE * centroids.var(axis=0).sum()
    supernode_labels = len(centroids) + profile.supernodes.node_to_group
    labels = relabel_consecutive(np.where(is_diffuse[labels], supernode_labels, labels))
    sizes = np.bincount(labels, nodes.node_weights)
    if 2 * len(sizes) > len(labels):
        return None
    centroids = compute_centroids(nodes.points, labels, len(sizes), nodes.node_weights)
    config = resolve_config(
        Options(random_state=profile.config.seed),
        centroids,
        InputDefaults(),
        RowConstraints(len(sizes), weights=sizes),
    )
    search = find_nodes(centroids, config := replace(config, n_representatives=None))
    assert search.row_to_node is not None
    coarse = profile_graph(build_affinity_graph(centroids, search, config), config)
    return coarse, search.row_to_node[labels]


def _merge_groups(groups: Groups, mask: BoolArray, count: int) -> CandidatePartition:
    """Merge the groups of the nodes in `mask` into `count` clusters."""
    profile = groups.profile
    labels = refine_partition(profile, np.where(mask, groups.labels, -1), groups.labels)
    graph = build_cluster_graph(profile.quotient, profile.nodes, labels).graph
    sizes = np.bincount(labels, profile.nodes.node_weights)
    merged = Dendrogram.from_graph(graph, sizes, balanced=True).cut_at_count(count)[labels]
    component_count = np.count_nonzero(find_components(profile.quotient.graph, 1.0 * mask)[1])
    if not component_count <= count <= MAX_LABEL_EIGENVECTORS or profile.geometry == "network":
        return CandidatePartition(merged, groups.method, "separated", has_more_groups=True)
    embedding = SpectralEmbedding(profile, mask, count)
    spectral = refine_partition(profile, embedding.label_nodes(count), groups.labels)
    margin = embedding.compute_margin(embedding.label_sample(count), 1)
    return _select_candidate(profile, merged, spectral, margin)


def _divide_groups(groups: Groups, mask: BoolArray, count: int) -> IndexArray:
    """Divide the groups in `mask` into `count` clusters by dendrogram, at the lower cut cost."""
    quotient, labels = groups.profile.quotient, groups.labels[mask]
    retained = RetainedSubgraph.from_mask(quotient.graph, mask)
    nodes = replace(QuotientGraph.from_graph(retained.graph), volumes=quotient.volumes[mask])
    leaf_labels = intersect_partitions(groups.profile.supernodes.node_to_group[mask], labels)[0]
    leaves = nodes.contract_groups(leaf_labels) if leaf_labels.max() >= 2 * count else nodes
    graph = mask_cut_edges(
        leaves.graph, get_group_values(labels, leaves.node_to_group, len(leaves))
    )
    min_volume = TUNING.min_cluster_fraction * float(nodes.volumes.sum()) / count
    lacks_few = groups.has_most_clusters(count)

    def cut_dendrogram(balanced: bool) -> IndexArray:
        tree = Dendrogram.from_graph(graph, leaves.volumes, balanced)
        # Merges between groups are undone first, and then the last ones with two large sides.
        volumes = np.minimum(tree.volumes[tree.merges].min(axis=1), min_volume)
        priorities = np.arange(len(volumes), dtype=float)
        if lacks_few and groups.profile.geometry != "low":
            priorities = -tree.cut_weights  # the last merges are the halves of the largest groups
        order = np.lexsort((priorities, volumes, tree.cut_weights == 0))
        return tree.cut_merges(np.isin(np.arange(len(order)), order[::-1][: count - 1]))

    # Without a bottleneck, the unbalanced linkage lets one cluster absorb all others.
    linkages = (False,) if lacks_few else (False, True)
    best = min(map(cut_dendrogram, linkages), key=lambda labels: _compute_cost(leaves, labels))
    return retained.expand_values(best[leaves.node_to_group])


def _select_candidate(
    profile: GraphProfile, merged: IndexArray, spectral: IndexArray | None, margin: float
) -> CandidatePartition:
    """Prefer the `spectral` labels, unless they have a tiny cluster or a far costlier cut."""
    evidence: Evidence | None = "separated" if margin > 0 else None
    if spectral is None:
        return CandidatePartition(merged, "merge", evidence)
    weights, quotient = profile.nodes.node_weights, profile.quotient
    sizes = np.bincount(spectral, weights)
    min_size = min(
        TUNING.min_cluster_fraction * sizes.mean(), np.bincount(merged, weights).min() / 2
    )
    loss = _compute_cost(quotient, spectral) - _compute_cost(quotient, merged)
    if sizes.min() < min_size or loss > TUNING.dendrogram_margin:
        return CandidatePartition(merged, "merge", evidence)
    return CandidatePartition(spectral, "kmeans", evidence)


def _compute_cost(quotient: QuotientGraph, labels: IndexArray) -> float:
    """Return the clusters' mean log conductance, plus half the KL divergence from equal volumes."""
    clusters = quotient.contract_groups(labels)
    volumes = clusters.volumes + 1e-300
    prior = (
        2e-3 * volumes.sum() / len(quotient.node_to_group)
    )  # keeps the logarithm of an empty cut finite
    fractions = volumes / volumes.sum()
    imbalance = fractions @ np.log(fractions * len(fractions))
    return float(np.log((clusters.graph.sum(axis=1) + prior) / volumes).mean() + imbalance / 2)
