"""The stages of a fit: input adapter, neighbor search, graph, partition and row labels."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from eigencut.config.options import Options
from eigencut.config.resolved import InputDefaults, ResolvedConfig, resolve_config
from eigencut.errors import Message, emit_warning, format_option
from eigencut.graph.build import AffinityGraph, build_affinity_graph, find_nodes
from eigencut.graph.nodes import NeighborSearchResult
from eigencut.graph.row_mapping import split_nodes
from eigencut.inputs.constraints import (
    apply_sample_weights,
    count_input_rows,
    parse_row_constraints,
)
from eigencut.inputs.dispatch import prepare_input
from eigencut.inputs.reencoding import prepare_update
from eigencut.inputs.schema import InputSchema, PreparedInput
from eigencut.numerics.chunks import ChunkedMatrix
from eigencut.numerics.dense import get_group_values
from eigencut.numerics.types import FloatArray, IndexArray
from eigencut.partition.auto.bottlenecks import find_bottleneck_groups
from eigencut.partition.auto.driver import partition_default
from eigencut.partition.auto.profile import profile_graph
from eigencut.partition.constraints.node_constraints import NodeConstraints, split_to_meet_sizes
from eigencut.partition.hierarchy import apply_split, make_split_config, restrict_affinity_graph
from eigencut.partition.louvain import QuotientGraph
from eigencut.partition.records import PartitionResult
from eigencut.partition.regions.driver import partition_regions
from eigencut.partition.spectral import partition_spectral
from eigencut.result import tracking
from eigencut.result.editing import copy_split_identities
from eigencut.result.fit import Fit, get_fit_class
from eigencut.result.rows import ChunkedRowMap, InMemoryRowMap, RowMap
from eigencut.result.stability import RESAMPLE_COUNT, compute_stability

type ProgressCallback = Callable[[str], object]


def prepare_data(data: Any, options: Options) -> PreparedInput:
    """Run the input adapter for `data`, which may search a table's sample for separated groups."""
    return prepare_input(data, options, _find_separated_groups)


def run_pipeline(
    prepared: PreparedInput,
    report_progress: ProgressCallback = lambda _: None,
    search: Callable[[Any, ResolvedConfig], NeighborSearchResult] = find_nodes,
) -> Fit:
    """Run every stage on `prepared`. Several fits of one input may share a neighbor `search`."""
    schema, row_map, affinity_graph, config = _build_graph(prepared, report_progress, search)
    del prepared  # it takes more memory than the graph
    return _partition_and_label(schema, row_map, affinity_graph, config, report_progress)


def _build_graph(
    prepared: PreparedInput,
    report_progress: ProgressCallback = lambda _: None,
    search: Callable[[Any, ResolvedConfig], NeighborSearchResult] = find_nodes,
) -> tuple[InputSchema, RowMap, AffinityGraph, ResolvedConfig]:
    """Run the stages before the partition."""
    prepared = prepared.attach_captions()
    constraints = parse_row_constraints(prepared)
    weighted = apply_sample_weights(prepared, constraints)
    config = resolve_config(prepared.options, weighted.matrix, prepared.defaults, constraints)
    _validate_count_feasibility(prepared, config)
    report_progress("finding neighbours")
    search_result = search(weighted.matrix, config)
    report_progress("building the graph")
    schema, row_map = prepared.schema, _create_row_map(prepared, weighted, search_result, config)
    affinity_graph = build_affinity_graph(weighted.matrix, search_result, config)
    if constraints and constraints.has_label_constraints and isinstance(row_map, InMemoryRowMap):
        groups = constraints.groups
        affinity_graph, row_to_node, _ = split_nodes(
            affinity_graph, row_map.row_to_node, groups, config
        )
        row_map = replace(row_map, row_to_node=row_to_node)
    return schema, row_map, affinity_graph, config


def recut_graph(fit: Fit, n_clusters: int | Literal["auto"], resolution: float | None) -> Fit:
    """Partition the graph of `fit` again, with another `n_clusters` or `resolution`."""
    config = fit.config.with_cluster_count(n_clusters, int(fit.sizes.sum()), resolution)
    return _partition_and_label(
        fit.schema, fit.row_map, fit.affinity_graph, config, previous=fit.partition
    )


def split_cluster(fit: Fit, code: int, n_clusters: int | None) -> Fit:
    """Partition the subgraph of the cluster `code` into `n_clusters`, and keep the others."""
    members: IndexArray = np.flatnonzero(fit.partition.labels == code)
    if len(members) < (n_clusters or 2):
        raise ValueError(
            f"Cluster {code} cannot be split in {n_clusters or 2}: the graph has only "
            f"{len(members):,} of its distinct rows. Request fewer parts, or split another cluster."
        )
    subgraph, members = restrict_affinity_graph(fit.affinity_graph, members, fit.config)
    constraints = _map_constraints(fit.row_map, fit.affinity_graph, fit.config).restrict_to(members)
    parts = _partition_graph(
        subgraph, make_split_config(fit.config, n_clusters, len(members)), constraints
    )
    partition, aligned_map = apply_split(fit.partition, members, parts), fit.aligned_row_map
    split_fit = _create_fit(fit.schema, aligned_map, fit.affinity_graph, partition, fit.config)
    splits = (*fit.splits, (code, n_clusters or 0))
    split_fit = replace(split_fit, row_map=fit.row_map, splits=splits, labeling_row_map=aligned_map)
    return copy_split_identities(split_fit, fit, code)


def estimate_stability(fit: Fit, resample_count: int = RESAMPLE_COUNT) -> FloatArray:
    """Return each cluster's mean best Jaccard index, over resamples partitioned like `fit`."""
    constraints = _map_constraints(fit.row_map, fit.affinity_graph, fit.config)
    return compute_stability(fit, constraints, _partition_graph, resample_count)


def update_fit(previous: Fit, data: Any, **row_options: Any) -> Fit:
    """Build the graph of `data` with the options of `previous`, and transfer its clusters."""
    prepared, rows = prepare_update(previous.schema, data, _restore_options(previous, row_options))
    schema, row_map, graph, config = _build_graph(prepared)
    row_to_node, weights = row_map.row_to_node, graph.nodes.node_weights
    if rows is None:
        inherited = tracking.copy_node_labels(previous, schema, row_to_node, graph)
    else:
        inherited = tracking.copy_point_labels(previous, rows, row_to_node, weights)
    partition_graph = partial(_partition_graph, constraints=NodeConstraints())
    tracked = tracking.track_clusters(previous, inherited, graph, config, partition_graph)
    codes, inverse = np.unique(tracked, return_inverse=True)
    labels: IndexArray = inverse.astype(np.int32)
    if config.has_size_bounds:
        labels = _map_constraints(row_map, graph, config).enforce_size_bounds(
            QuotientGraph.from_graph(graph.graph).graph, labels, config, graph.nodes.points
        )
    partition = replace(
        previous.partition,
        labels=labels,
        method="update",
        n_components=min(config.n_components or len(codes), len(labels)),
        evidence=None,
        scores={},
        has_more_groups=False,
        eigenpairs=None,
        partitioner=None,
    )
    row_map, graph, partition = _split_heavy_nodes(row_map, graph, partition, config)
    fit = _create_fit(schema, row_map, graph, partition, config)
    sources = get_group_values(codes[partition.labels], fit.partition.labels, fit.n_clusters)
    return tracking.record_update(
        fit, previous, np.where(sources < previous.n_clusters, sources, -1)
    )


def _restore_options(fit: Fit, row_options: dict[str, Any]) -> Options:
    """Return the options of `fit`, with `row_options` for the current rows."""
    if fit.config.connectivity is not None:
        cause = t"An update cannot keep the clusters of {format_option('connectivity')} connected."
        raise ValueError(Message(cause + t" Fit the current rows, and compare the two results."))
    has_weights = fit.config.hints is not None and fit.config.hints.weights is not None
    if has_weights and row_options["sample_weight"] is None:
        option = format_option("sample_weight")
        raise ValueError(Message(t"The fit had {option}; give it for the current rows too."))
    given = fit.plan.given | {"device": None if fit.config.device == "cpu" else fit.config.device}
    if fit.schema.captions and row_options["texts"] is None:
        given.pop("stop_words", None)
    return Options.from_keywords(**given, **row_options)


def create_progress_callback(verbose: bool | ProgressCallback) -> ProgressCallback:
    """Return `verbose` if callable, and else a callback that prints each stage if it is true."""
    start = time.perf_counter()

    def print_stage(stage: str) -> None:
        if verbose:
            print(f"eigencut: {time.perf_counter() - start:6.2f} s  {stage}", file=sys.stderr)

    return verbose if callable(verbose) else print_stage


def _find_separated_groups(points: FloatArray, must_be_complete: bool) -> IndexArray:
    """Label `points` by the bottlenecks of their default graph; -1 outside significant groups."""
    config = resolve_config(Options(), points, InputDefaults())
    search_result = find_nodes(points, config)
    profile = profile_graph(build_affinity_graph(points, search_result, config), config)
    groups = find_bottleneck_groups(profile)
    if must_be_complete and not groups.is_complete:
        return np.full(len(points), -1)
    return groups.significant_labels[search_result.row_to_node]


def _partition_and_label(
    schema: InputSchema,
    row_map: RowMap,
    affinity_graph: AffinityGraph,
    config: ResolvedConfig,
    report_progress: ProgressCallback = lambda _: None,
    previous: PartitionResult | None = None,
) -> Fit:
    """Partition the graph and label the rows, reusing the state of a `previous` partition."""
    report_progress("cutting the graph")
    constraints = _map_constraints(row_map, affinity_graph, config)
    partition = _partition_graph(affinity_graph, config, constraints, previous)
    row_map, affinity_graph, partition = _split_heavy_nodes(
        row_map, affinity_graph, partition, config
    )
    report_progress("labelling the rows")
    return _create_fit(schema, row_map, affinity_graph, partition, config)


def _split_heavy_nodes(
    row_map: RowMap,
    affinity_graph: AffinityGraph,
    partition: PartitionResult,
    config: ResolvedConfig,
) -> tuple[RowMap, AffinityGraph, PartitionResult]:
    """Split the nodes that are too heavy for `partition` to meet the size bounds."""
    if config.has_size_bounds and isinstance(row_map, InMemoryRowMap):
        row_to_node, affinity_graph, partition = split_to_meet_sizes(
            row_map.row_to_node, affinity_graph, partition, config
        )
        row_map = replace(row_map, row_to_node=row_to_node)
    return row_map, affinity_graph, partition


def _validate_count_feasibility(prepared: PreparedInput, config: ResolvedConfig) -> None:
    """Raise ValueError if no cluster count satisfies the size bounds and the known classes."""
    if config.has_size_bounds or (config.hints and len(config.hints.classes)):
        # The check does not depend on the graph, so all rows can map to one node.
        NodeConstraints.from_config(
            config, np.zeros(count_input_rows(prepared), np.int32), 1
        ).resolve_count_bounds(config)


def _map_constraints(
    row_map: RowMap, affinity_graph: AffinityGraph, config: ResolvedConfig
) -> NodeConstraints:
    """Map the row constraints of `config` to the nodes. Chunked rows have none."""
    if isinstance(row_map, ChunkedRowMap):
        return NodeConstraints()
    return NodeConstraints.from_config(
        config, row_map.row_to_node, len(affinity_graph.nodes.node_weights)
    )


def _partition_graph(
    affinity_graph: AffinityGraph,
    config: ResolvedConfig,
    constraints: NodeConstraints,
    previous: PartitionResult | None = None,
) -> PartitionResult:
    if config.connectivity is not None:
        return partition_regions(affinity_graph, config, constraints)
    if config.is_standard_spectral:
        return partition_spectral(affinity_graph, config, constraints)
    return partition_default(affinity_graph, config, constraints, previous)


def _create_fit(
    schema: InputSchema,
    row_map: RowMap,
    affinity_graph: AffinityGraph,
    partition: PartitionResult,
    config: ResolvedConfig,
) -> Fit:
    """Label the rows, and warn of violated constraints."""
    fit_class = get_fit_class(affinity_graph)
    fit = fit_class.from_partition(schema, row_map, affinity_graph, partition, config)
    if fit.violations:
        reference = Message("see result.unmet", "--json lists which")
        emit_warning(Message(t"{fit.violations}; {reference}."))
    return fit


def _create_row_map(
    prepared: PreparedInput,
    weighted: PreparedInput,
    search_result: NeighborSearchResult,
    config: ResolvedConfig,
) -> RowMap:
    """Map the rows of `prepared` to the nodes, which were built from the rows of `weighted`."""
    nodes, row_to_node = search_result.nodes, search_result.row_to_node
    if row_to_node is None or isinstance(prepared.matrix, ChunkedMatrix):
        return ChunkedRowMap(prepared.matrix, nodes, nearest_nodes=row_to_node)
    # Labeling each row by a vote of its nearest nodes would change the cluster sizes.
    points = None if config.has_size_bounds else search_result.row_points
    if weighted.row_to_point is not None:
        row_to_node = row_to_node[weighted.row_to_point]
        if (is_excluded := weighted.row_to_point < 0).any():
            row_to_node[is_excluded] = nodes.assign_rows(prepared.matrix[is_excluded])
            points = None if points is None else nodes.transform_rows(prepared.matrix)
    return InMemoryRowMap(row_to_node, points)
