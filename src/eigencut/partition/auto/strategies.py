"""The strategy table of the default method, and the partitioner that follows it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eigencut.config.resolved import KD_TREE_MAX_DIMENSIONS, Geometry
from eigencut.config.tuning import TUNING
from eigencut.graph.nodes import NodeKind
from eigencut.numerics.sparse import compute_degrees
from eigencut.numerics.types import IndexArray
from eigencut.partition.assignment import compute_majority_vote
from eigencut.partition.auto.bottlenecks import find_bottleneck_groups, find_stable_groups
from eigencut.partition.auto.ensemble import estimate_count_by_resolution, partition_by_consensus
from eigencut.partition.auto.groups import Groups
from eigencut.partition.auto.planted_partition import find_planted_groups
from eigencut.partition.auto.profile import GraphProfile
from eigencut.partition.auto.regrouping import partition_groups, profile_centroids
from eigencut.partition.auto.spectrum import estimate_count_by_spectrum
from eigencut.partition.local_moves import compute_internal_weights
from eigencut.partition.louvain import QuotientGraph
from eigencut.partition.records import CandidatePartition, CountEstimate

MIN_TIGHT_GROUPS = 10  # per cluster
MAX_VOTERS = 32
INTERIOR_FRACTION = 0.8  # a node with this fraction of its weight in its cluster is not relabeled


class Strategy(NamedTuple):
    """The three steps of the default method for one geometry."""

    find_groups: Callable[[GraphProfile], Groups]
    estimate_count: Callable[[Groups], CountEstimate]
    partition_graph: Callable[[GraphPartitioner, int], CandidatePartition]


@dataclass(frozen=True)
class GraphPartitioner:
    """Partitions an undirected graph. The labels depend on the count, not on how it was chosen."""

    profile: GraphProfile

    @property
    def quotient(self) -> QuotientGraph:
        """The partitioned graph."""
        return self.profile.quotient

    @property
    def geometry(self) -> Geometry:
        """The row of STRATEGIES that applies."""
        return self.profile.geometry

    @property
    def degree_offset(self) -> float:
        """What the Laplacian adds to each degree."""
        return self.profile.degree_offset

    @cached_property
    def groups(self) -> Groups:
        """The separated groups."""
        return STRATEGIES[self.geometry].find_groups(self.profile)

    @cached_property
    def estimate(self) -> CountEstimate:
        """The scores of the cluster counts, and the evidence for the best."""
        return STRATEGIES[self.geometry].estimate_count(self.groups)

    @property
    def has_structure(self) -> bool:
        """Whether the graph differs from a single cluster."""
        if self.geometry == "low":
            return self.estimate.evidence != "none"
        return self.groups.count > 1 or not self.groups.is_complete

    def partition_auto(self) -> CandidatePartition:
        """Estimate the cluster count, and partition into that many clusters."""
        scores, evidence, labels = self.estimate
        min_count = self.profile.config.min_clusters
        # A count without support is no better than the lower bound, which the driver applies.
        supported = [count for count in scores if count >= min_count and scores[count] > 0]
        count = max(supported or scores, key=scores.__getitem__)
        if labels is not None and labels.max() + 1 == count:
            return CandidatePartition(labels, "communities", evidence, scores)
        candidate = partition_trivially(len(self.quotient), count) or self.partition_fixed(count)
        if (
            self.geometry != "low"
            and count == self.groups.count
            and candidate.evidence == "separated"
        ):
            evidence = "separated"
        return CandidatePartition(candidate.labels, candidate.method, evidence, scores)

    def partition_fixed(self, count: int) -> CandidatePartition:
        """Partition into `count` clusters."""
        candidate = STRATEGIES[self.geometry].partition_graph(self, count)
        is_noisy = self.geometry == "high" and not self.profile.has_microclusters
        if is_noisy and candidate.evidence == "separated":
            return candidate._replace(labels=_relabel_boundary(self.profile, candidate.labels))
        return candidate


def _partition_by_groups(partitioner: GraphPartitioner, count: int) -> CandidatePartition:
    """Merge or divide the separated groups into `count` clusters."""
    groups = partitioner.groups
    if groups.count >= MIN_TIGHT_GROUPS * count and (coarse := profile_centroids(groups)):
        # The groups are tight sets of near-duplicates, and their centroids show the shapes.
        profile, node_to_centroid = coarse
        labels, method, evidence, *_ = GraphPartitioner(profile).partition_fixed(count)
        return CandidatePartition(labels[node_to_centroid], method, evidence, None, True)
    return partition_groups(groups, count)


def _partition_by_ensemble(partitioner: GraphPartitioner, count: int) -> CandidatePartition:
    """Use the separated groups if they are complete and about `count`, or else a consensus."""

    def try_groups() -> CandidatePartition | None:
        groups = partitioner.groups
        major, minor = groups.rank_for_count(count)
        is_near = count <= max(TUNING.max_count_ratio * groups.count, len(major) + len(minor))
        is_near |= partitioner.profile.has_microclusters and groups.has_most_clusters(count)
        is_exact = len(major) == count == groups.count
        is_near &= (
            count >= TUNING.min_count_ratio * groups.count
            or not partitioner.profile.multiscale_neighbor_count
        )
        if partitioner.geometry == "network":  # a fitted community need not lie behind a gap
            is_near, is_exact = is_near and len(major) <= TUNING.max_count_ratio * count, False
        if is_exact or (is_near and groups.is_complete):
            return _partition_by_groups(partitioner, count)
        return None

    return partition_by_consensus(partitioner.profile, count, try_groups)


STRATEGIES: dict[Geometry, Strategy] = {
    "low": Strategy(find_bottleneck_groups, estimate_count_by_spectrum, _partition_by_groups),
    "high": Strategy(find_stable_groups, estimate_count_by_resolution, _partition_by_ensemble),
    "network": Strategy(find_planted_groups, estimate_count_by_resolution, _partition_by_ensemble),
}


def select_partitioner(profile: GraphProfile) -> GraphPartitioner:
    """Return the partitioner for the geometry of `profile`.

    Many columns that form one manifold without a gap are treated as overlapping clusters.
    """
    partitioner, nodes = GraphPartitioner(profile), profile.nodes
    is_wide = nodes.kind is NodeKind.POINTS and nodes.points.shape[1] > KD_TREE_MAX_DIMENSIONS
    if profile.geometry != "low" or not is_wide or profile.config.is_image_manifold:
        return partitioner
    if partitioner.groups.count > 1 or partitioner.estimate.evidence == "separated":
        return partitioner
    return GraphPartitioner(replace(profile, geometry="high"))


def partition_trivially(node_count: int, count: int) -> CandidatePartition | None:
    """Return the only partition into `count` clusters, if that is 1 or `node_count`."""
    if count not in (1, node_count):
        return None
    return CandidatePartition(np.arange(node_count, dtype=np.int32) % count, "components")


def _relabel_boundary(profile: GraphProfile, labels: IndexArray) -> IndexArray:
    """Relabel boundary points by a nearest-neighbor majority vote, unless a cluster becomes empty.

    A high-dimensional graph favors mutual neighbors, which links outliers to other outliers.
    """
    graph, nodes = profile.quotient.graph, profile.nodes
    is_interior = compute_internal_weights(graph, labels) >= INTERIOR_FRACTION * compute_degrees(
        graph
    )
    boundary, count = (
        np.flatnonzero(~is_interior),
        min(MAX_VOTERS, int(np.bincount(labels).min()) // 2),
    )
    if nodes.kind is not NodeKind.POINTS or len(boundary) == 0 or count < 2:
        return labels
    votes = labels[nodes.find_nearest_nodes(nodes.points[boundary], count).indices]
    voted = labels.copy()
    voted[boundary] = compute_majority_vote(votes, np.ones(votes.shape, np.float32))
    return voted if np.bincount(voted, minlength=labels.max() + 1).all() else labels
