import numpy as np
import pandas as pd
import pytest
from samples import (
    add_edges,
    append_components,
    append_rows,
    assign_random_weights,
    make_clique,
    make_disjoint_union,
    make_grid_graph,
    make_labels,
    make_lattice_blobs,
    make_moon_points,
    make_planted_partition,
    make_random_blobs,
    make_ring_points,
    score_labels,
)
from sklearn.datasets import load_iris, load_wine

import eigencut
from eigencut.clustering import get_fit
from eigencut.partition.metrics import compute_ari


def cluster_data(data, **options):
    is_graph = data.ndim == 2 and data.shape[0] == data.shape[1]
    return eigencut.cluster(data, affinity="precomputed" if is_graph else "auto", **options)


UNIMODAL_CASES = {
    "Gaussian": lambda rng: rng.normal(size=(2000, 2)),
    "Gaussian, high-dimensional": lambda rng: rng.normal(size=(1000, 30)),
    "Gaussian on a line": lambda rng: rng.normal(size=2000),
    "square": lambda rng: rng.random((1500, 2)),
    "ring": lambda rng: make_ring_points(rng, 2000, 1)[0],
    "heavy tails": lambda rng: rng.standard_t(2, (2000, 2)),
    "long Gaussian, high-dimensional": lambda rng: rng.normal(size=(2000, 6)) * [8, 1, 1, 1, 1, 1],
    "cube, high-dimensional": lambda rng: rng.random((1000, 6)),
    "skewed columns": lambda rng: rng.lognormal(size=(1000, 8)),
    "a long, skewed column": lambda rng: rng.lognormal(size=19_000),
    "a sampled column": lambda rng: rng.random(100_000),
    "prices, some rounded": lambda rng: round_prices(rng, rng.lognormal(6, 1, 50_000)),
    "equal rows": lambda _: np.ones((40, 3)),
    "random graph": lambda rng: make_planted_partition(rng, 1000, degree=10)[0],
    "random graph with hubs": lambda rng: make_planted_partition(
        rng, 1500, activity=1 + rng.pareto(2, 1500)
    )[0],
    "sparse random graph": lambda rng: make_planted_partition(rng, 300, degree=3)[0],
    "grid graph": lambda _: make_grid_graph(30, 30),
    "clique": lambda _: make_clique(30),
}
CLUSTERED_CASES = {
    "moons": lambda rng: make_moon_points(rng, 2000),
    "rings": lambda rng: make_ring_points(rng, 3000, 3),
    "touching blobs": lambda rng: make_lattice_blobs(rng, *[300] * 5, gap=7),
    "unequal blobs": lambda rng: make_lattice_blobs(rng, 2000, 300, 40, gap=20),
    "blobs and outliers": lambda rng: append_rows(
        make_lattice_blobs(rng, 500, 500), rng.normal(0, 500, (2, 2))
    ),
    "high-dimensional": lambda rng: make_random_blobs(rng, *[150] * 7, dim=40, spread=1.2),
    "100 clusters, 2-D": lambda rng: make_lattice_blobs(rng, *[40] * 100, gap=9),
    "100 clusters, high-dimensional": lambda rng: make_random_blobs(
        rng, *[40] * 100, dim=32, spread=2
    ),
    "close modes of a long column": lambda rng: make_line_blobs(rng, 9500, 9500, gap=5),
    "modes of a sampled column": lambda rng: make_line_blobs(rng, *[20_000] * 5, gap=6),
    "small groups on a long line": lambda rng: make_line_blobs(rng, *[8] * 200, gap=20),
    "100 communities": lambda rng: make_planted_partition(rng, *[50] * 100, mixing=0.15),
    "network": lambda rng: make_planted_partition(rng, 400, 300, 200, 100, mixing=0.2),
    "network and tiny components": lambda rng: append_components(
        make_planted_partition(rng, *[180] * 3), *map(make_clique, [1, 2, 4] * 6)
    ),
    "weighted network": lambda rng: add_heavy_tailed_weights(
        rng, *make_planted_partition(rng, 300, 300, 300, mixing=0.03)
    ),
    "two triangles": lambda _: add_edges(
        make_disjoint_union(make_clique(3), make_clique(3)), [2], [3], 0.1
    ),
}


def make_line_blobs(rng, *sizes, gap):
    return rng.normal(gap * make_labels(*sizes)), make_labels(*sizes)


def round_prices(rng, prices):
    return np.where(rng.random(len(prices)) < 0.5, prices.round(-1), prices.round())


def add_heavy_tailed_weights(rng, graph, truth):
    return assign_random_weights(rng, graph, 1.5), truth


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", UNIMODAL_CASES)
def test_unimodal_data_gives_one_cluster(name, seed):
    assert cluster_data(UNIMODAL_CASES[name](np.random.default_rng(seed))).n_clusters == 1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", CLUSTERED_CASES)
def test_planted_cluster_count_is_recovered(name, seed):
    data, truth = CLUSTERED_CASES[name](np.random.default_rng(seed))
    result = cluster_data(data)
    assert result.n_clusters == truth.max() + 1
    assert score_labels(truth, result.labels) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_sampling_noise_in_heavy_tail_is_not_a_cluster(seed):
    assert (
        cluster_data(np.random.default_rng([77, seed]).lognormal(size=(100_000, 2))).n_clusters == 1
    )


@pytest.mark.parametrize("coefficients", [[0, 0], [1, 1]], ids=["constant", "sum"])
def test_redundant_column_does_not_change_cluster_count(coefficients, rng):
    points = make_lattice_blobs(rng, *[300] * 4, gap=4.5)[0]
    assert (
        cluster_data(points).n_clusters
        == cluster_data(np.column_stack([points, points @ coefficients])).n_clusters
        == 4
    )


def test_small_distant_sparse_group_is_a_cluster(rng):
    points = append_rows(make_lattice_blobs(rng, 5000), rng.normal(300, 20, (40, 2)))[0]
    assert cluster_data(points).sizes.tolist() == [5000, 40]


@pytest.mark.parametrize("seed", range(3))
def test_projection_preserves_small_clusters_next_to_large_ones(seed):
    rng = np.random.default_rng(seed)
    truth = make_labels(2500, 900, 500, 300, *[20] * 90)
    points = rng.normal(size=(94, 768))[truth] + rng.normal(0, 1.5, (len(truth), 768))
    assert cluster_data(points).n_clusters == 94


@pytest.mark.parametrize("load_dataset", [load_iris, load_wine])
def test_small_real_table_gives_two_to_four_clusters(load_dataset):
    assert eigencut.cluster(load_dataset(as_frame=True).data).n_clusters in (2, 3, 4)


@pytest.mark.parametrize("make_data", [make_lattice_blobs, make_planted_partition])
@pytest.mark.parametrize(
    ("min_clusters", "max_clusters"), [(1, 1), (1, 3), (2, 8), (5, 5), (6, 9), (40, 50)]
)
def test_estimate_respects_count_bounds(make_data, min_clusters, max_clusters, rng):
    result = cluster_data(
        make_data(rng, *[100] * 4)[0], min_clusters=min_clusters, max_clusters=max_clusters
    )
    expected_counts = (
        {4} if min_clusters <= 4 <= max_clusters else set(range(min_clusters, max_clusters + 1))
    )
    assert result.n_clusters in expected_counts
    assert all(min_clusters <= count <= max_clusters for count, _ in result.candidates)


def test_small_distant_cluster_counts_toward_bounds(rng):
    points = append_rows(make_lattice_blobs(rng, 3000, 3000), rng.normal(80, 1, (22, 2)))[0]
    assert cluster_data(points).sizes.tolist() == [3000, 3000, 22]
    assert cluster_data(points, max_clusters=2).n_clusters == 2
    assert (
        max(count for count, _ in cluster_data(points, min_clusters=6, max_clusters=9).candidates)
        <= 9
    )


def test_candidates_are_sorted_by_descending_score(rng):
    points = make_lattice_blobs(rng, *[200] * 4, gap=7)[0]
    counts, scores = zip(*cluster_data(points).candidates, strict=True)
    assert counts[0] == 4
    assert len(set(counts)) == len(counts) > 2
    assert list(scores) == sorted(scores, reverse=True)
    assert cluster_data(points, n_clusters=4).candidates == []


def test_recut_reuses_graph_and_preserves_original_result(rng):
    points, truth = make_lattice_blobs(rng, *[200] * 4, gap=8)
    first = cluster_data(points, max_clusters=2)
    labels, recut = first.labels.copy(), first.recut(4)
    assert get_fit(recut).node_graph is get_fit(first).node_graph
    assert recut.plan.given == {"n_clusters": 4}
    assert score_labels(truth, recut.labels) > 0.98
    assert (first.labels == labels).all()
    assert cluster_data(points, n_clusters=9).recut("auto").n_clusters == 4
    with pytest.raises(ValueError, match="n_clusters=801 is more than"):
        first.recut(801)


def test_estimated_and_fixed_count_give_same_labels_on_separated_blobs(rng):
    points = make_lattice_blobs(rng, 300, 200, 100, gap=30)[0]
    estimated, fixed = cluster_data(points), cluster_data(points, n_clusters=3)
    assert estimated.plan.assign_labels == fixed.plan.assign_labels == "valleys"
    assert (estimated.labels == fixed.labels).all()


@pytest.mark.parametrize("offset", [1e5, 1e10])
def test_far_clusters_keep_their_inner_structure(rng, offset):
    truth, points = np.arange(4000) % 4, rng.normal(size=(4000, 30))
    points[:, 0] += 10 * (truth % 2)
    points[truth >= 2, 1:] += offset
    assert compute_ari(truth, eigencut.cluster(points).labels) == 1


@pytest.mark.parametrize("seed", range(3))
def test_clusters_smaller_than_the_extended_neighborhood_stay_apart(seed):
    truth = np.repeat(np.arange(40), [800, 300, *[20] * 38])
    points = np.random.default_rng(seed).normal(size=(len(truth), 10))
    points[:, :2] += 12 * np.c_[truth % 8, truth // 8]
    assert eigencut.cluster(points).n_clusters == 40


def test_dependent_discrete_columns_are_structure(rng):
    truth = np.arange(100) % 2
    answers = np.where(rng.random((100, 8)) < 0.15, 1 - truth[:, None], truth[:, None])
    table = pd.DataFrame(np.where(answers, "yes", "no")).add_prefix("question ")
    assert compute_ari(truth, eigencut.cluster(table).labels) > 0.8


def make_themed_topics(row_count, topic_count, dim, seed=0):
    """Return long-tailed topics within themes, in columns of decaying variance."""
    rng = np.random.default_rng(seed)
    fractions = np.arange(1, topic_count + 1) ** -0.7
    truth = make_labels(*(row_count * fractions / fractions.sum()).round().astype(int))
    themes = rng.normal(size=(round(topic_count**0.5), dim))
    centers = rng.choice(themes, topic_count) + rng.normal(size=(topic_count, dim))
    points = centers.astype(np.float32)[truth] + 1.3 * rng.standard_normal(
        (len(truth), dim), np.float32
    )
    points *= np.arange(1, dim + 1) ** -0.25
    return points / np.linalg.norm(points, axis=1, keepdims=True), truth


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row_count", "topic_count", "dim", "is_given", "min_ari"),
    [
        pytest.param(20_000, 400, 384, False, 0.98, id="half the variance blurs small topics"),
        pytest.param(10_000, 300, 64, True, 0.8, id="large topics are not divided"),
        pytest.param(100_000, 3000, 256, True, 0.95, id="a chain of themes is no manifold"),
    ],
)
def test_small_topics_among_many(row_count, topic_count, dim, is_given, min_ari):
    points, truth = make_themed_topics(row_count, topic_count, dim)
    result = eigencut.cluster(points, topic_count if is_given else "auto")
    assert compute_ari(truth, result.labels) > min_ari
