"""Separated groups of nodes: which of them are clusters, and the step that finishes labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigencut.config.tuning import TUNING
from eigencut.graph.nodes import NodeKind
from eigencut.numerics.dense import compute_squared_norms, select_top_k
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray
from eigencut.partition.assignment import compute_centroids
from eigencut.partition.auto.null_models import has_structure
from eigencut.partition.auto.profile import GraphProfile
from eigencut.partition.minor_groups import NEIGHBOR_COUNT, assign_unlabeled_nodes, is_large
from eigencut.partition.records import MAX_LABEL_EIGENVECTORS, Evidence

TESTED_QUANTILE = 0.1  # so that one odd group of many is ignored
BULK_FRACTION = 0.75  # of the rows, which the major groups hold at least
MIN_PROMOTED_POINTS, MIN_PROMOTED_NODES = 3, 5  # fewer are outliers, or a network's debris


@dataclass(frozen=True)
class Groups:
    """A partition into groups that are separated from each other, however small they are."""

    profile: GraphProfile
    labels: IndexArray
    method: str
    is_stable: bool = False  # whether finer resolutions are known not to divide the groups
    is_borderline: bool = False  # whether a large group was only just cut off, or only just not

    @cached_property
    def sizes(self) -> FloatArray:
        """The row count of each group."""
        return np.bincount(self.labels, self.profile.nodes.node_weights)

    @cached_property
    def is_significant(self) -> BoolArray:
        """The groups that count as clusters when the cluster count is estimated."""
        nodes, sizes = self.profile.nodes, self.sizes
        if self.profile.has_microclusters:  # a group must outweigh a typical one of them
            sizes = sizes * min(TUNING.min_cluster_size / float(nodes.node_weights.mean()), 1)
        elif nodes.is_pooled:  # a few of them can be isolated at random, whatever they weigh
            sizes = np.maximum(np.bincount(self.labels), sizes / nodes.node_weights.mean())
        return is_large(sizes) & ~self._find_tail_noise(sizes)

    @property
    def count(self) -> int:
        """The number of significant groups."""
        return int(self.is_significant.sum())

    @property
    def evidence(self) -> Evidence:
        """The evidence for `count`, if the groups are complete."""
        return "overlapping" if self.is_borderline else "separated" if self.count > 1 else "none"

    @property
    def significant_labels(self) -> IndexArray:
        """`labels`, with -1 outside the significant groups."""
        return np.where(self.is_significant[self.labels], self.labels, -1)

    @cached_property
    def is_complete(self) -> bool:
        """Whether the groups leave no structure undivided, judged by a large and a wide one."""
        if self.is_stable:
            return True
        tested = {self._select_quantile(self.sizes)}
        if self.count > 1 and isinstance(self.profile.nodes.points, np.ndarray):
            tested.add(self._select_quantile(self.radii * self.is_significant))
        masks = (self.labels == label for label in sorted(tested))
        return not any(has_structure(self.profile, mask, self.count > 1) for mask in masks)

    @cached_property
    def radii(self) -> FloatArray:
        """The root-mean-square distance of each group's points from their centroid."""
        points, labels = self.profile.nodes.points, self.labels
        offsets = points - compute_centroids(points, labels, len(self.sizes))[labels]
        return np.sqrt(
            np.bincount(labels, compute_squared_norms(offsets)) / np.bincount(labels).clip(1)
        )

    def _select_quantile(self, values: FloatArray) -> int:
        """Return the group at TESTED_QUANTILE of the rows, in descending order of `values`."""
        order = select_top_k(values, len(values))
        return int(
            order[np.searchsorted(np.cumsum(self.sizes[order]), TESTED_QUANTILE * self.sizes.sum())]
        )

    def has_most_clusters(self, count: int) -> bool:
        """Return whether `count` is large, and at least half of that many clusters are groups."""
        return MAX_LABEL_EIGENVECTORS < count <= 2 * self.count

    def rank_for_count(self, count: int) -> tuple[IndexArray, IndexArray]:
        """Return the major groups, and the minor ones that may be promoted to reach `count`."""
        order = select_top_k(self.sizes, len(self.sizes))
        sizes, node_counts = self.sizes[order], np.bincount(self.labels)[order]
        size_spread = TUNING.image_size_spread if self.profile.config.is_image_manifold else 1
        major_count = max(
            is_large(sizes, size_spread * count).sum(),
            np.searchsorted(np.cumsum(node_counts), count) + 1,
            np.searchsorted(np.cumsum(sizes), BULK_FRACTION * sizes.sum()) + 1,
        )
        minor = order[major_count:count]
        is_graph = self.profile.nodes.kind is NodeKind.GRAPH
        min_size = MIN_PROMOTED_NODES if is_graph else MIN_PROMOTED_POINTS
        return order[:major_count], minor[self.sizes[minor] >= min_size]

    def _find_tail_noise(self, sizes: FloatArray) -> BoolArray:
        """Mark the small, sparse groups that sampling alone leaves in the tail of a cluster.

        m points of RMS radius r leave a gap g around them with a probability near (1 + g / 3r)^-m.
        """
        nodes, volumes, labels = self.profile.nodes, self.profile.quotient.volumes, self.labels
        is_noise = is_large(sizes) & (sizes < TUNING.min_cluster_fraction * sizes.max())
        is_noise &= np.bincount(labels, volumes) < volumes.mean()
        if not (is_noise.any() and isinstance(points := nodes.points, np.ndarray)):
            return np.zeros(len(sizes), bool)
        members = np.flatnonzero(is_noise[labels])
        own_labels, gaps = labels[members], np.full(len(sizes), np.inf)
        neighbors, distances = nodes.find_nearest_nodes(points[members], NEIGHBOR_COUNT)
        distances = np.where(labels[neighbors] == own_labels[:, None], np.inf, distances)
        np.minimum.at(gaps, own_labels, distances.min(axis=1))
        radii = self.radii.clip(1e-30)
        return is_noise & (sizes * np.log1p(gaps / (3 * radii)) < np.log(sizes.sum()))


def refine_partition(profile: GraphProfile, labels: IndexArray, groups: IndexArray) -> IndexArray:
    """Assign the nodes labeled -1, by their `groups` if they are no points, and run local moves."""
    quotient = profile.quotient
    labels = assign_unlabeled_nodes(quotient.graph, profile.nodes, labels, groups)
    # The normalized cut would move a node whose edges are all weak into the largest cluster.
    uses_modularity = profile.geometry == "network" or profile.has_microclusters
    return quotient.refine_labels(labels, float(uses_modularity))
