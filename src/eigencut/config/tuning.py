"""The tuned parameters of the default method. benchmarks/quality.py ablates them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Parameters that change labels. Sample sizes and cost budgets stay with their code.

    A pair holds a value for low and for high dimensions, unless it is named a range.
    """

    # The neighbor graph
    neighbor_count_range: tuple[int, int] = 10, 15  # in low dimensions
    high_dim_neighbor_count: int = 8
    extended_neighbor_count: int = 31  # in high dimensions; every third one gets a weak edge
    extended_neighbor_weight: float = 0.18
    extended_gap_fraction: float = 0.4  # of the nearer distances' range; such a step is a gap
    curve_neighbor_factor: float = 3.0  # times ln(node count), to span random gaps in a curve
    kernel_sharpness: tuple[float, float] = 1.4, 2.0
    distance_gap_ratio: float = 2.0  # a bandwidth stops at such a jump in neighbor distance
    non_mutual_edge_weight: float = 0.3
    density_exponent: float = 1.75  # downweights edges where points are sparse
    image_density_exponent: float = 3.0  # in an image, sparse superpixels lie on a boundary
    curve_max_dimension: float = 1.4
    surface_max_dimension: float = 2.2
    min_explained_variance: float = 0.65  # of a projection; with less, small clusters blur
    min_noise_dimension: float = 13.0  # local; above it, large inputs become microclusters

    # Separated groups
    min_gap_separation: float = 1.5  # of two microclusters, relative to that of adjacent ones
    min_cell_separation: float = 0.15  # of adjacent ones, as a fraction of the row variance
    gap_decay: float = 3.0  # of an edge's log weight, per unit of separation beyond that
    self_loop_weight: float = 0.5  # of a microcluster, relative to its edges
    elongation_range: tuple[float, float] = 1.2, 2.5  # from a compact graph to a manifold
    supernode_size: int = 30  # nodes
    bottleneck_margin: tuple[float, float] = 2.3, 1.0  # log ratio of normalized cuts
    bottleneck_size_penalty: float = 3.0  # added, over the root of the smaller side's node count
    bottleneck_curve_penalty: float = 0.75  # added in one dimension, and not from two
    max_threshold_shift: tuple[float, float] = 0.5, 0.1  # down and up, into a gap in the scores
    stability_threshold: float = 0.9  # agreement of communities across a 4-fold resolution range
    min_density_dip: float = 0.2  # log of peak over trough density, in a single column
    min_cluster_size: int = 10  # rows that make a separated group a cluster
    min_cluster_fraction: float = 0.2  # of the mean size; a smaller group yields to a given count
    image_size_spread: int = 2  # divides that fraction, since segments vary more in size
    max_count_ratio: float = 1.25  # given count over group count, up to which groups are divided

    # The spectrum
    eigengap_weight: float = 3.0
    likelihood_weight: float = 12.0
    count_threshold: float = 2.0  # the score that a count needs beyond that of the groups
    null_residual: float = 0.1  # of one manifold, at 100 nodes per cluster
    null_residual_slope: float = 0.07  # per factor of e in that node count
    max_null_residual: float = 0.14
    dendrogram_margin: float = 0.3  # in log conductance: a dendrogram overfits random gaps
    decisive_eigengap: float = 1.5  # eigenvalue ratio above which no other candidate is needed
    degree_regularization: float = 0.3  # of the mean degree, in a network's Laplacian

    # Overlapping clusters
    structure_threshold: float = 1.8  # about two standard deviations of the null model's score
    dependence_threshold: float = 0.7  # the same for dependent columns of mixed units
    substructure_threshold: float = 3.5  # the same within a separated group
    null_modularity_ratio: float = 1.1  # by which a network must exceed a random one
    multiscale_neighbor_count: int = 250
    multiscale_max_fraction: float = 0.3  # of the nodes
    point_resolution_range: tuple[float, float] = 0.11, 6.5
    text_resolution_range: tuple[float, float] = 0.11, 4.7
    network_resolution_range: tuple[float, float] = 0.6, 4.5
    knn_resolution_factor: float = 0.6  # a neighbor graph has smaller communities than multiscale
    max_cluster_fraction: float = 0.9  # a partition with a larger cluster does not vote
    reproducibility_weight: float = 0.5  # in a partition's score, relative to its mean ARI
    silhouette_weight: float = 0.5  # likewise
    min_silhouette: float = 0.15  # below which no count under the most central one is chosen
    granularity_width: float = 0.25  # in entropy, within which partitions should reproduce
    min_count_ratio: float = 0.8  # given count over group count, down to which groups are merged
    covariance_shrinkage: float = 0.3  # toward a sphere, in linear discriminant analysis


TUNING = Tuning()
