"""The options with all shape-dependent defaults resolved, and the `Plan` that reports a fit."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from eigencut.config.constraints import SIZE_TOLERANCE, RowConstraints
from eigencut.config.options import (
    AUTO_COUNT_OPTIONS,
    FIXED_COUNT,
    KERNEL_OPTIONS,
    NEIGHBOR_AFFINITIES,
    Options,
)
from eigencut.errors import Message, format_option
from eigencut.numerics.device import resolve_device
from eigencut.numerics.types import Array, BoolArray, FloatArray, SparseGraph

MAX_EIGENVECTORS = 5000
PROJECTED_DIMENSIONS = 64
MAX_EXACT_SEARCH_COST = 4e8  # rows² × columns up to which an exact search takes milliseconds
KD_TREE_MAX_DIMENSIONS = 4  # up to this, the exact k-d tree search is also the fastest
MAX_DYNAMIC_RANGE = 1e5  # the extent of the data over the spacing of its values, in float32
MAX_REPRESENTATIVES = 2**17
RELABELING_OPTIONS = ("known", "cannot_link", "min_size", "max_size")  # applied after the partition
CONNECTIVITY_CONFLICTS = (
    *("known", "must_link", "cannot_link"),
    *("affinity", "sigma", "gamma", "epsilon", "laplacian"),
)
# Metrics whose neighbors are the Euclidean neighbors of normalized or whitened rows.
SPHERICAL_METRICS = ("cosine", "correlation", "spearman")
WHITENED_METRICS = ("seuclidean", "mahalanobis")
EUCLIDEAN_METRICS = ("euclidean", "sqeuclidean", *SPHERICAL_METRICS, *WHITENED_METRICS)
# Metrics whose neighbors are mostly Euclidean neighbors too, with their Minkowski order p.
NORM_ORDERS = {"manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": float("inf")}
PIVOT_METRICS = (
    "braycurtis",
    "canberra",
    "hamming",
    "jaccard",
)  # searched approximately, by pivots

Geometry = Literal["low", "high", "network"]


@dataclass(frozen=True)
class InputDefaults:
    """Defaults for one kind of input. They apply only with the automatic affinity."""

    n_neighbors: int | None = None
    n_representatives: int | None = None
    cluster_count_bounds: tuple[int | None, int | None] = None, None  # for n_clusters="auto"
    is_image_manifold: bool = False
    has_mixed_units: bool = False  # whether the columns of a table were rescaled one by one


@dataclass(frozen=True)
class ResolvedConfig:
    """The settings of a fit. None or "auto" defers a setting to the stage that uses it."""

    given: dict[str, Any]
    n_clusters: int | None
    min_clusters: int
    max_clusters: int
    resolution: float
    min_size: float | None
    max_size: float | None
    affinity: Any
    n_neighbors: int | None
    gamma: float | None
    epsilon: float | None
    kernel_params: dict[str, Any]
    metric: Any
    exact: bool
    dimensions: int | None
    n_representatives: int | None
    is_image_manifold: bool
    has_mixed_units: bool
    is_standard_spectral: bool
    laplacian: str
    n_components: int | None
    assign_labels: str
    n_init: int
    eigen_tol: float | None
    seed: int
    hints: RowConstraints | None
    device: str = field(default="cpu", kw_only=True)  # not saved, so a model needs no PyTorch

    @property
    def row_weights(self) -> FloatArray | None:
        """The weight of each row, if any. Standard spectral clustering repeats rows instead."""
        return None if self.hints is None or self.is_standard_spectral else self.hints.row_weights

    @property
    def connectivity(self) -> SparseGraph | None:
        """The graph over the rows in which every cluster must be connected, if any."""
        return None if self.hints is None else self.hints.connectivity

    @property
    def has_size_bounds(self) -> bool:
        """Whether `min_size` or `max_size` is set."""
        return bool(self.min_size or self.max_size)

    @property
    def size_bounds(self) -> tuple[float, float]:
        """`min_size` and `max_size`, with 0 and infinity where they are not set."""
        return self.min_size or 0.0, self.max_size or float("inf")

    def find_size_violations(self, cluster_sizes: Array) -> BoolArray:
        """Return a mask of the `cluster_sizes` that are outside the size bounds."""
        lower, upper = self.size_bounds
        return (cluster_sizes < lower * (1 - SIZE_TOLERANCE)) | (
            cluster_sizes > upper * (1 + SIZE_TOLERANCE)
        )

    def with_cluster_count(
        self, n_clusters: Any, row_count: int, resolution: float | None = None
    ) -> Self:
        """Return a copy with `n_clusters`. Bounds and resolution are kept for a later "auto"."""
        count = None if n_clusters == "auto" else n_clusters
        _validate_count(
            "n_clusters", count, row_count, needs_eigenvectors=self.is_standard_spectral
        )
        if count and resolution not in (None, 1):
            option = format_option("resolution")
            raise ValueError(Message(t"{option} has no effect with {FIXED_COUNT}; omit it."))
        resolution = self.resolution if resolution is None else resolution
        updates = {"n_clusters": count, "resolution": None if resolution == 1 else resolution}
        merged = self.given | updates
        given = {name: value for name, value in merged.items() if value or name not in updates}
        return replace(self, given=given, n_clusters=count, resolution=resolution)


@dataclass(frozen=True)
class Plan(ResolvedConfig):
    """The settings that a fit used, including those that it chose.

    Attributes
    ----------
    given : dict
        The options that were passed; they reproduce the fit.
    n_clusters : int or None
        The requested number of clusters; None if it was estimated.
    affinity : str or callable
        How the graph was built; ``"auto"`` is the self-tuning neighbor graph.
    geometry : {"low", "high", "network"}
        Low-dimensional points, high-dimensional points, or a small-world network.
    surface : bool
        Whether the points are known to lie on a 2-D manifold, as the superpixels of a photo do.
    textbook : bool
        Whether a textbook method ran: an explicit graph or Laplacian, with no refinement.
    dimensions : int or None
        The number of principal components that the points were projected on, if any.
    n_representatives : int or None
        The number of sampled rows that represent the others, if any.
    device : str
        Where the heavy steps run; ``"cpu"`` for a loaded model.
    laplacian : str
        The operator whose eigenpairs the result holds.
    regularization : float
        The constant that was added to every degree in that operator. For a network, the operator
        has the weights log(1 + w / median), unless all are equal.
    weight_cap : float or None
        In a model of format 1 or 2, any value at which that operator clipped the edge weights.
    assign_labels : str
        How the labels were computed. The default method may report "valleys", "kmeans", "merge",
        "communities", "consensus", "components", "multilevel" or "regions".
    """

    geometry: Geometry
    regularization: float
    weight_cap: float | None

    @property
    def surface(self) -> bool:
        return self.is_image_manifold

    @property
    def textbook(self) -> bool:
        return self.is_standard_spectral

    @classmethod
    def from_config(cls, config: ResolvedConfig, **fitted_settings: Any) -> Self:
        """Return `config` updated with `fitted_settings`, and without unused options in `given`."""
        unused = AUTO_COUNT_OPTIONS if config.n_clusters else ()
        given = {name: value for name, value in config.given.items() if name not in unused}
        return cls(**vars(replace(config, given=given)) | fitted_settings)

    @property
    def sigma(self) -> float | None:
        """The Gaussian kernel width that is equivalent to `gamma`."""
        return None if self.gamma is None else (2 * self.gamma) ** -0.5


def resolve_config(
    options: Options, rows: Any, defaults: InputDefaults, constraints: RowConstraints | None = None
) -> ResolvedConfig:
    """Validate the combination of `options`, and resolve their defaults for the shape of `rows`."""
    _validate_combination(options)
    if (device := options.device or "cpu") != "cpu":
        resolve_device(device)  # even if no step of this fit would use it
    row_count, column_count = rows.shape
    affinity, is_standard = options.effective_affinity, options.is_standard_spectral
    defaults = defaults if affinity == "auto" else InputDefaults()
    bounds = options.min_clusters, options.max_clusters
    # A mixture could be empty.
    min_count, max_count = bounds if any(bounds) else defaults.cluster_count_bounds
    n_clusters = None if options.n_clusters == "auto" else options.n_clusters
    _validate_count("n_clusters", n_clusters, row_count, needs_eigenvectors=is_standard)
    _validate_count("min_clusters", min_count, row_count, needs_eigenvectors=is_standard)
    _validate_count("n_components", options.n_components, row_count, needs_eigenvectors=True)
    count_limit = min(MAX_EIGENVECTORS, row_count) if is_standard else row_count

    metric = "precomputed" if options.pairwise_kind == "distances" else options.metric
    metric = "euclidean" if metric in (None, "l2", "minkowski") else metric
    row_weights = None if constraints is None or is_standard else constraints.row_weights
    total_weight = row_count if row_weights is None else round(row_weights.sum())
    is_explicit_graph = affinity != "auto" and options.pairwise_kind != "weights"
    exact = False if options.has_connectivity else options.exact  # so that wide rows are projected
    if exact is None:
        exact = is_explicit_graph or _is_exact_search_cheap(rows, total_weight, metric)
        exact = exact or _exceeds_single_precision(rows)
    exact = (
        exact
        or metric not in (*EUCLIDEAN_METRICS, *NORM_ORDERS, *PIVOT_METRICS)
        or bool(options.pairwise_kind)
    )
    use_pca = not exact and metric in EUCLIDEAN_METRICS and column_count > PROJECTED_DIMENSIONS
    # There, low-variance directions matter equally.
    use_pca = use_pca and metric not in WHITENED_METRICS

    sample_size = options.n_representatives or defaults.n_representatives
    expected_count = max(n_clusters or 1, min_count or 1)
    sample_size = sample_size or _get_sample_size(total_weight, column_count, expected_count)
    is_sampled = sample_size < total_weight and not options.sampling_conflict
    gamma = options.gamma if options.sigma is None else 0.5 / options.sigma**2
    kernel_params = _resolve_kernel_params(options, gamma)
    default_laplacian = "random_walk" if is_explicit_graph else "symmetric"
    seed, omitted = options.resolve_seed(), ("verbose", "n_jobs", "random_state")
    given = {
        name: value for name, value in options.get_explicit_options().items() if name not in omitted
    }
    return ResolvedConfig(
        given=given | ({"random_state": seed} if seed else {}),  # a generator is not reproducible
        n_clusters=n_clusters,
        min_clusters=min_count or 1,
        max_clusters=min(max_count or row_count, count_limit),
        affinity=affinity,
        n_neighbors=_resolve_neighbor_count(options, row_count) or defaults.n_neighbors,
        gamma=kernel_params.get("gamma", gamma),
        epsilon=options.epsilon,
        kernel_params=kernel_params,
        metric=metric,
        exact=exact,
        dimensions=PROJECTED_DIMENSIONS if use_pca else None,
        n_representatives=sample_size if is_sampled else None,
        is_image_manifold=defaults.is_image_manifold,
        has_mixed_units=defaults.has_mixed_units,
        resolution=options.resolution,
        min_size=options.min_size,
        max_size=options.max_size,
        is_standard_spectral=is_standard,
        laplacian=default_laplacian if options.laplacian == "auto" else options.laplacian,
        n_components=options.n_components,
        assign_labels=options.assign_labels,
        n_init=options.n_init or (10 if is_standard else 3),
        eigen_tol=None if options.eigen_tol == "auto" else options.eigen_tol,
        seed=seed,
        hints=constraints,
        device=device,
    )


def _validate_combination(options: Options) -> None:
    """Raise ValueError for an option that the selected method ignores, cannot satisfy, or lacks."""
    for explanation in options.find_ignored_options().values():
        raise ValueError(Message(t"{explanation}; omit it."))
    if options.has_connectivity:
        _validate_connectivity_options(options)
    names = [
        name
        for name in (*options.get_explicit_options(), *options.per_row)
        if name in RELABELING_OPTIONS
    ]
    if names and (
        options.is_standard_spectral or options.assign_labels != "auto" or options.n_components
    ):
        explicit = Message(t"{format_option('assign_labels')} or {format_option('n_components')}")
        method = (
            "a textbook method"
            if options.is_standard_spectral
            else Message(t"an explicit {explicit}")
        )
        message = (
            t"{format_option(names[0])} cannot be met exactly by {method}, which supports only "
            t"{format_option('must_link')} and {format_option('sample_weight')}. Omit the options "
            t"that select a graph, a Laplacian or a label assignment."
        )
        raise ValueError(Message(message))
    if (options.max_size or 1) < 1 and "sample_weight" not in options.per_row:
        max_size = format_option("max_size", options.max_size)
        raise ValueError(Message(t"{max_size} counts rows, so it must be at least 1."))
    if options.effective_affinity == "epsilon" and options.epsilon is None:
        affinity, epsilon = format_option("affinity", "epsilon"), format_option("epsilon")
        raise ValueError(Message(t"{affinity} requires {epsilon}, the neighborhood radius."))


def _validate_connectivity_options(options: Options) -> None:
    """Raise ValueError for an input or an option that `connectivity` does not support."""
    connectivity = format_option("connectivity")
    if options.pairwise_kind:
        cause = t"{connectivity} requires rows of features, not a graph or distances; omit it."
        raise ValueError(Message(cause))
    explicit = options.get_explicit_options()
    names = [name for name in (*options.per_row, *explicit) if name in CONNECTIVITY_CONFLICTS]
    names += ["metric"] * (options.metric not in (None, "l2", "minkowski", *EUCLIDEAN_METRICS))
    if names:
        option = format_option(names[0], explicit.get(names[0], ...))
        raise ValueError(Message(t"{option} cannot be combined with {connectivity}; omit one."))


def _validate_count(
    name: str, value: int | None, row_count: int, *, needs_eigenvectors: bool
) -> None:
    """Raise ValueError if `value` exceeds `row_count` or, where it applies, MAX_EIGENVECTORS."""
    option = format_option(name, value)
    if value is not None and value > row_count:
        rows = _format_row_count(row_count)
        raise ValueError(Message(t"{option} is more than {rows}; reduce it."))
    if needs_eigenvectors and value is not None and value > MAX_EIGENVECTORS:
        message = t"{option} exceeds the maximum of {MAX_EIGENVECTORS} eigenvectors. "
        raise ValueError(Message(message + t"Reduce it, or use the default method."))


def _format_row_count(row_count: int) -> Message:
    """Return "the number of rows" with its value. scikit-learn's checks match "n_samples=1"."""
    return Message(t"the number of rows ({Message('n_samples=', '')}{row_count})")


def _is_exact_search_cheap(rows: Any, total_weight: int, metric: object) -> bool:
    """Whether a k-d tree applies, or brute force costs at most MAX_EXACT_SEARCH_COST."""
    row_count, row_cost = rows.shape
    if row_cost <= KD_TREE_MAX_DIMENSIONS and metric in EUCLIDEAN_METRICS:
        return True
    if hasattr(rows, "nnz"):
        row_cost = min(row_cost, 50 + 2 * rows.nnz / row_count)
    return total_weight**2 * row_cost <= MAX_EXACT_SEARCH_COST


def _exceeds_single_precision(rows: Any) -> bool:
    """Whether several `rows` lie so far out that an approximate search would blur their details."""
    if not isinstance(rows, np.ndarray):
        return False
    sample = np.sort(rows[:: len(rows) // 500 + 1, :: rows.shape[1] // 64 + 1], axis=0).astype(
        float
    )
    spacings = np.diff(sample, axis=0)
    if len(sample) < 10 or not spacings.any():
        return False
    extent = (sample[-3] - sample[2]).max()  # a lone outlier has no details
    # The columns with the widest typical spacing decide the distances between neighbors.
    return bool(extent > MAX_DYNAMIC_RANGE * np.quantile(spacings, 0.9, axis=0).max() > 0)


def _resolve_neighbor_count(options: Options, row_count: int) -> int | None:
    """Return `n_neighbors`, by default 10 for an explicit neighbor graph and otherwise None."""
    if options.effective_affinity not in NEIGHBOR_AFFINITIES:
        return options.n_neighbors
    limit = (
        row_count
        if str(options.effective_affinity).endswith("nearest_neighbors")
        else row_count - 1
    )
    if (options.n_neighbors or 0) > limit:
        option = format_option("n_neighbors", options.n_neighbors)
        rows = _format_row_count(row_count)
        raise ValueError(Message(t"{option} is too large for {rows}; use at most {limit}."))
    return options.n_neighbors or min(10, limit)


def _resolve_kernel_params(options: Options, gamma: float | None) -> dict[str, Any]:
    """Return the parameters of a fully connected kernel, with scikit-learn's defaults."""
    params = dict(options.kernel_params or {})
    if callable(options.effective_affinity) or options.effective_affinity not in KERNEL_OPTIONS:
        return params
    defaults = {"gamma": 1.0, "degree": 3, "coef0": 1.0}
    params = (
        defaults
        | params
        | options.get_explicit_options()
        | ({} if gamma is None else {"gamma": gamma})
    )
    return {
        name: params[name]
        for name in defaults
        if name in KERNEL_OPTIONS[options.effective_affinity]
    }


def _get_sample_size(row_count: int, column_count: int, cluster_count: int) -> int:
    """Return the default number of representatives, which doubles with each dimension."""
    covering_size = min(8 * 2 ** min(column_count, 16) * row_count**0.5, MAX_REPRESENTATIVES)
    size = int(max(covering_size, 10_000, 250 * cluster_count))
    return size if 2 * size < row_count else row_count
