import networkx as nx
import numpy as np
import pytest
from formulas import to_dense
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import eigencut
from eigencut.partition.metrics import accuracy, compute_ari, compute_pairwise_ari

# A path 0 - 1 - 2 - 3, and an isolated node.
GRAPH = np.diag([1.0, 2, 3, 0], 1) + np.diag([1.0, 2, 3, 0], -1)
DEGREES = np.array([1.0, 3, 5, 3, 0])
parametrize_input_type = pytest.mark.parametrize(
    "convert", [np.array, sparse.coo_matrix, nx.from_numpy_array]
)


@parametrize_input_type
@pytest.mark.parametrize(
    ("kind", "left", "right"),
    [("unnormalized", 0, 0), ("random_walk", 1, 0), ("symmetric", 0.5, 0.5)],
)
def test_laplacians_match_their_formulas(convert, kind, left, right):
    divisors = np.maximum(DEGREES, 1)
    expected = (np.diag(DEGREES) - GRAPH) / divisors[:, None] ** left / divisors**right
    actual = eigencut.laplacian(convert(GRAPH), kind)
    assert sparse.issparse(actual) == (convert is not np.array)
    np.testing.assert_allclose(to_dense(actual), expected)


@parametrize_input_type
def test_cut_objectives_include_factor_one_half(convert):
    graph, labels = convert(GRAPH), ["a", "a", "b", "b", "c"]
    assert eigencut.cut(graph, labels) == 2
    assert eigencut.ratio_cut(graph, labels) == (2 / 2 + 2 / 2) / 2
    assert eigencut.normalized_cut(graph, labels) == (2 / 4 + 2 / 8) / 2


def test_self_loops_are_ignored_and_directions_averaged():
    directed = 2 * np.triu(GRAPH) + np.eye(5)
    np.testing.assert_allclose(eigencut.laplacian(directed), eigencut.laplacian(GRAPH))


def test_errors_name_invalid_arguments():
    with pytest.raises(ValueError, match="kind must be"):
        eigencut.laplacian(GRAPH, "normalized")
    with pytest.raises(ValueError, match="one label per node"):
        eigencut.cut(GRAPH, [0, 1])


@pytest.mark.parametrize(
    ("class_count", "cluster_count"), [(1, 1), (1, 4), (3, 3), (7, 2), (5, 40), (40, 5)]
)
def test_accuracy_and_ari_match_reference_implementations(class_count, cluster_count):
    rng = np.random.default_rng(0)
    truth, labels = rng.integers(class_count, size=120), rng.integers(cluster_count, size=120)
    table = contingency_matrix(truth, labels)
    matched_count = table[linear_sum_assignment(table, maximize=True)].sum()
    assert accuracy(truth, labels) == pytest.approx(matched_count / 120)
    assert compute_ari(truth, labels) == pytest.approx(adjusted_rand_score(truth, labels))


def test_accuracy_accepts_mixed_label_types():
    assert accuracy(np.array(["a", None, "a", 3], object), [-1, 7, -1, -1]) == 0.75


@pytest.mark.parametrize(("truth", "labels"), [([0, 1], [0]), ([], [])])
def test_empty_or_unequal_lengths_are_rejected(truth, labels):
    with pytest.raises(ValueError, match="one of each per row"):
        accuracy(truth, labels)


@pytest.mark.parametrize("metric", [accuracy, compute_ari])
def test_counts_are_equivalent_to_repeated_rows(metric):
    truth, labels, counts = [0, 0, 1, 1], [0, 1, 0, 1], [2, 9, 30, 4]
    assert metric(truth, labels, counts) == metric(
        np.repeat(truth, counts), np.repeat(labels, counts)
    )


def test_pairwise_ari_matches_ari_of_repeated_rows(rng):
    truth, weights = np.arange(3000) % 6, rng.integers(1, 4, 3000)
    labelings = [
        np.where(rng.random(3000) < 0.3, rng.integers(count, size=3000), truth)
        for count in (2, 9, 40)
    ]
    repeated = [np.repeat(labels, weights) for labels in labelings]
    expected = [[adjusted_rand_score(left, right) for right in repeated] for left in repeated]
    np.testing.assert_allclose(compute_pairwise_ari(labelings, 1.0 * weights), expected, atol=0.003)
