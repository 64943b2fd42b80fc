"""Conversion between a fit and the entries of the schema. Search indexes are rebuilt on loading."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from eigencut.config.constraints import RowConstraints, create_empty_pairs
from eigencut.config.resolved import WHITENED_METRICS, ResolvedConfig
from eigencut.eigensolver.solver import Spectrum
from eigencut.graph.build import AffinityGraph
from eigencut.graph.feature_transform import FeatureTransform, Whitening
from eigencut.graph.neighbors.brute_force import PrecomputedIndex
from eigencut.graph.neighbors.search import get_cell_layout, rebuild_index
from eigencut.graph.nodes import NodeKind, Nodes
from eigencut.graph.two_layer import TwoLayerGraph
from eigencut.inputs.constraints import to_class_array
from eigencut.inputs.graphs import GRAPH_SCHEMAS, BipartiteSchema, DistanceSchema
from eigencut.inputs.images.adapter import ImageSchema
from eigencut.inputs.points import PointSchema
from eigencut.inputs.raw_counts import CountEncoder, RawCountSchema
from eigencut.inputs.schema import InputSchema
from eigencut.inputs.standardization import Standardizer
from eigencut.inputs.tables.adapter import TableSchema
from eigencut.inputs.tables.encoder import ColumnTransform, TableEncoder
from eigencut.inputs.tables.fields import Field
from eigencut.inputs.tables.number_formats import NumberFormat
from eigencut.inputs.texts.adapter import CountSchema, TextSchema
from eigencut.inputs.texts.corpus import Corpus
from eigencut.inputs.texts.embedding import SentenceEncoder, TopicEncoder
from eigencut.inputs.texts.sentence_model import ModelSettings
from eigencut.inputs.texts.word_counts import WordCounts
from eigencut.partition.records import Eigenpairs, PartitionResult
from eigencut.result.descriptions import describe_clusters
from eigencut.result.fit import Fit, TwoLayerFit, get_fit_class
from eigencut.result.observations import compute_profile
from eigencut.result.profile import Profile, SavedDescriptions
from eigencut.result.row_selection import find_typical_rows
from eigencut.result.rows import InMemoryRowMap
from eigencut.result.serialization.identities import (
    deserialize_classes,
    deserialize_history,
    deserialize_row_ids,
    serialize_history,
    serialize_row_ids,
)
from eigencut.result.serialization.locations import deserialize_locations, serialize_locations
from eigencut.result.serialization.schema import EIGENPAIR_KEYS, Entries, require_entry

# Public options, whose name is both an attribute of the config and the key `request.NAME`.
_REQUIRED_OPTIONS = (
    *("min_clusters", "max_clusters", "resolution", "affinity", "kernel_params", "metric"),
    *("exact", "laplacian", "assign_labels", "n_init"),
)
_NULLABLE_OPTIONS = (
    *("n_clusters", "min_size", "max_size", "n_neighbors", "gamma", "epsilon"),
    *("n_representatives", "n_components", "eigen_tol"),
)
# In the order of the fields of `ColumnTransform`.
_SHAPING_KEYS = "shaping.knees", "shaping.limits", "shaping.steps", "shaping.weights"


def serialize_fit(fit: Fit) -> Entries:
    """Return the entries of `fit`, whose rows must be in memory."""
    assert isinstance(fit.row_map, InMemoryRowMap)
    entries = {
        **_serialize_schema(fit.schema),
        **_serialize_descriptions(fit),
        **serialize_locations(fit.schema.locations),
        "rows.labels": fit.flat_codes,
        "rows.nodes": fit.row_map.row_to_node,
        "rows.points": fit.row_map.points,
        **_serialize_nodes(fit.nodes),
        "graph.weights": fit.node_graph,
        "graph.relations": fit.two_layer_graph.matrix if isinstance(fit, TwoLayerFit) else None,
        "graph.n_neighbors": fit.plan.n_neighbors,
        "graph.geometry": "network"
        if fit.plan.geometry == "network"
        else fit.affinity_graph.geometry,
        "graph.dimension": float(fit.affinity_graph.intrinsic_dimension),
        **_serialize_partition(fit.partition),
        "cut.splits": np.array(fit.splits, np.int64) if fit.splits else None,
        **_serialize_config(fit.config),
        **serialize_history(fit),
        **serialize_row_ids(fit.schema.row_ids),
    }
    return {key: value for key, value in entries.items() if value is not None}


def deserialize_fit(entries: Entries) -> Fit:
    """Build a fit from validated `entries`. A missing required entry raises KeyError."""
    config, schema = _deserialize_config(entries), _deserialize_schema(entries)
    schema = replace(
        schema, element=entries.get("input.element"), row_ids=deserialize_row_ids(entries)
    )
    if "locations.positions" in entries:
        schema = replace(schema, locations=deserialize_locations(entries))
    if "texts.openings" in entries:
        schema = replace(schema, captions=_deserialize_corpus(entries, entries["texts.openings"]))
    partition, codes = _deserialize_partition(entries), entries["rows.labels"]
    two_layer_graph = None
    if "graph.relations" in entries:
        matrix = sparse.csr_array(entries["graph.relations"])
        two_layer_graph = TwoLayerGraph(matrix, config.affinity == "directed")
    affinity_graph = AffinityGraph(
        _deserialize_nodes(entries, config),
        entries["graph.weights"],
        entries.get("graph.n_neighbors"),
        geometry="low" if entries["graph.geometry"] == "network" else entries["graph.geometry"],
        intrinsic_dimension=entries["graph.dimension"],
        two_layer_graph=two_layer_graph,
    )
    return get_fit_class(affinity_graph)(
        schema.reshape_labels(codes),
        np.bincount(codes, minlength=partition.labels.max() + 1),
        schema,
        InMemoryRowMap(entries["rows.nodes"], entries.get("rows.points")),
        affinity_graph,
        partition,
        config,
        tuple((int(code), int(count)) for code, count in entries.get("cut.splits", ())),
        saved_descriptions=_deserialize_descriptions(entries, schema),
        assigned_classes=deserialize_classes(entries),
        history=deserialize_history(entries),
    )


def _serialize_config(config: ResolvedConfig) -> Entries:
    options = *_REQUIRED_OPTIONS, *_NULLABLE_OPTIONS
    entries = {f"request.{name}": getattr(config, name) for name in options} | {
        "request.given": config.given,
        "request.dimensions": config.dimensions,
        "request.surface": config.is_image_manifold,
        "request.mixed_units": config.has_mixed_units or None,
        "request.textbook": config.is_standard_spectral,
        "request.seed": config.seed,
    }
    if constraints := config.hints:
        entries |= {
            "hints.classes": constraints.classes.tolist() or None,
            "hints.known": constraints.known if len(constraints.classes) else None,
            "hints.must_link": constraints.must_link if len(constraints.must_link) else None,
            "hints.cannot_link": constraints.cannot_link if len(constraints.cannot_link) else None,
            "hints.weights": constraints.weights,
            "hints.connectivity": constraints.connectivity,
        }
    return entries


def _deserialize_config(entries: Entries) -> ResolvedConfig:
    options = {name: entries[f"request.{name}"] for name in _REQUIRED_OPTIONS}
    options |= {name: entries.get(f"request.{name}") for name in _NULLABLE_OPTIONS}
    return ResolvedConfig(
        given=entries["request.given"],
        dimensions=entries.get("request.dimensions"),
        is_image_manifold=entries["request.surface"],
        has_mixed_units=entries.get("request.mixed_units", False),
        is_standard_spectral=entries["request.textbook"],
        seed=entries["request.seed"],
        hints=_deserialize_constraints(entries),
        **options,
    )


def _deserialize_constraints(entries: Entries) -> RowConstraints | None:
    if not any(key.startswith("hints.") for key in entries):
        return None
    constraints = RowConstraints(
        len(entries["rows.labels"]),
        must_link=entries.get("hints.must_link", create_empty_pairs()),
        cannot_link=entries.get("hints.cannot_link", create_empty_pairs()),
        weights=entries.get("hints.weights"),
        connectivity=entries.get("hints.connectivity"),
    )
    if "hints.known" not in entries:
        return constraints
    classes = to_class_array(list(entries["hints.classes"]))
    return replace(constraints, classes=classes, known=entries["hints.known"])


def _serialize_partition(partition: PartitionResult) -> Entries:
    entries: Entries = {
        "nodes.labels": partition.labels,
        "operator.regularization": partition.degree_offset,
        "operator.weight_cap": partition.weight_cap,
        "eigen.n_components": partition.n_components,
        "cut.laplacian": partition.laplacian,
        "cut.method": partition.method,
        "cut.evidence": partition.evidence,
        "cut.has_more_groups": partition.has_more_groups,
        "cut.geometry": partition.geometry,
        "cut.counts": np.array(list(partition.scores), np.int64),
        "cut.scores": np.array(list(partition.scores.values()), float),
    }
    if (eigenpairs := partition.eigenpairs) is not None:
        spectrum = eigenpairs.spectrum
        values = spectrum.values, spectrum.vectors, spectrum.residuals, spectrum.converged
        entries |= zip(EIGENPAIR_KEYS, (*values, eigenpairs.mass_diagonal), strict=True)
        entries["nodes.stand_ins"] = eigenpairs.nearest_retained_index
    return entries


def _deserialize_partition(entries: Entries) -> PartitionResult:
    eigenpairs = None
    if "eigen.values" in entries:
        *values, mass_diagonal = (entries[key] for key in EIGENPAIR_KEYS)
        eigenpairs = Eigenpairs(Spectrum(*values), mass_diagonal, entries.get("nodes.stand_ins"))
    evidence, has_more_groups = entries.get("cut.evidence"), entries.get("cut.has_more_groups")
    if "cut.support" in entries:  # formats 1 and 2 have a margin, which is negative if in doubt
        margin, has_clusters = entries["cut.support"], entries["nodes.labels"].any()
        has_more_groups, evidence = margin == -np.inf, "separated" if has_clusters else "none"
        evidence = "overlapping" if -np.inf < margin < 0 else evidence
    return PartitionResult(
        entries["nodes.labels"],
        entries.get("cut.laplacian") or entries["request.laplacian"],
        entries["cut.method"],
        entries["eigen.n_components"],
        evidence,
        dict(zip(entries["cut.counts"].tolist(), entries["cut.scores"].tolist(), strict=True)),
        bool(has_more_groups),
        entries.get("cut.geometry") or entries["graph.geometry"],
        entries["operator.regularization"],
        entries.get("operator.weight_cap"),
        eigenpairs,
    )


def _serialize_nodes(nodes: Nodes) -> Entries:
    entries: Entries = {
        "nodes.masses": nodes.node_weights,
        "nodes.sampled": nodes.is_sampled,
        "nodes.points": nodes.points,
        "nodes.sample": nodes.sample_points,
        "nodes.variances": nodes.variances,
        "nodes.columns": nodes.index.columns if isinstance(nodes.index, PrecomputedIndex) else None,
    }
    if (transform := nodes.feature_transform) is not None:
        entries["space.center"], entries["space.unit"] = transform.center, transform.scale
        entries["space.axes"] = transform.axes
        if transform.whitening:
            entries["whitening.spread"], entries["whitening.mixing"] = transform.whitening
    if cells := get_cell_layout(nodes.index):
        entries |= {"cells.centers": cells[0], "cells.sizes": np.diff(cells[1])}
    return entries


def _deserialize_nodes(entries: Entries, config: ResolvedConfig) -> Nodes:
    weights, kind = entries["nodes.masses"], entries["input.kind"]
    if kind == "graph":
        return Nodes(NodeKind.GRAPH, weights)
    if kind == "distances":
        columns = entries.get("nodes.columns")
        return Nodes(NodeKind.DISTANCES, weights, None, PrecomputedIndex(columns))
    points, cells = entries["nodes.points"], None
    if "cells.centers" in entries:
        cells = entries["cells.centers"], np.concatenate([[0], np.cumsum(entries["cells.sizes"])])
    affine = entries["space.center"], entries["space.unit"], entries.get("space.axes")
    transform = FeatureTransform(
        *affine, config.metric, points.dtype == np.float32, sparse.issparse(points)
    )
    if config.metric in WHITENED_METRICS:
        whitening = Whitening(entries["whitening.spread"], entries.get("whitening.mixing"))
        transform = replace(transform, whitening=whitening)
    index = rebuild_index(points, config.metric, config.exact, cells)
    return Nodes(
        NodeKind.POINTS,
        weights,
        transform,
        index,
        entries["nodes.sampled"],
        sample_points=entries.get("nodes.sample"),
        variances=entries.get("nodes.variances"),
    )


def _serialize_schema(schema: InputSchema) -> Entries:
    entries: Entries = {
        "input.kind": schema.kind,
        "input.n_columns": schema.column_count,
        "input.notes": schema.notes,
        "input.element": schema.element,
        "input.columns": schema.column_names,
        "rows.names": _serialize_name(schema.row_names) if schema.row_names else None,
    }
    if isinstance(schema, ImageSchema):
        entries |= {"photo.height": schema.shape[0], "photo.preview": schema.preview}
    if isinstance(schema, BipartiteSchema):
        entries |= {"input.n_first": schema.row_node_count, "input.modes": schema.modes}
        entries["input.shares"] = schema.column_fractions
    if corpus := schema.corpus:
        words, phrases = corpus.word_counts, corpus.phrase_counts
        entries |= {"texts.words": words.words, "texts.counts": words.counts}
        if phrases.words:
            entries |= {"texts.phrases": phrases.words, "texts.phrase_counts": phrases.counts}
    if isinstance(schema, TextSchema) and schema.texts.has_lengths:
        entries["texts.lengths"] = schema.texts.lengths
        entries["texts.stop_words"] = tuple(schema.texts.stop_words) or None
    if schema.captions:
        entries["texts.openings"] = schema.captions.get_excerpts()
    match schema.encoder:
        case TableEncoder() as encoder:
            entries |= _serialize_table_encoder(encoder)
        case TopicEncoder(_, weights, axes, empty_point):
            entries |= {"topics.weights": weights, "topics.axes": axes, "topics.blank": empty_point}
        case SentenceEncoder(model, _, settings):
            entries["texts.model"] = model
            entries |= {f"sentences.{name}": value for name, value in vars(settings).items()}
        case CountEncoder(depth, center, axes, names):
            entries |= {"counts.depth": depth, "counts.center": center, "counts.axes": axes}
            entries["counts.columns"] = names
        case Standardizer(scale, offset):
            entries |= {"scaler.spread": scale, "scaler.offset": np.zeros_like(scale) + offset}
    return entries


def _deserialize_schema(entries: Entries) -> InputSchema:
    column_count = entries["input.n_columns"]
    metadata = entries.get("rows.names"), entries["input.notes"]
    match entries["input.kind"]:
        case "points":
            scaler, names = _deserialize_scaler(entries, "scaler"), entries.get("input.columns")
            return PointSchema(column_count, scaler, *metadata, column_names=names)
        case "table":
            return TableSchema(column_count, _deserialize_table_encoder(entries), *metadata)
        case "texts":
            corpus = _deserialize_corpus(entries, entries["rows.names"])
            return TextSchema(
                column_count, _deserialize_text_encoder(entries), *metadata, texts=corpus
            )
        case "image":
            height, preview = entries["photo.height"], entries["photo.preview"]
            shape = height, len(entries["rows.labels"]) // height
            return ImageSchema(column_count, None, *metadata, shape=shape, preview=preview)
        case "raw_counts":
            projection = entries["counts.center"], entries["counts.axes"]
            encoder = CountEncoder(
                entries.get("counts.depth"), *projection, entries.get("counts.columns")
            )
            return RawCountSchema(column_count, encoder, *metadata)
        case "counts":
            return CountSchema(column_count, _deserialize_text_encoder(entries), *metadata)
        case "graph" if "input.modes" in entries:
            row_count, modes = entries["input.n_first"], entries["input.modes"]
            fractions = entries.get("input.shares")
            return BipartiteSchema(
                column_count,
                None,
                *metadata,
                row_node_count=row_count,
                modes=modes,
                column_fractions=fractions,
            )
        case "graph":
            return GRAPH_SCHEMAS[entries["request.affinity"]](column_count, None, *metadata)
    return DistanceSchema(column_count, None, *metadata)


def _serialize_name(name: Any) -> Any:
    """Return a row name unchanged if it consists of numbers and strings, or else as a string."""
    if isinstance(name, tuple):
        return tuple(map(_serialize_name, name))
    is_scalar = type(name) in (str, int, float) or isinstance(name, np.integer | np.floating)
    return name if is_scalar else str(name)


def _serialize_table_encoder(encoder: TableEncoder) -> Entries:
    fields = encoder.fields
    entries: Entries = {
        "table.columns": encoder.feature_names,
        "table.kinds": tuple(field.kind for field in fields),
        "table.n_levels": np.array([len(field.levels) for field in fields], np.int64),
        "table.levels": tuple(level for field in fields for level in field.levels),
        "table.scores": np.array([score for field in fields for score in field.scores], float),
        "table.donors": encoder.donors,
        "table.missing": encoder.missing,
        "table.decimal_marks": tuple(field.number_format.decimal_mark for field in fields),
        "table.units": tuple(field.number_format.unit for field in fields),
    }
    if encoder.scaler:
        entries |= {"table.spread": encoder.scaler.scale, "table.offset": encoder.scaler.offset}
    if encoder.transform:
        entries |= zip(_SHAPING_KEYS, encoder.transform, strict=True)
    return entries


def _deserialize_table_encoder(entries: Entries) -> TableEncoder:
    levels, scores = entries["table.levels"], tuple(entries["table.scores"].tolist())
    spans = (slice(*ends) for ends in pairwise([0, *np.cumsum(entries["table.n_levels"])]))
    names, kinds = entries["table.columns"], entries["table.kinds"]
    marks = entries.get("table.decimal_marks", (".",) * len(names))
    units = entries.get("table.units", ("",) * len(names))
    formats = map(NumberFormat, marks, units, strict=True)
    fields = tuple(
        Field(name, kind, levels[span], scores[span], number_format)
        for name, kind, span, number_format in zip(names, kinds, spans, formats, strict=True)
    )
    scaler, transform = _deserialize_scaler(entries, "table"), None
    if "shaping.limits" in entries:
        transform = ColumnTransform(*(entries[key] for key in _SHAPING_KEYS))
    donors, missing_markers = entries["table.donors"], entries["table.missing"]
    return TableEncoder(fields, donors, missing_markers, scaler, transform)


def _deserialize_scaler(entries: Entries, prefix: str) -> Standardizer | None:
    scale = entries.get(f"{prefix}.spread")
    return None if scale is None else Standardizer(scale, entries[f"{prefix}.offset"])


def _deserialize_text_encoder(entries: Entries) -> SentenceEncoder | TopicEncoder:
    if "texts.model" in entries:
        settings = ModelSettings(  # earlier formats used the mean of the first output
            entries.get("sentences.output"),
            tuple(entries.get("sentences.pooling_modes") or ["mean"]),
            entries.get("sentences.prompt", ""),
            entries.get("sentences.include_prompt", True),
        )
        return SentenceEncoder(entries["texts.model"], entries["input.n_columns"], settings)
    topics = entries["topics.weights"], entries["topics.axes"], entries["topics.blank"]
    return TopicEncoder(entries.get("texts.words", ()), *topics)


def _deserialize_corpus(entries: Entries, excerpts: tuple[str, ...]) -> Corpus:
    words = WordCounts(entries["texts.words"], sparse.csr_array(entries["texts.counts"]))
    phrases = WordCounts((), words.counts[:, :0])
    if "texts.phrases" in entries:
        counts = sparse.csr_array(entries["texts.phrase_counts"])
        phrases = WordCounts(entries["texts.phrases"], counts)
    stop_words, lengths = entries.get("texts.stop_words", ()), entries.get("texts.lengths")
    return Corpus(excerpts, stop_words, words, phrases, is_truncated=True, given_lengths=lengths)


def _serialize_descriptions(fit: Fit) -> Entries:
    """Store what derives from a table's cells or an expression sample, which are not saved.

    Other inputs recompute their descriptions after loading.
    """
    schema = fit.schema
    has_values = schema.expression or (schema.has_column_names and schema.original_values)
    if fit.saved_descriptions is None and not has_values:
        return {}
    entries: Entries = {
        "clusters.names": tuple(describe_clusters(fit)),
        "clusters.typical": np.concatenate(find_typical_rows(fit)),
    }
    if schema.kind != "table":
        return entries
    profile = compute_profile(fit)
    return entries | {
        "clusters.means": profile.means,
        "clusters.overall": np.array([profile.overall_means, profile.standard_deviations]),
    }


def _deserialize_descriptions(entries: Entries, schema: InputSchema) -> SavedDescriptions | None:
    if "clusters.names" not in entries:
        return None
    if schema.kind != "table":
        names = entries["clusters.names"]
        require_entry(len(names) == entries["nodes.labels"].max() + 1, "clusters.names")
        return SavedDescriptions(names, None, entries.get("clusters.typical"))
    columns = schema.describe_columns(np.arange(schema.column_count))
    means = entries["clusters.means"]
    expected_shape = entries["nodes.labels"].max() + 1, len(columns)
    require_entry(means.shape == expected_shape, "clusters.means")
    profile = Profile(columns, means, *entries["clusters.overall"])
    return SavedDescriptions(entries["clusters.names"], profile, entries.get("clusters.typical"))
