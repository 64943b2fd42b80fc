"""Random problems with one clear answer. Each generator returns the data and the true labels."""

import numpy as np
import pandas as pd
import workloads
from scipy import sparse
from scipy.spatial.distance import cdist, pdist


def draw_size(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_labels(rng, max_count, min_size=30, max_size=600):
    sizes = [draw_size(rng, min_size, max_size) for _ in range(draw_size(rng, 2, max_count))]
    return np.repeat(np.arange(len(sizes)), sizes)


def draw_centers(rng, count, dim, distance):
    """Return centers on distinct points of a jittered grid, the nearest two `distance` apart."""
    side = int(np.ceil((2 * count) ** (1 / min(dim, 8))))
    cells = np.unravel_index(rng.choice(side ** min(dim, 8), count, False), [side] * min(dim, 8))
    centers = rng.uniform(0, 0.3, (count, dim))
    centers[:, :8] += np.transpose(cells)
    return centers * distance / pdist(centers).min()


def rotate_points(rng, points):
    return points @ np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))[0]


def make_unequal_blobs(rng):
    """Gaussians or cubes of unequal sizes and widths."""
    labels, dim = draw_labels(rng, 15), draw_size(rng, 2, 60)
    count, shape = labels.max() + 1, (len(labels), dim)
    noise = rng.normal(size=shape) if rng.random() < 0.5 else rng.uniform(-1.7, 1.7, shape)
    centers = draw_centers(rng, count, dim, 9 + dim**0.5)
    return rotate_points(
        rng, centers[labels] + rng.uniform(0.3, 1, count)[labels, None] * noise
    ), labels


def make_touching_blobs(rng):
    """Equal Gaussians in a plane, five to six deviations apart."""
    count = draw_size(rng, 2, 16)
    labels = np.arange(count * draw_size(rng, 100, 500)) % count
    centers = draw_centers(rng, count, 2, rng.uniform(5, 6))
    return centers[labels] + rng.normal(size=(len(labels), 2)), labels


def make_linked_rings(rng):
    """A chain of interlocked rings, with up to 20 columns of slight noise."""
    count = rng.integers(2, 6)
    labels = np.arange(count * draw_size(rng, 250, 1500)) % count
    angles = rng.uniform(0, 2 * np.pi, len(labels))
    points = rng.normal(0, 0.03, (len(labels), draw_size(rng, 3, 23)))
    points[:, 0] += 1.4 * labels + np.cos(angles)
    points[np.arange(len(labels)), 1 + labels % 2] += np.sin(angles)
    return rotate_points(rng, points), labels


def make_repeated_measurements(rng):
    """Parallel lines whose points were each measured 20 times. Only the given count is clear."""
    count = rng.integers(2, 4)
    sites = np.arange(count * draw_size(rng, 60, 120))
    positions = np.c_[sites // count + rng.uniform(0, 0.3, len(sites)), 8 * (sites % count)]
    points = np.repeat(positions, 20, axis=0)
    return points + rng.normal(0, 0.01, points.shape), np.repeat(sites % count, 20)


def make_single_column(rng):
    """Thousands of values around a few modes."""
    labels = draw_labels(rng, 5, 1000, 5000)
    return (rng.uniform(6, 9) * labels + rng.normal(size=len(labels)))[:, None], labels


def make_single_cloud(rng):
    """One Gaussian, logistic or skewed distribution."""
    shape = draw_size(rng, 150, 5000), draw_size(rng, 1, 50)
    draws = rng.normal(size=shape), rng.logistic(size=shape), rng.gamma(4, size=shape)
    points = draws[rng.integers(3)] * rng.uniform(0.3, 1, shape[1])
    return rotate_points(rng, points), np.zeros(shape[0], int)


def make_topics(rng):
    """Unit vectors around many directions; in a fifth of the draws, over 40,000."""
    is_large = rng.random() < 0.2
    count = draw_size(rng, 300, 600) if is_large else draw_size(rng, 5, 100)
    sizes = 70 + 3000 // np.arange(1, count + 1) if is_large else rng.integers(15, 60, count)
    labels, dim = np.repeat(np.arange(count), sizes + 50 * is_large), draw_size(rng, 96, 256)
    points = rng.normal(size=(count, dim))[labels] + rng.normal(size=(len(labels), dim))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32), labels


def make_customers(rng):
    """Segments in columns of different units, beside an unrelated category and a rating."""
    labels, dim = draw_labels(rng, 6, 60), rng.integers(2, 7)
    values = draw_centers(rng, labels.max() + 1, dim, 10)[labels] + rng.normal(
        size=(len(labels), dim)
    )
    table = pd.DataFrame(values * 10.0 ** rng.integers(4, size=dim)).add_prefix("amount ")
    channels = rng.choice(["web", "phone", "shop", "mail"][: rng.integers(2, 5)], len(labels))
    return table.assign(channel=channels, rating=rng.integers(1, 6, len(labels))), labels


def make_kernel_matrix(rng):
    """A Gaussian kernel matrix of blobs, with a bandwidth that is far too wide."""
    labels, dim = draw_labels(rng, 8, 20, 150), draw_size(rng, 2, 20)
    points = draw_centers(rng, labels.max() + 1, dim, 10)[labels] + rng.normal(
        size=(len(labels), dim)
    )
    distances = cdist(points, points, "sqeuclidean")
    return sparse.csr_array(np.exp(-distances / distances.mean())), labels


def make_communities(rng):
    """A weighted network whose communities differ in size and in density."""
    labels = draw_labels(rng, 40, 25, 1500)
    sizes, size = np.bincount(labels), len(labels)
    sources = np.repeat(np.arange(size), rng.integers(4, 12, len(sizes))[labels])
    inside = (np.cumsum(sizes) - sizes)[labels[sources]] + rng.integers(sizes[labels[sources]])
    is_random = rng.random(len(sources)) < rng.uniform(0.05, 0.3)
    targets = np.where(is_random, rng.integers(size, size=len(sources)), inside)
    weights = rng.geometric(rng.choice([1, 0.4]), len(sources)) * (sources != targets)
    edges = sparse.csr_array((1.0 * weights, (sources, targets)), (size, size))
    return edges + edges.T, labels


GENERATORS = (
    make_unequal_blobs,
    make_touching_blobs,
    make_linked_rings,
    make_repeated_measurements,
    make_single_column,
    make_single_cloud,
    make_topics,
    make_customers,
    make_kernel_matrix,
    make_communities,
)


def make_thin_rings(rng):
    """Two concentric rings without noise, which random gaps nearly disconnect."""
    labels = np.arange(100_000) % 2
    angles = rng.uniform(0, 2 * np.pi, len(labels))
    return np.c_[np.cos(angles), np.sin(angles)] * (1 + labels)[:, None], labels


def make_heavy_tail(rng):
    """One lognormal cloud, whose tail has isolated groups of points."""
    return rng.lognormal(size=(100_000, 2)), np.zeros(100_000, int)


def make_close_modes(rng):
    """A long column with three modes, six deviations apart."""
    labels = np.arange(100_000) % 3
    return (6 * labels + rng.normal(size=len(labels)))[:, None], labels


def make_tiny_blobs(rng):
    """A lattice of blobs with fewer rows than a node has neighbors."""
    labels, points = np.arange(144) % 18, rng.normal(size=(144, 10))
    points[:, :2] += 15 * np.c_[labels % 6, labels // 6]
    return points, labels


def make_long_tailed_topics(rng):
    """Enough embeddings for microclusters, of which the smaller topics have only a few."""
    workload = workloads.make_topic_vectors(100_000, 800, rng.integers(2**31))
    return workload.data, workload.truth


def make_overlapping_blobs(rng):
    """Gaussians in 32 dimensions that touch."""
    workload = workloads.make_blobs(10_000, seed=int(rng.integers(2**31)))
    return workload.data, workload.truth


def make_jittered_grid(rng):
    """Blobs that were rounded to a coarse grid, and jittered. Only the given count is clear."""
    labels = np.arange(4000) % 3
    points = (4.5 * np.eye(3)[labels] + 0.8 * rng.normal(size=(4000, 3))).round()
    return points + rng.normal(0, 0.02, points.shape), labels


# Each of these needs one mechanism that ordinary inputs do not.
EXTREME_GENERATORS = (
    make_thin_rings,
    make_heavy_tail,
    make_close_modes,
    make_tiny_blobs,
    make_long_tailed_topics,
    make_overlapping_blobs,
    make_jittered_grid,
)
