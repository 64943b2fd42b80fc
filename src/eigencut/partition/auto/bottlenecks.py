"""Separated groups of points: at the graph's bottlenecks, or as communities that are stable.

A bottleneck is a merge whose normalized cut is far below those within its two subtrees.
"""

import numpy as np

from eigencut.config.tuning import TUNING
from eigencut.graph.neighbors.dimension import compute_curve_score
from eigencut.numerics.jit import kernel
from eigencut.numerics.sparse import compute_degrees
from eigencut.numerics.types import FloatArray, IndexArray
from eigencut.partition.auto.groups import Groups, refine_partition
from eigencut.partition.auto.profile import GraphProfile
from eigencut.partition.dendrogram import Dendrogram

LEAF_COHESION = 0.3  # the normalized cut through a supernode, which is nearly a clique
MAX_COHESION_LOSS = 0.8  # in a compact graph, of a group that is compared with a looser one
PRIOR_CUT_WEIGHT = 0.03  # in node degrees; added to every cut, so that its logarithm is finite
MIN_DIP_TEST_SIZE = 1000  # distinct values; with fewer, the graph's neighborhoods are wide enough
MIN_WINDOW = 10  # values, so that a preference for round numbers creates no modes
MIN_DIP_Z_SCORE = 2.0
BORDERLINE, MIN_BORDERLINE_FRACTION = (0.0, 0.4), 0.03  # a range of scores; of the nodes
MIN_STABLE_RESOLUTION = 2.0


def find_bottleneck_groups(profile: GraphProfile) -> Groups:
    """Cut the dendrogram of the supernodes at each bottleneck, and where no edge joins them."""
    supernodes, points = profile.supernodes, profile.nodes.points
    tree = Dendrogram.from_graph(supernodes.graph, supernodes.volumes, balanced=False)
    margin = float(np.interp(profile.compactness, [0, 1], TUNING.bottleneck_margin))
    curve_score = compute_curve_score(profile.dimension)
    rule = margin + TUNING.bottleneck_curve_penalty * curve_score, TUNING.bottleneck_size_penalty
    cohesions = np.full(len(tree.volumes), np.log(LEAF_COHESION))
    state = (
        tree.volumes.copy(),
        tree.sum_subtrees(np.bincount(supernodes.node_to_group, profile.node_sizes)),
        cohesions,
    )
    boundaries = tree.sum_subtrees(compute_degrees(supernodes.graph))
    boundaries -= 2 * tree.sum_subtrees(np.zeros(len(tree)), tree.cut_weights)
    # In a compact graph a supernode touches all others, so no single cut shows its separation.
    conductances = (profile.compactness > 0) * boundaries / tree.volumes
    scores = np.empty(len(tree.merges))
    _score_merges(
        tree.merges, tree.cut_weights, conductances, *state, *rule, profile.compactness, scores
    )
    is_cut = (scores > _find_threshold_shift(scores)) | (tree.cut_weights == 0)
    is_large = (
        state[1][tree.merges].min(axis=1) >= MIN_BORDERLINE_FRACTION * profile.node_sizes.sum()
    )
    is_borderline = (
        is_large & (BORDERLINE[0] < scores) & (scores < BORDERLINE[1]) & (tree.cut_weights > 0)
    ).any()
    labels = tree.cut_merges(is_cut)[supernodes.node_to_group]
    groups = Groups(profile, labels, "valleys", is_borderline=bool(is_borderline))
    if isinstance(points, np.ndarray) and points.shape[1] == 1 and len(points) > MIN_DIP_TEST_SIZE:
        labels = refine_partition(profile, groups.significant_labels, groups.labels)
        labels = split_at_dips(points[:, 0], profile.nodes.node_weights, labels)
        return Groups(profile, labels, "valleys", is_stable=True)
    return groups


def find_stable_groups(profile: GraphProfile) -> Groups:
    """Return communities that persist across resolutions, or else the bottleneck groups.

    Many clusters in a noisy graph each have a wide boundary, and so no bottleneck.
    """
    groups = find_bottleneck_groups(profile := profile.expose_gaps())
    resolution = 2 * float(profile.node_sizes.sum()) / TUNING.supernode_size
    levels = [profile.supernodes.run_louvain(resolution)]
    while (resolution := resolution / 2) >= MIN_STABLE_RESOLUTION:
        levels.append(levels[-1].run_louvain(resolution))
        # Nested levels agree as far as they put equally many node pairs in one community.
        threshold = TUNING.stability_threshold * levels[-1].null_coverage
        if len(levels) > 2 and levels[-3].null_coverage > threshold and levels[-2].coverage > 0.5:
            labels = levels[-2].node_to_group
            labels = profile.quotient.refine_labels(labels, 2 * resolution, allow_empty=True)
            stable = Groups(profile, labels, "communities", is_stable=True)
            is_finer = stable.count > groups.count
            return stable if is_finer and not (groups.count > 1 and groups.is_complete) else groups
    return groups


def _find_threshold_shift(scores: FloatArray) -> float:
    """Return the shift from 0 into the widest nearby gap of `scores`, to treat near-ties alike."""
    ordered, (down, up) = np.sort(scores[np.isfinite(scores)]), TUNING.max_threshold_shift
    spacings = np.diff(ordered) * (ordered[:-1] < up) * (ordered[1:] > -down)
    if not spacings.any() or ordered[-1] <= 0:
        return 0.0
    index = spacings.argmax()
    return float(np.clip(0, ordered[index], np.nextafter(ordered[index + 1], -np.inf)))


@kernel
def _score_merges(
    merges: IndexArray,
    cut_weights: FloatArray,
    conductances: FloatArray,
    volumes: FloatArray,
    sizes: FloatArray,
    cohesions: FloatArray,
    base_threshold: float,
    size_penalty: float,
    compactness: float,
    scores: FloatArray,
) -> None:
    """Fill `scores` with the children's mean cohesion minus the log normalized cut and threshold.

    Cohesion is a mean of a subtree's log cuts, weighted toward late and balanced merges. Above a
    bottleneck only the larger child's statistics are kept, for comparison with the next one.
    """
    for step in range(len(merges)):
        left, right, parent = merges[step, 0], merges[step, 1], len(merges) + 1 + step
        large, small = (left, right) if volumes[left] >= volumes[right] else (right, left)
        degree = min(volumes[large] / sizes[large], volumes[small] / sizes[small])
        inverse_volume = 1 / volumes[large] + 1 / volumes[small]
        normalized_cut = (cut_weights[step] + PRIOR_CUT_WEIGHT * degree) * inverse_volume
        log_cut = np.log(max(normalized_cut, conductances[small]))
        threshold = base_threshold + size_penalty / np.sqrt(min(sizes[large], sizes[small]))
        cohesion = (cohesions[large] + cohesions[small]) / 2
        # Otherwise one missed bottleneck loosens a group, which then absorbs tight ones.
        cohesion += compactness * max(cohesions[small] - MAX_COHESION_LOSS - cohesion, 0)
        scores[step] = cohesion - log_cut - threshold
        is_merged = scores[step] <= 0 and cut_weights[step] > 0
        volumes[parent] = volumes[large] + is_merged * volumes[small]
        sizes[parent] = sizes[large] + is_merged * sizes[small]
        balance = is_merged * 2 * volumes[small] / volumes[parent]
        cohesions[parent] = cohesions[large] + balance * (log_cut - cohesions[large])


def split_at_dips(values: FloatArray, weights: FloatArray, groups: IndexArray) -> IndexArray:
    """Label 1-D `values` by recursive splits at the most significant minimum of their density.

    Gaps between `groups` stay if they are wide relative to a group; the others are sampling noise.
    """
    order = np.argsort(values, kind="stable")
    starts = np.r_[0, np.flatnonzero(np.diff(groups[order])) + 1]
    lows, highs = values[order[starts]], np.maximum.reduceat(values[order], starts)
    spans = highs - lows
    starts = starts[np.r_[True, lows[1:] - highs[:-1] > np.minimum(spans[:-1], spans[1:]) / 2]]
    intervals, boundaries = list(zip(starts, [*starts[1:], len(order)], strict=True)), []
    while intervals:
        start, stop = intervals.pop()
        if offset := _find_density_dip(values[order[start:stop]], weights[order[start:stop]]):
            intervals += [(start, start + offset), (start + offset, stop)]
        else:
            boundaries.append(start)
    labels = np.empty(len(order), np.int32)
    labels[order] = np.searchsorted(np.sort(boundaries), np.arange(len(order)), side="right") - 1
    return labels


def _find_density_dip(values: FloatArray, weights: FloatArray) -> int:
    """Return the index of the most significant dip in sorted `values` at any window width, or 0."""
    ranks, max_z_score = np.cumsum(weights) - weights / 2, MIN_DIP_Z_SCORE
    index, width = 0, MIN_WINDOW
    while 3 * width < len(values):
        spans = (values[width:] - values[:-width]).clip(1e-300)
        density = np.log(ranks[width:] - ranks[:-width]) - np.log(spans)
        left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        dips = np.minimum(left, right) - density
        # Multiple comparisons: the expected range of the density among this many windows.
        null_range = 2 * np.sqrt(2 * np.log(len(values) / width))
        if (
            z_score := (dips.max() - TUNING.min_density_dip) * width**0.5 - null_range
        ) > max_z_score:
            max_z_score, start = z_score, int(dips.argmax())
            index = int(np.searchsorted(values, (values[start] + values[start + width]) / 2))
        width *= 2
    return index
