"""Generated inputs with known clusters."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score


@dataclass(frozen=True)
class Workload:
    """Data, its true labels, and the options that declare its kind."""

    data: Any
    truth: np.ndarray
    options: dict = field(default_factory=dict)

    @property
    def n_clusters(self):
        return int(self.truth.max()) + 1

    def score_labels(self, labels):
        return adjusted_rand_score(self.truth, np.ravel(labels))


def make_moons(row_count, seed=0):
    """Return two moons that touch."""
    return Workload(*datasets.make_moons(row_count, noise=0.08, random_state=seed))


def make_blobs(row_count, dim=32, k=20, spread=6.0, seed=0):
    """Return `k` Gaussians with centers drawn from a cube of side 20."""
    points, truth = datasets.make_blobs(
        row_count, dim, centers=k, cluster_std=spread, random_state=seed
    )
    return Workload(points.astype(np.float32), truth)


def make_lattice(row_count, seed=0):
    """Return 100 touching Gaussians on a square lattice."""
    centers = np.column_stack(np.divmod(np.arange(100.0), 10))
    return Workload(
        *datasets.make_blobs(row_count, centers=centers, cluster_std=0.15, random_state=seed)
    )


def make_network(row_count, k=20, degree=20, mixing=0.3, seed=0):
    """Return a shuffled planted partition with hubs; a fraction `mixing` of edges is random."""
    rng = np.random.default_rng(seed)
    size, edge_count = row_count // k, row_count * degree // 2
    # Squaring a uniform draw makes a group's first members its hubs.
    members = (size * rng.random((2, edge_count)) ** 2).astype(np.int32)
    groups = rng.integers(k, size=(2, edge_count), dtype=np.int32)
    groups[1] = np.where(rng.random(edge_count) < mixing, groups[1], groups[0])
    permutation = rng.permutation(size * k).astype(np.int32)
    edges = sparse.csr_array(
        (np.ones(edge_count), tuple(permutation[groups * size + members])), (size * k,) * 2
    )
    graph = (edges + edges.T).sign()
    graph -= sparse.diags_array(graph.diagonal(), format="csr")
    return Workload(graph, np.argsort(permutation) // size, {"affinity": "precomputed"})


def make_topic_vectors(row_count, k=None, seed=0):
    """Return unit vectors like sentence embeddings, in `k` topics with power-law sizes."""
    rng, k, dim = np.random.default_rng(seed), k or row_count // 250, 384
    fractions = np.arange(1, k + 1) ** -0.7
    truth = rng.choice(k, row_count, p=fractions / fractions.sum())
    parent_centers = rng.normal(size=(round(k**0.5), dim))
    centers = parent_centers[rng.integers(len(parent_centers), size=k)] + rng.normal(size=(k, dim))
    points = 1.3 * rng.standard_normal((row_count, dim), np.float32)
    for start in range(0, row_count, 50_000):
        block = points[start : start + 50_000]
        block += centers[truth[start : start + 50_000]]
        block *= np.arange(1, dim + 1) ** -0.25
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return Workload(points, truth)


def make_many_communities(row_count, seed=0):
    """Return a network with one community per 300 nodes."""
    return make_network(row_count, max(row_count // 300, 2), seed=seed)


def with_auto_count(make_workload, *arguments, **options):
    """Return the result of `make_workload` with n_clusters set to "auto"."""
    workload = make_workload(*arguments, **options)
    return replace(workload, options=workload.options | {"n_clusters": "auto"})


def make_constrained(constraint_type, row_count):
    """Return overlapping Gaussians with 3 labels per class, 1,000 pairs, weights or max_size."""
    workload, rng = make_blobs(row_count, 24, 8, 7.0), np.random.default_rng(0)
    known, pairs = np.full(row_count, -1), rng.integers(row_count, size=(1000, 2))
    for label in range(workload.n_clusters):
        known[np.flatnonzero(workload.truth == label)[:3]] = label
    is_same_class = np.equal(*workload.truth[pairs.T])
    options = {
        "known": {"known": known},
        "pairs": {"must_link": pairs[is_same_class], "cannot_link": pairs[~is_same_class]},
        "weights": {"sample_weight": rng.integers(1, 5, row_count)},
        "sizes": {"max_size": int(1.01 * row_count / workload.n_clusters) + 1},
    }
    return replace(workload, options=options[constraint_type])


def make_triangulation(row_count, k=16):
    """Return a Delaunay graph for balanced partitioning. `truth` encodes only the count."""
    simplices = Delaunay(np.random.default_rng(0).random((row_count, 2))).simplices
    endpoints = simplices.ravel(), np.roll(simplices, 1, axis=1).ravel()
    edges = sparse.csr_array((np.ones(simplices.size), endpoints), (row_count, row_count))
    options = {"affinity": "precomputed", "max_size": int(1.03 * row_count / k) + 1}
    return Workload((edges + edges.T).sign(), np.arange(row_count) % k, options)


def make_table(row_count, seed=0):
    """Return a DataFrame of six numeric columns and a categorical column."""
    workload = make_separated(row_count, 6, 5, seed)
    table = pd.DataFrame(workload.data * [1, 10, 100, 1, 10, 1000]).add_prefix("amount ")
    return Workload(table.assign(region=np.array(list("abcde"))[workload.truth]), workload.truth)


def make_two_layer_graph(affinity, row_count, k=5, degree=40):
    """Return random edges whose signs or directions encode the clusters, with 1/7 flipped."""
    rng = np.random.default_rng(0)
    truth = rng.integers(k, size=row_count)
    endpoints = rng.integers(row_count, size=(2, row_count * degree // 2), dtype=np.int32)
    steps = (truth[endpoints[1]] - truth[endpoints[0]]) % k
    noise = rng.random(endpoints.shape[1]) < 1 / 7
    if affinity == "signed":
        edges = sparse.csr_array(
            (np.where((steps == 0) ^ noise, 1.0, -1.0), tuple(endpoints)), (row_count, row_count)
        )
        return Workload(edges + edges.T, truth, {"affinity": affinity})
    endpoints = np.where((steps == k - 1) ^ noise, endpoints[::-1], endpoints)
    arcs = sparse.csr_array((np.ones(endpoints.shape[1]), tuple(endpoints)), (row_count, row_count))
    return Workload(arcs, truth, {"affinity": affinity})


def make_bipartite(row_count, k=5):
    """Return counts of 25 items per row, half of them from the row's own cluster."""
    rng = np.random.default_rng(0)
    truth, rows = rng.integers(k, size=row_count), np.arange(row_count, dtype=np.int32).repeat(25)
    groups = np.where(rng.random(len(rows)) < 0.5, truth[rows], rng.integers(k, size=len(rows)))
    items = (row_count // (4 * k) * rng.random(len(rows)) ** 2).astype(int) * k + groups
    return Workload(sparse.csr_array((np.ones(len(rows)), (rows, items.astype(np.int32)))), truth)


def load_workload(path):
    """Load the points `X` and the labels `y` from the .npz file `path`."""
    with np.load(path) as arrays:
        return Workload(arrays["X"].astype(np.float32), arrays["y"])


def make_separated(row_count, dim, k, seed=0):
    """Return `k` unit Gaussians in `dim` dimensions, whose nearest centers are about 8 apart."""
    rng = np.random.default_rng(seed)
    if dim <= 3:
        side = int(np.ceil(k ** (1 / dim)))
        centers = 8.0 * np.column_stack(np.unravel_index(np.arange(k), (side,) * dim))
    else:
        centers = rng.normal(size=(k, dim))
        centers *= (7 + dim**0.25) / pdist(centers).min()
    truth = rng.integers(k, size=row_count)
    return Workload((centers[truth] + rng.normal(size=(row_count, dim))).astype(np.float32), truth)


def make_duplicates(row_count, seed=0):
    """Return rows sampled from `row_count` / 20 distinct rows."""
    distinct = make_separated(row_count // 20, 6, 5, seed)
    rows = np.random.default_rng(seed).integers(row_count // 20, size=row_count)
    return Workload(distinct.data[rows], distinct.truth[rows])


def make_similarities(row_count, seed=0):
    """Return a dense Gaussian kernel."""
    workload = make_separated(row_count, 8, 6, seed)
    kernel = np.exp(-squareform(pdist(workload.data, "sqeuclidean")) / 24)
    return Workload(kernel, workload.truth, {"affinity": "precomputed"})


def make_distances(row_count, seed=0):
    """Return a dense matrix of Euclidean distances."""
    workload = make_separated(row_count, 8, 6, seed)
    return Workload(squareform(pdist(workload.data)), workload.truth, {"metric": "precomputed"})


def make_mesh(row_count):
    """Return a grid graph whose four quadrants are joined by low-weight edges."""
    side = 2 * int(row_count**0.5 / 2)
    steps = np.where(np.arange(side - 1) == side // 2 - 1, 0.01, 1.0)
    path = sparse.diags_array([steps, steps], offsets=[-1, 1])
    rows, columns = np.divmod(np.arange(side * side), side)
    truth = 2 * (rows >= side // 2) + (columns >= side // 2)
    return Workload(sparse.kronsum(path, path, format="csr"), truth, {"affinity": "precomputed"})


def make_word_counts(row_count, k=8, seed=0):
    """Return sparse counts of 60 words per row, a third of them from the row's own topic."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=row_count)
    words = (20_000 * rng.random((row_count, 60)) ** 4).astype(np.int32)
    words[:, :20] = 20_000 + 150 * truth[:, None] + rng.integers(150, size=(row_count, 20))
    indptr = np.arange(row_count + 1, dtype=np.int32) * 60
    counts = sparse.csr_array((np.ones(words.size), words.ravel(), indptr))
    counts.sum_duplicates()
    return Workload(counts, truth)


def make_texts(row_count, seed=0):
    """Return texts of random words, generated from `make_word_counts`."""
    workload = make_word_counts(row_count, seed=seed)
    letters = np.random.default_rng(seed).choice(
        list("abcdefgilmnoprstu"), (workload.data.shape[1], 7)
    )
    vocabulary = np.array(["".join(word) for word in letters])
    rows = np.split(vocabulary[workload.data.indices], workload.data.indptr[1:-1])
    return Workload([" ".join(row) for row in rows], workload.truth)


def make_image(row_count, seed=0):
    """Return a noisy image of `row_count` pixels with five colored regions."""
    rng, side = np.random.default_rng(seed), int(row_count**0.5)
    positions = np.indices((side, side)).reshape(2, -1).T / side
    truth = cdist(positions, [[0.2, 0.2], [0.2, 0.8], [0.5, 0.5], [0.8, 0.2], [0.8, 0.8]]).argmin(1)
    colors = np.array([[200, 40, 40], [40, 160, 60], [230, 220, 200], [40, 60, 190], [30, 30, 30]])
    pixels = np.clip(colors[truth] + rng.normal(0, 12, (len(truth), 3)), 0, 255)
    return Workload(pixels.astype(np.uint8).reshape(side, side, 3), truth)
