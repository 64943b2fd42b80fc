import numpy as np
import pytest
from formulas import compute_modularity, to_dense
from samples import (
    assign_random_weights,
    make_clique,
    make_disjoint_union,
    make_graph_from_edges,
    make_planted_partition,
    score_labels,
)
from scipy import sparse

from eigencut import normalized_cut
from eigencut.numerics.simd import PREFETCH_MIN_NODES
from eigencut.partition.local_moves import compute_internal_weights, run_local_moves
from eigencut.partition.louvain import QuotientGraph


@pytest.fixture
def planted_partition(rng):
    """A graph, its degrees, its true labels, and those labels with 20% randomized."""
    graph, truth = make_planted_partition(rng, 100, 80, 60)
    graph = assign_random_weights(rng, graph)
    noisy = np.where(rng.random(240) < 0.2, rng.integers(3, size=240), truth)
    return graph, graph.sum(axis=1), truth, noisy


@pytest.mark.usefixtures("small_blocks")
def test_internal_weights_match_dense_computation(planted_partition):
    graph, _, _, labels = planted_partition
    expected = (graph.toarray() * (labels == labels[:, None])).sum(axis=1)
    np.testing.assert_allclose(compute_internal_weights(graph, labels), expected)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("resolution", [0.0, 1.0])
def test_local_moves_correct_noisy_labels_without_modifying_input(planted_partition, resolution):
    graph, degrees, truth, noisy = planted_partition
    assert score_labels(truth, run_local_moves(graph, degrees, noisy, resolution)) > 0.97
    assert score_labels(truth, noisy) < 0.8


@pytest.mark.parametrize(
    ("resolution", "cost"), [(0.0, normalized_cut), (1.0, lambda *args: -compute_modularity(*args))]
)
def test_sweep_moves_each_node_to_best_cluster_sequentially(resolution, cost, rng):
    graph = assign_random_weights(rng, make_planted_partition(rng, 40, degree=30)[0])
    initial = rng.permutation(40) % 5  # random, so every node is active
    expected = initial.copy()
    for node in range(40):
        targets = {expected[node], *expected[graph[[node]].indices]}
        candidates = (np.where(np.arange(40) == node, target, expected) for target in targets)
        expected = min(candidates, key=lambda labels: cost(graph, labels))
    assert (
        run_local_moves(graph, graph.sum(axis=1), initial, resolution, 1).tolist()
        == expected.tolist()
    )


def test_fitted_resolution_is_logarithmic_mean_of_densities(rng):
    graph, truth = make_planted_partition(rng, 2000, 2000, mixing=0.4)
    expected = (1.6 - 0.4) / np.log(1.6 / 0.4)
    assert QuotientGraph.from_graph(graph).contract_groups(
        truth
    ).fitted_resolution == pytest.approx(expected, rel=0.02)


def test_prefetching_does_not_change_labels(rng):
    graph = assign_random_weights(rng, make_planted_partition(rng, 300, 200, 100)[0])
    copy_count = PREFETCH_MIN_NODES // 600 + 1
    large_graph = sparse.block_diag([graph] * copy_count, format="csr")
    expected = QuotientGraph.from_graph(graph).run_louvain(2, max_levels=1)
    actual = QuotientGraph.from_graph(sparse.csr_array(large_graph)).run_louvain(
        2 * copy_count, max_levels=1
    )
    assert actual.node_to_group[:600].tolist() == expected.node_to_group.tolist()
    np.testing.assert_allclose(
        actual.graph[: len(expected), : len(expected)].toarray(), expected.graph.toarray()
    )


def test_downweighted_weak_edges_do_not_merge_small_communities():
    graph = make_graph_from_edges(np.array([0, 2]), np.array([1, 3]), 4, np.array([4.0, 50.0]))
    quotient = QuotientGraph(np.arange(4), graph, np.array([5e3, 5e3, 2e4, 2e4]))
    assert len(set(quotient.agglomerate_nodes(3, balanced=True)[:2])) == 1
    assert len(set(quotient.downweight_weak_edges().agglomerate_nodes(3, balanced=True)[:2])) == 2


def test_dense_graph_keeps_edges_significant_for_either_endpoint():
    weights = to_dense(
        make_disjoint_union(make_clique(2), make_clique(2), make_clique(1))[0]
    ) + 1e-12 * (1 - np.eye(5))
    assert (to_dense(QuotientGraph.from_graph(weights).graph) > 0).sum(axis=1).tolist() == [
        2,
        2,
        2,
        2,
        4,
    ]


@pytest.mark.parametrize("resolution", [0.0, 2.0])
def test_dropping_empty_clusters_changes_no_label(planted_partition, resolution, monkeypatch, rng):
    graph, degrees, *_ = planted_partition
    initial = 2 * rng.integers(100, size=len(degrees))
    expected = run_local_moves(graph, degrees, initial, resolution)
    monkeypatch.setattr("eigencut.partition.local_moves.PREFETCH_MIN_NODES", 0)
    assert run_local_moves(graph, degrees, initial, resolution).tolist() == expected.tolist()
