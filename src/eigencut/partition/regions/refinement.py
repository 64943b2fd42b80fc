"""Local search that moves nodes across region boundaries, and keeps every region connected.

Size bounds enter the energy as an augmented Lagrangian. The multiplier of a violated bound rises
until nodes move, so an excess passes through full regions to one that has capacity.
"""

import numpy as np

from eigencut.config.constraints import SIZE_TOLERANCE
from eigencut.graph.coarsening import aggregate_nodes
from eigencut.numerics.dense import get_group_values
from eigencut.numerics.jit import inline_kernel, kernel
from eigencut.numerics.sparse import CsrArrays, get_csr_arrays, with_weights
from eigencut.numerics.types import BoolArray, FloatArray, IndexArray
from eigencut.partition.regions.model import PottsModel, RegionGraph

_UNBOUNDED = 0.0, np.inf
_GREEDY_SWEEP_COUNT = 3
_TEMPERATURES = np.concatenate([np.linspace(1.2, 0.3, 60), np.zeros(4)])  # one for each sweep
_MIN_GROUPS_PER_REGION = 15  # on the coarsest level
_MAX_LEVEL_RATIO = 0.8  # of successive levels' node counts; coarsening stops when it stalls
_MAX_SEARCHED_NODES = 300  # beyond which a move is assumed to disconnect its region
_STIFFNESS = 0.02  # the quadratic penalty on a violation by one node
_STIFFNESS_GROWTH = 1.03  # per sweep, until the size bounds hold
_MAX_BALANCING_SWEEPS = 1000
_NOISE_TABLE_SIZE = 2**14


def move_nodes_greedily(model: PottsModel, regions: RegionGraph, labels: IndexArray) -> IndexArray:
    """Return `labels`, whose quotient is `regions`, after iterated conditional modes."""
    search = _LocalSearch(model, model.nodes, labels, regions, _UNBOUNDED)
    for _ in range(_GREEDY_SWEEP_COUNT):
        search.run_sweep()
    return search.labels


def refine_regions(
    model: PottsModel, labels: IndexArray, bounds: tuple[float, float], seed: int
) -> IndexArray:
    """Return `labels` after simulated annealing of groups of nodes, from coarse to fine."""
    count, rng = int(labels.max()) + 1, np.random.default_rng(seed)
    levels: list[tuple[RegionGraph, IndexArray]] = [
        (model.nodes, np.arange(len(labels), dtype=np.int32))
    ]
    while True:
        groups, group_count = _aggregate_within_regions(levels[-1][0], labels)
        if not _MIN_GROUPS_PER_REGION * count <= group_count < _MAX_LEVEL_RATIO * len(labels):
            break
        levels.append((levels[-1][0].contract_groups(groups), groups))
        labels = get_group_values(labels, groups, group_count)
    multipliers = np.zeros((count, 2))
    for graph, groups in reversed(levels):
        search = _LocalSearch(model, graph, labels, graph.contract_groups(labels), bounds)
        search.multipliers, noise = multipliers, rng.gumbel(size=_NOISE_TABLE_SIZE)
        # The boundary between two groups grows as the square root of their node count.
        scale = (len(model.nodes) / len(graph)) ** 0.5
        for temperature in _TEMPERATURES:
            search.run_sweep(scale * temperature * np.roll(noise, rng.integers(len(noise))))
        labels = search.labels[groups]
    return search.enforce_bounds(rng)


def _aggregate_within_regions(graph: RegionGraph, labels: IndexArray) -> tuple[IndexArray, int]:
    """Return small connected groups of nodes that share a label, and their count."""
    edges = graph.boundaries
    is_internal = np.repeat(labels, np.diff(edges.indptr)) == labels[edges.indices]
    internal = with_weights(edges, edges.data * is_internal).copy()
    internal.eliminate_zeros()
    return aggregate_nodes(internal)


class _LocalSearch:
    """The labels of the nodes of `graph`, with the statistics of each of their `regions`."""

    def __init__(
        self,
        model: PottsModel,
        graph: RegionGraph,
        labels: IndexArray,
        regions: RegionGraph,
        bounds: tuple[float, float],
    ) -> None:
        self.graph, self.labels, self.bounds = graph, labels.astype(np.int32), bounds
        self.precision = 0.5 / model.estimate_variance(regions)
        self.sizes, self.node_counts = regions.sizes.copy(), np.bincount(labels)
        self.statistics = regions.means.copy(), regions.masses.copy(), self.sizes
        self.multipliers = np.zeros((len(regions), 2))  # of the lower and the upper bound
        self.stiffness = _STIFFNESS * graph.masses.mean() ** 0.5 / graph.sizes.mean() ** 2
        self.is_active = np.ones(len(graph), bool)  # a superset of the boundary nodes
        self.scratch = np.zeros(len(regions)), np.zeros(len(graph), np.int8), self.labels.copy()

    def run_sweep(self, noise: FloatArray | None = None) -> None:
        """Move each boundary node to its best region, with `noise` added to the energies."""
        graph, penalty = self.graph, (self.multipliers, *map(float, self.bounds), self.stiffness)
        nodes = graph.means, graph.masses, graph.sizes
        state = self.labels, self.is_active, self.node_counts
        noise = np.zeros(1) if noise is None else noise
        _move_nodes(
            get_csr_arrays(graph.boundaries),
            *(nodes, self.statistics, state, self.precision, penalty, noise, self.scratch),
        )
        self.multipliers += 0.5 * self.stiffness * self.compute_excesses()
        self.multipliers.clip(0, out=self.multipliers)

    def compute_excesses(self) -> FloatArray:
        """Return by how much each region is below the lower bound, and above the upper one."""
        return np.column_stack([self.bounds[0] - self.sizes, self.sizes - self.bounds[1]])

    def enforce_bounds(self, rng: np.random.Generator) -> IndexArray:
        """Stiffen the penalty until the bounds hold; return the labels that violate them least."""
        best_labels, min_violation = self.labels, np.inf
        for _ in range(_MAX_BALANCING_SWEEPS):
            if (violation := self.compute_excesses().clip(0).sum()) < min_violation:
                best_labels, min_violation = self.labels.copy(), violation
            if violation <= SIZE_TOLERANCE * self.sizes.min():
                break
            self.stiffness *= _STIFFNESS_GROWTH
            self.run_sweep()
        return best_labels


type _Statistics = tuple[FloatArray, FloatArray, FloatArray]  # means, masses and sizes
type _Penalty = tuple[FloatArray, float, float, float]  # multipliers, both bounds, and stiffness


@inline_kernel
def _compute_penalty(region: int, size: float, penalty: _Penalty) -> float:
    multipliers, min_size, max_size, stiffness = penalty
    lower = max(multipliers[region, 0] + stiffness * (min_size - size), 0.0)
    upper = max(multipliers[region, 1] + stiffness * (size - max_size), 0.0)
    return (lower**2 + upper**2) / (2 * stiffness)


@inline_kernel
def _compute_energy_change(
    node: int,
    region: int,
    sign: float,
    nodes: _Statistics,
    regions: _Statistics,
    precision: float,
    penalty: _Penalty,
) -> float:
    """Return the change, without the cut, if `node` joins (`sign` 1) or leaves (-1) `region`."""
    distance, mass, size = 0.0, sign * nodes[1][node], regions[2][region]
    for column in range(nodes[0].shape[1]):
        distance += (nodes[0][node, column] - regions[0][region, column]) ** 2
    change = precision * distance * mass * regions[1][region] / max(regions[1][region] + mass, 1e-9)
    change += _compute_penalty(region, size + sign * nodes[2][node], penalty)
    return change - _compute_penalty(region, size, penalty)


@inline_kernel
def _update_region(
    node: int, region: int, sign: float, nodes: _Statistics, regions: _Statistics
) -> None:
    means, masses, sizes = regions
    masses[region] = max(masses[region] + sign * nodes[1][node], 1e-9)
    sizes[region] += sign * nodes[2][node]
    for column in range(means.shape[1]):
        shift = nodes[0][node, column] - means[region, column]
        means[region, column] += sign * shift * nodes[1][node] / masses[region]


@inline_kernel
def _is_removable(
    node: int, csr: CsrArrays, labels: IndexArray, marks: IndexArray, queue: IndexArray
) -> bool:
    """Return whether a breadth-first search without `node` joins its neighbors in its region.

    `marks` is 0 before and after; in between, 1 is such a neighbor and 2 a visited node.
    """
    indptr, indices, _ = csr
    remaining = -1
    for edge in range(indptr[node], indptr[node + 1]):
        if labels[indices[edge]] == labels[node]:
            marks[indices[edge]], queue[0] = 1, indices[edge]
            remaining += 1
    marks[node], marks[queue[0]], head, tail = 2, 2, 0, 1
    while remaining and head < min(tail, _MAX_SEARCHED_NODES):
        for edge in range(indptr[queue[head]], indptr[queue[head] + 1]):
            neighbor = indices[edge]
            if labels[neighbor] == labels[node] and marks[neighbor] < 2:
                remaining -= marks[neighbor]
                marks[neighbor], queue[tail] = 2, neighbor
                tail += 1
        head += 1
    for index in range(tail):
        marks[queue[index]] = 0
    for edge in range(indptr[node], indptr[node + 1]):
        marks[indices[edge]] = 0
    marks[node] = 0
    return remaining == 0


@kernel
def _move_nodes(
    csr: CsrArrays,
    nodes: _Statistics,
    regions: _Statistics,
    state: tuple[IndexArray, BoolArray, IndexArray],
    precision: float,
    penalty: _Penalty,
    noise: FloatArray,
    scratch: tuple[FloatArray, IndexArray, IndexArray],
) -> None:
    """Run one sweep. With Gumbel `noise`, whose length is a power of 2, it is a Gibbs sampler."""
    indptr, indices, weights = csr
    labels, is_active, node_counts = state
    links, marks, queue = scratch
    for node in range(len(labels)):
        if not is_active[node]:
            continue
        source, is_active[node] = labels[node], False
        for edge in range(indptr[node], indptr[node + 1]):
            links[labels[indices[edge]]] += weights[edge]
            is_active[node] |= labels[indices[edge]] != source
        target, min_energy = source, -links[source] - noise[(3 * node + 1) & (len(noise) - 1)]
        links[source] = 0.0
        if not is_active[node]:
            continue
        min_energy -= _compute_energy_change(node, source, -1.0, nodes, regions, precision, penalty)
        for edge in range(indptr[node], indptr[node + 1]):
            region = labels[indices[edge]]
            if links[region]:
                energy = _compute_energy_change(
                    node, region, 1.0, nodes, regions, precision, penalty
                )
                energy -= links[region] + noise[(2 * edge) & (len(noise) - 1)]
                if energy < min_energy:
                    target, min_energy = region, energy
                links[region] = 0.0
        if target == source or node_counts[source] == 1:
            continue
        if _is_removable(node, csr, labels, marks, queue):
            _update_region(node, source, -1.0, nodes, regions)
            _update_region(node, target, 1.0, nodes, regions)
            labels[node] = target
            node_counts[source] -= 1
            node_counts[target] += 1
            for edge in range(indptr[node], indptr[node + 1]):
                is_active[indices[edge]] = True
