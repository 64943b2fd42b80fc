"""The size-constrained minimum cut problem, and its coarsening."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from eigencut.config.constraints import SIZE_TOLERANCE
from eigencut.graph.coarsening import aggregate_nodes, contract_graph, match_heavy_edges
from eigencut.numerics.dense import get_group_values
from eigencut.numerics.sparse import compute_degrees
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray, SparseGraph
from eigencut.partition.local_moves import compute_internal_weights
from eigencut.partition.louvain import LARGE_GRAPH_EDGE_COUNT

HEAVY_NODE_FRACTION = 1 / 3  # of the mean load; coarsening creates no heavier node
_COARSEST_NODES_PER_CLUSTER = 12
_MAX_COARSENING_RATIO = 0.8  # a level that keeps more of the nodes is not worth its cost


@dataclass(frozen=True)
class SizeProblem:
    """Minimize the cut, with each cluster's load (its total node weight) within bounds."""

    graph: SparseGraph
    degrees: FloatArray
    node_weights: FloatArray
    is_fixed: BoolArray
    cluster_count: int
    requested_bounds: tuple[float, float]
    min_load: float  # these two include the rounding tolerance
    max_load: float
    slack: float = 0.0  # the violation allowed on a coarse graph, which finer levels can repair

    @classmethod
    def from_graph(
        cls,
        graph: SparseGraph,
        node_weights: FloatArray,
        cluster_count: int,
        bounds: tuple[float, float],
        is_fixed: BoolArray | None = None,
    ) -> Self:
        """Create a problem whose arrays have the dtypes that the kernels are compiled for."""
        graph, node_weights = graph.astype(float, copy=False), np.array(node_weights, float)
        is_fixed = np.array(np.zeros(len(node_weights)) if is_fixed is None else is_fixed, bool)
        margin = SIZE_TOLERANCE / 2  # tolerates summing the same weights in another order
        min_load = bounds[0] * (1 - margin)
        max_load = min(bounds[1], float(node_weights.sum())) * (1 + margin)
        node_arrays = compute_degrees(graph), node_weights, is_fixed
        return cls(graph, *node_arrays, cluster_count, bounds, min_load, max_load)

    def __len__(self) -> int:
        return len(self.node_weights)

    @property
    def mean_load(self) -> float:
        """The total node weight divided by the cluster count."""
        return float(self.node_weights.sum() / self.cluster_count)

    @property
    def bounds(self) -> tuple[float, float]:
        """The load bounds, widened by `slack`."""
        return self.min_load - self.slack, self.max_load + self.slack

    def compute_loads(self, labels: IndexArray) -> FloatArray:
        """Return the total node weight of each cluster."""
        return np.bincount(labels, self.node_weights, self.cluster_count)

    def count_nodes(self, labels: IndexArray) -> IndexArray:
        """Return the node count of each cluster."""
        return np.bincount(labels, minlength=self.cluster_count)

    def compute_violations(self, loads: FloatArray) -> FloatArray:
        """Return the distance of each of `loads` from the interval `bounds`."""
        return abs(loads - np.clip(loads, *self.bounds))

    def sum_violations(self, labels: IndexArray) -> float:
        """Return the total bound violation of the clusters in `labels`."""
        return float(self.compute_violations(self.compute_loads(labels)).sum())

    def compute_cost(self, labels: IndexArray) -> tuple[float, float]:
        """Return a sort key for `labels`: the relative bound violation, then the cut weight."""
        cut = (self.degrees - compute_internal_weights(self.graph, labels)).sum() / 2
        return round(self.sum_violations(labels) / self.mean_load, 9), float(cut)

    def coarsen_graph(
        self, labels: IndexArray | None, rng: np.random.Generator
    ) -> tuple[Self, IndexArray] | None:
        """Contract nodes of equal `labels`; return the problem and node map, unless that stalls."""
        if len(self) <= _COARSEST_NODES_PER_CLUSTER * self.cluster_count:
            return None
        groups, count = self._group_nodes(labels, rng)
        if not self.cluster_count <= count <= _MAX_COARSENING_RATIO * len(self):
            return None
        graph = sparse.csr_array(contract_graph(self.graph, groups, count))
        weights = np.bincount(groups, self.node_weights)
        is_fixed, slack = get_group_values(self.is_fixed, groups, count), float(weights.mean())
        coarse = replace(self, graph=graph, degrees=compute_degrees(graph), node_weights=weights)
        return replace(coarse, is_fixed=is_fixed, slack=slack), groups

    def _group_nodes(
        self, labels: IndexArray | None, rng: np.random.Generator
    ) -> tuple[IndexArray, int]:
        """Return the groups of a heavy-edge matching or an aggregation, and their count."""
        max_weight = HEAVY_NODE_FRACTION * self.mean_load
        # Aggregation saves one or two levels.
        if labels is None and self.graph.nnz > LARGE_GRAPH_EDGE_COUNT:
            groups, count = aggregate_nodes(self.graph)
            heaviest = np.bincount(groups, self.node_weights).max()
            if heaviest <= max_weight / _COARSEST_NODES_PER_CLUSTER:
                return groups, count
        keys = self.is_fixed.astype(np.int32) + (0 if labels is None else 2 * labels)
        return match_heavy_edges(self.graph, self.node_weights, keys, max_weight, rng)
