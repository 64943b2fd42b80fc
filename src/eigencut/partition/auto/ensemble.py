"""Overlapping clusters: a count on which resolutions agree, and a consensus of partitions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import entr

from eigencut.config.tuning import TUNING
from eigencut.graph.components import find_components
from eigencut.numerics.dense import (
    compute_squared_norms,
    multiply_matrices,
    multiply_transposed,
    normalize_rows,
    sum_by_group,
)
from eigencut.numerics.parallel import run_parallel
from eigencut.numerics.types import FloatArray, IndexArray
from eigencut.partition.assignment import compute_centroids, relabel_consecutive, run_kmeans
from eigencut.partition.auto.groups import MIN_PROMOTED_POINTS, Groups, refine_partition
from eigencut.partition.auto.null_models import estimate_null_modularity
from eigencut.partition.auto.profile import GraphProfile
from eigencut.partition.consensus import (
    compute_consensus,
    partition_by_dendrogram,
    partition_by_resolution,
    smooth_labels,
)
from eigencut.partition.louvain import LARGE_GRAPH_EDGE_COUNT, QuotientGraph
from eigencut.partition.metrics import compute_pairwise_ari
from eigencut.partition.minor_groups import assign_unlabeled_nodes, is_large
from eigencut.partition.records import (
    MAX_LABEL_EIGENVECTORS,
    CandidatePartition,
    CountEstimate,
    Evidence,
    RetainedSubgraph,
)

RESOLUTION_RATIO = 1.4  # from one resolution to the next
RESOLUTION_FACTORS = 1.0, 0.4, 2.5, 0.65  # one for each dendrogram of a single graph
SILHOUETTE_SAMPLE_SIZE = 400
SILHOUETTE_PRIOR = 0.05  # added to the widest, so that differences near 0 are not magnified
AGREEMENT_PRIOR_WEIGHT = 0.1  # of an agreement of 0, for a partition without similar ones
MAX_LINK_DENSITY = 0.5  # between distinct communities, relative to the configuration model
LDA_ITERATIONS = 4


def estimate_count_by_resolution(groups: Groups) -> CountEstimate:
    """Return the number of `groups` if they are complete, or else that of the medoid communities.

    Among Louvain partitions at several resolutions, the best is central (it agrees with all),
    reproducible (it agrees closely with those of similar granularity) and has a wide silhouette.
    """
    profile, weights = groups.profile, groups.profile.nodes.node_weights
    if groups.is_complete and groups.count >= profile.config.min_clusters:
        return CountEstimate({groups.count: 1.0}, groups.evidence)
    labelings = _run_resolutions(profile)
    all_sizes = [np.bincount(labels, weights) for labels in labelings]
    counts = np.array([is_large(sizes).sum() for sizes in all_sizes])
    # Partitions with one dominant cluster agree with each other, but are uninformative.
    max_size = TUNING.max_cluster_fraction * weights.sum()
    is_split = (counts > 1) & [sizes.max() < max_size for sizes in all_sizes]
    voters = np.flatnonzero(is_split | (is_split.sum() < 2))
    labelings = [labelings[index] for index in voters]
    agreements = compute_pairwise_ari(labelings, weights)
    scores = agreements.mean(axis=1) - ~is_split[voters]
    # Among texts, each topic axis yields a compact, reproducible community, whatever it means.
    if profile.points is not None and not profile.has_many_neighbors:
        silhouettes = compute_silhouettes(labelings, profile.points, weights)
        if silhouettes.max() < TUNING.min_silhouette:  # too weak to justify merging
            scores -= counts[voters] < counts[voters][scores.argmax()]
        # Silhouettes shrink as the dimension grows, so each is relative to the widest.
        scores += (
            TUNING.silhouette_weight * silhouettes / (silhouettes.max().clip(0) + SILHOUETTE_PRIOR)
        )
        entropies = np.array([entr(all_sizes[index] / weights.sum()).sum() for index in voters])
        scores += TUNING.reproducibility_weight * _average_similar(agreements, entropies)
    order = np.argsort(scores)  # so that each count keeps its best score
    pairs = zip(counts[voters][order].tolist(), scores[order].tolist(), strict=True)
    evidence: Evidence = "none" if groups.is_complete and groups.count == 1 else "overlapping"
    if not profile.has_many_neighbors:
        return CountEstimate(dict(pairs), evidence)
    # A consensus evens out the sizes, which divides real topics if their count is too high.
    best = labelings[order[-1]]
    labels = np.where(is_large(np.bincount(best, weights))[best], best, -1)
    labels = assign_unlabeled_nodes(profile.quotient.graph, profile.nodes, labels, best)
    return CountEstimate(dict(pairs), evidence, profile.quotient.refine_labels(labels, 1))


def _average_similar(agreements: FloatArray, entropies: FloatArray) -> FloatArray:
    """Return each partition's mean of its `agreements` with the others of similar entropy."""
    weights = np.exp(-(((entropies - entropies[:, None]) / TUNING.granularity_width) ** 2) / 2)
    np.fill_diagonal(weights, 0)
    return (agreements * weights).sum(axis=1) / (weights.sum(axis=1) + AGREEMENT_PRIOR_WEIGHT)


def _run_resolutions(profile: GraphProfile) -> list[IndexArray]:
    """Return the Louvain communities of each graph of `profile`, over a range of resolutions."""
    quotient, start = profile.quotient, None
    is_network = profile.geometry == "network"
    low, high = TUNING.network_resolution_range if is_network else TUNING.point_resolution_range
    low, high = TUNING.text_resolution_range if profile.has_many_neighbors else (low, high)
    resolutions = np.geomspace(low, high, round(np.log(high / low) / np.log(RESOLUTION_RATIO)) + 1)
    if quotient.graph.nnz > LARGE_GRAPH_EDGE_COUNT and not profile.multiscale_graphs:
        start = quotient.run_louvain(high)  # all trials share these first levels
    factor = TUNING.knn_resolution_factor
    if is_network:
        # Halfway, on a log scale, to the fitted resolution; and lower in a sparse network, where
        # random edges alone form small communities.
        factor = (start or quotient).run_louvain(1).fitted_resolution ** 0.5
        factor *= (1 - estimate_null_modularity(quotient.graph, quotient.volumes)) ** 2

    def run_trial(graph: QuotientGraph, resolution: float) -> IndexArray:
        if start:
            return start.run_louvain(resolution).node_to_group
        return graph.find_communities(resolution)

    trials = [(graph, value) for graph in profile.multiscale_graphs for value in resolutions]
    trials += [(quotient, factor * value) for value in resolutions]
    return run_parallel([partial(run_trial, *trial) for trial in trials])


def compute_silhouettes(
    labelings: list[IndexArray], points: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the mean silhouette of each of the `labelings`, on the directions of some `points`."""
    step = len(points) // SILHOUETTE_SAMPLE_SIZE + 1
    sample, weights = normalize_rows(points[::step].astype(float)), weights[::step]
    norms, rows = compute_squared_norms(sample), np.arange(len(sample))
    distances = np.sqrt((norms + norms[:, None] - 2 * sample @ sample.T).clip(0))
    silhouettes = np.zeros(len(labelings))
    for index, labeling in enumerate(labelings):
        sizes = np.bincount(labels := relabel_consecutive(labeling[::step]), weights)
        if len(sizes) > 1:
            sums = sum_by_group(distances, labels, len(sizes), weights)
            within = sums[labels, rows] / (sizes[labels] - 1).clip(1)
            sums[labels, rows] = np.inf
            between = (sums / sizes[:, None]).min(axis=0)
            widths = (between - within) / np.maximum(within, between).clip(1e-300)
            silhouettes[index] = np.average((sizes[labels] > 1) * widths, weights=weights)
    return silhouettes


def partition_by_consensus(
    profile: GraphProfile, count: int, try_groups: Callable[[], CandidatePartition | None]
) -> CandidatePartition:
    """Return the first that applies: eigenvectors at a wide gap, `try_groups`, and a consensus."""
    is_narrow = not (profile.multiscale_neighbor_count or profile.has_many_neighbors)
    sizes = find_components(profile.quotient.graph, profile.nodes.node_weights)[1]
    is_network, spectral = profile.geometry == "network", []
    is_connected = is_network or (sizes >= MIN_PROMOTED_POINTS).sum() == 1
    # Eigenvectors find the bottlenecks of a large, connected graph sooner than the groups do.
    if is_spectrum_first := is_narrow and is_connected and count <= MAX_LABEL_EIGENVECTORS:
        labels, has_gap = _partition_by_eigenvectors(profile, count)
        if has_gap and (not is_network or _are_distinct(profile.quotient, labels)):
            return CandidatePartition(labels, "kmeans", "separated")
        spectral = [labels]
    if (is_network or not is_spectrum_first) and (candidate := try_groups()):
        return candidate
    if not spectral and count <= MAX_LABEL_EIGENVECTORS:
        spectral = [_partition_by_eigenvectors(profile, count)[0]]
    candidates = [*_generate_candidates(profile, count), *spectral]
    if is_narrow:
        best = max(candidates, key=profile.quotient.compute_modularity)
        if not (is_network and spectral):
            return CandidatePartition(
                best, "kmeans" if spectral and best is spectral[0] else "merge"
            )
        candidates.insert(0, best)  # a double vote
    labels = compute_consensus(candidates, profile.nodes.node_weights, count)
    labels = smooth_labels(profile.quotient.graph, labels) if is_network else labels
    has_count = np.count_nonzero(np.bincount(labels)) == count
    return CandidatePartition(labels if has_count else candidates[0], "consensus")


def _partition_by_eigenvectors(profile: GraphProfile, count: int) -> tuple[IndexArray, bool]:
    """Return `count` clusters by spectral k-means, and whether the eigengap is decisive."""
    profile = replace(profile, quotient=[*profile.multiscale_graphs, profile.quotient][0])
    graph, config = profile.quotient.graph, profile.config
    components, sizes = find_components(graph, profile.nodes.node_weights)
    is_kept = is_large(sizes, count)
    is_kept |= np.bincount(components)[is_kept].sum() < count
    retained = RetainedSubgraph.from_mask(graph, is_kept[components], profile.degree_offset)
    spectrum = retained.compute_spectrum(count, config)
    lower, upper = spectrum.values[count - 1], spectrum.values[: count + 1][-1]
    if profile.geometry == "network":  # whose eigenvalues accumulate below 1, and not above 0
        weights, has_gap = np.ones(count), 1 - lower > TUNING.decisive_eigengap * (1 - upper)
    else:  # without a gap, the next eigenvectors are nearly as informative
        weights = np.exp(-np.clip(spectrum.values[: 2 * count] / max(lower, 1e-9), 0, 40))
        has_gap = upper > TUNING.decisive_eigengap * lower
    vectors = spectrum.vectors[:, : len(weights)]
    rows = normalize_rows(vectors, weights.astype(vectors.dtype))
    labels = retained.expand_values(run_kmeans(rows, count, config.seed, config.n_init))
    return refine_partition(profile, labels, components), bool(has_gap)


def _are_distinct(nodes: QuotientGraph, labels: IndexArray) -> bool:
    """Return whether the communities in `labels` have few edges between each two.

    k-means fails this if it divides a dominant community, whose embedding is mostly noise.
    """
    communities = nodes.contract_groups(labels)
    return len(communities.run_louvain(MAX_LINK_DENSITY)) == len(communities)


def _generate_candidates(profile: GraphProfile, count: int) -> list[IndexArray]:
    """Return partitions into `count` clusters by dendrograms and, for points, by centroids."""
    tasks: list[Callable[[], IndexArray]]
    quotient, config = profile.quotient, profile.config
    agglomerate = partial(
        partition_by_dendrogram, count=count, is_network=profile.geometry == "network"
    )
    if (
        not (profile.multiscale_graphs or profile.has_many_neighbors)
        or (points := profile.points) is None
    ):
        is_small = quotient.graph.nnz <= LARGE_GRAPH_EDGE_COUNT / 2
        factors = RESOLUTION_FACTORS[: None if is_small else 1 + (count <= MAX_LABEL_EIGENVECTORS)]
        first_level = None if profile.geometry == "network" else profile.supernodes
        tasks = [
            partial(agglomerate, quotient, resolution_factor=f, first_level=first_level)
            for f in factors
        ]
        if first_level and len(first_level) >= 2 * count > 2 * MAX_LABEL_EIGENVECTORS:
            # Many clusters tend to differ in size, and a balanced dendrogram divides the largest.
            tasks.append(
                lambda: quotient.refine_labels(
                    first_level.agglomerate_nodes(count, balanced=False), 1
                )
            )
        return run_parallel(tasks)
    first, *others = *profile.multiscale_graphs, quotient
    tasks = [partial(agglomerate, first)]
    weights = profile.nodes.node_weights
    tasks += [partial(partition_by_resolution, graph, count, weights) for graph in others]
    if profile.has_many_neighbors:
        tasks.append(partial(run_kmeans, points, count, config.seed, config.n_init))
    candidates = run_parallel(tasks)
    return [*candidates, refine_by_lda(points, candidates[0])]


def refine_by_lda(points: FloatArray, labels: IndexArray) -> IndexArray:
    """Refine `labels` by iterated linear discriminant analysis, with one shared covariance."""
    scatter, (point_count, dimension) = multiply_transposed(points, points), points.shape
    for _ in range(LDA_ITERATIONS):
        sizes = np.bincount(labels := relabel_consecutive(labels))
        centroids = compute_centroids(points, labels, len(sizes))
        within = (scatter - (sizes * centroids.T) @ centroids) / point_count
        variance = max(within.trace(), 1e-6 * scatter.trace() / point_count) / dimension
        covariance = within + TUNING.covariance_shrinkage * (variance * np.eye(dimension) - within)
        normals = np.linalg.solve(covariance, centroids.T)
        offsets = np.log(sizes) - (centroids.T * normals).sum(axis=0) / 2
        labels = (multiply_matrices(points, normals) + offsets.astype(points.dtype)).argmax(axis=1)
    return labels
