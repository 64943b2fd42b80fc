"""The schema of a saved model: the type, shape and range of every entry.

Kernels do not check bounds, so nothing is built from a file until `validate_entries` accepts it.

To add an entry, give it a row in `SCHEMA` and in docs/models.md, and write and read it in
entries.py. Earlier files lack it, so read it with `entries.get`; a value of None is not stored.
"""

import math
from collections.abc import Callable
from types import UnionType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eigencut.config.options import (
    AFFINITY_NAME,
    ASSIGNMENT_NAME,
    NON_NEGATIVE_INTEGER,
    NON_NEGATIVE_NUMBER,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
)
from eigencut.inputs.tables.fields import LEVEL_COUNTS
from eigencut.result.summary import METHOD_DESCRIPTIONS

type Entries = dict[str, Any]


class ArraySpec(NamedTuple):
    """An array entry. Axes with the same name have the same length throughout a file."""

    dtypes: str
    axes: str
    min_value: float | None = -np.inf  # None also allows NaN and infinity
    indexed_axis: str | None = None  # the axis whose length bounds the values
    may_be_sparse: bool = False


class ListSpec(NamedTuple):
    """A list entry."""

    axes: str
    item_types: type | UnionType = str


type EntrySpec = ArraySpec | ListSpec | Callable[[Any], bool]


def _accept_values(*choices: object) -> Callable[[Any], bool]:
    return choices.__contains__


def _accept_types(types: type | UnionType) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, types)


FLOATS, INTEGERS, MIN_POSITIVE = "float32 float64", "int32 int64", math.ulp(0)
_INPUT_KINDS = "points", "table", "texts", "image", "graph", "distances", "counts", "raw_counts"
_LAPLACIANS = _accept_values("symmetric", "random_walk", "unnormalized")

SCHEMA: dict[str, EntrySpec] = {
    "input.kind": _accept_values(*_INPUT_KINDS),
    "input.n_columns": POSITIVE_INTEGER.accepts,
    "input.notes": ListSpec("notes"),
    "input.columns": ListSpec("columns"),
    "input.element": _accept_types(str),
    "input.n_first": POSITIVE_INTEGER.accepts,
    "input.modes": ListSpec("ends"),
    "input.shares": ArraySpec("float64", "shares", 0),
    "rows.labels": ArraySpec("int32", "rows", 0, "clusters"),
    "rows.nodes": ArraySpec(INTEGERS, "rows", 0, "nodes"),
    "rows.names": ListSpec("rows", str | int | float | tuple),
    "rows.ids": ListSpec("rows", str | int | float),
    "rows.id_numbers": ArraySpec("int64", "rows"),
    "rows.id_name": _accept_types(str),
    "rows.points": ArraySpec(FLOATS, "rows dimensions", may_be_sparse=True),
    "nodes.labels": ArraySpec("int32", "nodes", 0, "nodes"),
    "nodes.masses": ArraySpec("float64", "nodes", MIN_POSITIVE),
    "nodes.sampled": _accept_types(bool),
    "nodes.points": ArraySpec(FLOATS, "nodes dimensions", may_be_sparse=True),
    "nodes.sample": ArraySpec(FLOATS, "sample dimensions", may_be_sparse=True),
    "nodes.variances": ArraySpec("float64", "nodes ends", MIN_POSITIVE),
    "nodes.columns": ArraySpec(INTEGERS, "nodes", 0, "columns"),
    "nodes.stand_ins": ArraySpec(INTEGERS, "nodes", 0, "nodes"),
    "space.center": ArraySpec("float64", "columns"),
    "space.unit": POSITIVE_NUMBER.accepts,
    "space.axes": ArraySpec(FLOATS, "columns dimensions"),
    "whitening.spread": ArraySpec("float64", "columns", MIN_POSITIVE),
    "whitening.mixing": ArraySpec("float64", "columns columns"),
    "cells.centers": ArraySpec(FLOATS, "cells dimensions"),
    "cells.sizes": ArraySpec(INTEGERS, "cells", 0),
    "graph.weights": ArraySpec("float64", "nodes nodes", 0, may_be_sparse=True),
    "graph.relations": ArraySpec("float64", "nodes nodes", may_be_sparse=True),
    "graph.n_neighbors": NON_NEGATIVE_INTEGER.accepts,
    "graph.geometry": _accept_values("low", "high", "network"),
    "graph.dimension": NON_NEGATIVE_NUMBER.accepts,
    "operator.masses": ArraySpec("float64", "nodes", MIN_POSITIVE),
    "operator.regularization": NON_NEGATIVE_NUMBER.accepts,
    "operator.weight_cap": POSITIVE_NUMBER.accepts,
    "eigen.values": ArraySpec(FLOATS, "eigenpairs"),
    "eigen.vectors": ArraySpec(FLOATS, "nodes eigenpairs"),
    "eigen.residuals": ArraySpec(FLOATS, "eigenpairs", None),
    "eigen.converged": _accept_types(bool),
    "eigen.n_components": POSITIVE_INTEGER.accepts,
    "cut.laplacian": _LAPLACIANS,
    "cut.method": _accept_values(*METHOD_DESCRIPTIONS),
    "cut.evidence": _accept_values("separated", "overlapping", "none"),
    "cut.has_more_groups": _accept_types(bool),
    "cut.geometry": _accept_values("low", "high", "network"),
    "cut.support": ArraySpec("float64", "", None),  # formats 1 and 2
    "cut.counts": ArraySpec(INTEGERS, "candidates", 1),
    "cut.scores": ArraySpec("float64", "candidates", None),
    "cut.splits": ArraySpec(INTEGERS, "splits ends", 0, "count"),
    "clusters.names": ListSpec("described"),
    "clusters.typical": ArraySpec(INTEGERS, "typical", 0, "rows"),
    "clusters.means": ArraySpec("float64", "described shown", None),
    "clusters.overall": ArraySpec("float64", "ends shown", None),
    "edits.labels": ListSpec("edited", str | int | float),
    "edits.given_names": ListSpec("edited"),
    "edits.inherited_names": ListSpec("edited"),
    "edits.next_number": NON_NEGATIVE_INTEGER.accepts,
    "edits.calls": _accept_types(str),
    "edits.note": _accept_types(str),
    "scaler.offset": ArraySpec("float64", "columns"),
    "scaler.spread": ArraySpec("float64", "columns", MIN_POSITIVE),
    "table.columns": ListSpec("fields"),
    "table.kinds": ListSpec("fields"),
    "table.n_levels": ArraySpec(INTEGERS, "fields", 0),
    "table.levels": ListSpec("levels"),
    "table.scores": ArraySpec("float64", "levels"),
    "table.donors": ArraySpec(FLOATS, "donors fields", None),
    "table.missing": ListSpec("marks"),
    "table.decimal_marks": ListSpec("fields"),
    "table.units": ListSpec("fields"),
    "table.offset": ArraySpec("float64", "measures"),
    "table.spread": ArraySpec("float64", "measures", MIN_POSITIVE),
    "shaping.knees": ArraySpec("float64", "measures", 0),
    "shaping.limits": ArraySpec("float64", "ends measures", None),
    "shaping.steps": ArraySpec("float64", "measures", 0),
    "shaping.weights": ArraySpec("float64", "measures", MIN_POSITIVE),
    "texts.words": ListSpec("words"),
    "texts.counts": ArraySpec(FLOATS, "rows words", 0, may_be_sparse=True),
    "texts.phrases": ListSpec("phrases"),
    "texts.phrase_counts": ArraySpec(FLOATS, "rows phrases", 0, may_be_sparse=True),
    "texts.lengths": ArraySpec(INTEGERS, "rows", 0),
    "texts.stop_words": ListSpec("stop_words"),
    "texts.openings": ListSpec("rows"),
    "texts.model": _accept_types(str),
    "sentences.output": _accept_types(str),
    "sentences.pooling_modes": ListSpec("poolings"),
    "sentences.prompt": _accept_types(str),
    "sentences.include_prompt": _accept_types(bool),
    "topics.weights": ArraySpec(FLOATS, "words"),
    "topics.axes": ArraySpec(FLOATS, "words columns"),
    "topics.blank": ArraySpec(FLOATS, "columns"),
    "counts.depth": POSITIVE_NUMBER.accepts,
    "counts.center": ArraySpec("float64", "count_columns"),
    "counts.axes": ArraySpec("float32", "count_columns columns"),
    "counts.columns": ListSpec("count_columns"),
    "photo.height": POSITIVE_INTEGER.accepts,
    "photo.preview": ArraySpec("uint8", "preview_height preview_width channels"),
    "hints.classes": ListSpec("classes", str | int | float),
    "hints.known": ArraySpec("int32", "rows", -1, "classes"),
    "hints.must_link": ArraySpec("int32", "must_links ends", 0, "rows"),
    "hints.cannot_link": ArraySpec("int32", "cannot_links ends", 0, "rows"),
    "hints.weights": ArraySpec("float64", "rows", 0),
    "hints.connectivity": ArraySpec("float64", "rows rows", 1, may_be_sparse=True),
    "locations.positions": ArraySpec("float64", "rows ends"),
    "locations.axes": ListSpec("ends"),
    "locations.geographic": _accept_types(bool),
    "locations.polygons": ArraySpec("uint8", "polygon_bytes"),
    "request.given": _accept_types(dict),
    "request.n_clusters": POSITIVE_INTEGER.accepts,
    "request.min_clusters": POSITIVE_INTEGER.accepts,
    "request.max_clusters": POSITIVE_INTEGER.accepts,
    "request.resolution": POSITIVE_NUMBER.accepts,
    "request.min_size": POSITIVE_NUMBER.accepts,
    "request.max_size": POSITIVE_NUMBER.accepts,
    "request.affinity": AFFINITY_NAME.accepts,
    "request.n_neighbors": POSITIVE_INTEGER.accepts,
    "request.gamma": _accept_types(int | float),
    "request.epsilon": POSITIVE_NUMBER.accepts,
    "request.kernel_params": _accept_types(dict),
    "request.metric": _accept_types(str),
    "request.exact": _accept_values(True, False),
    "request.dimensions": POSITIVE_INTEGER.accepts,
    "request.n_representatives": POSITIVE_INTEGER.accepts,
    "request.surface": _accept_types(bool),
    "request.mixed_units": _accept_types(bool),
    "request.grouped": _accept_types(bool),  # format 2; it has no effect
    "request.textbook": _accept_types(bool),
    "request.laplacian": _LAPLACIANS,
    "request.n_components": POSITIVE_INTEGER.accepts,
    "request.assign_labels": ASSIGNMENT_NAME.accepts,
    "request.n_init": POSITIVE_INTEGER.accepts,
    "request.eigen_tol": NON_NEGATIVE_NUMBER.accepts,
    "request.seed": NON_NEGATIVE_INTEGER.accepts,
}
# These are all present or all absent; present only if the labels came from the eigenvectors.
EIGENPAIR_KEYS = (
    *("eigen.values", "eigen.vectors", "eigen.residuals", "eigen.converged"),
    "operator.masses",
)
_OPTIONAL_AXES = ("notes", "candidates", "marks", "levels", "words")  # may have length 0


def validate_entries(entries: Entries) -> None:
    """Raise ValueError unless `entries` match `SCHEMA` and are mutually consistent."""
    lengths = {"columns": entries["input.n_columns"], "channels": 3, "ends": 2}
    if "space.axes" not in entries:
        lengths["dimensions"] = lengths["columns"]
    for key, value in entries.items():
        require_entry(key in SCHEMA and _is_valid(value, SCHEMA[key], lengths), key)
    lengths["clusters"] = int(entries["nodes.labels"].max()) + 1
    lengths["count"] = lengths["clusters"] + 1
    for key, value in entries.items():
        if isinstance(spec := SCHEMA[key], ArraySpec) and spec.indexed_axis:
            require_entry(value.max() < lengths[spec.indexed_axis], key)
    require_entry(np.bincount(entries["nodes.labels"]).all(), "nodes.labels")
    require_entry(lengths.get("edited") in (None, lengths["clusters"]), "edits.given_names")
    if "hints.classes" in entries:
        sizes = np.bincount(entries["hints.known"] + 1, minlength=lengths["classes"] + 1)[1:]
        require_entry(sizes.all() and lengths["classes"] <= lengths["clusters"], "hints.known")
    require_entry("hints.weights" not in entries or entries["hints.weights"].any(), "hints.weights")
    has_row_nodes = lengths["rows"] == lengths["nodes"]
    require_entry("hints.connectivity" not in entries or has_row_nodes, "hints.connectivity")
    max_components = lengths.get("eigenpairs", lengths["nodes"])
    require_entry(entries["eigen.n_components"] <= max_components, "eigen.n_components")
    if not entries.keys().isdisjoint([*EIGENPAIR_KEYS, "nodes.stand_ins"]):
        for key in EIGENPAIR_KEYS:
            require_entry(key in entries, key)
    require_entry(lengths["rows"] % entries.get("photo.height", 1) == 0, "photo.height")
    require_entry(entries.get("input.n_first", 0) < lengths["rows"], "input.n_first")
    if "cells.sizes" in entries:
        require_entry(sum(entries["cells.sizes"].tolist()) == lengths["nodes"], "cells.sizes")
    if entries["input.kind"] in ("graph", "distances") and "nodes.columns" not in entries:
        require_entry(lengths["columns"] == lengths["nodes"], "input.n_columns")
    if entries["input.kind"] == "table":
        _validate_table_entries(entries, lengths)


def require_entry(condition: object, key: str) -> None:
    """Raise ValueError for the entry `key` unless `condition` is true."""
    if not condition:
        raise ValueError(f"{key[:40]} has a wrong type, shape or value")


def _validate_table_entries(entries: Entries, lengths: dict[str, int]) -> None:
    kinds, level_counts = entries["table.kinds"], entries["table.n_levels"].tolist()
    is_paired = kinds.count("latitude") == kinds.count("longitude")
    require_entry(is_paired and set(kinds) <= LEVEL_COUNTS.keys(), "table.kinds")
    fields = list(zip(kinds, level_counts, strict=True))
    is_in_range = all(count in LEVEL_COUNTS[kind] for kind, count in fields)
    require_entry(is_in_range and sum(level_counts) == lengths["levels"], "table.n_levels")
    measure_count = len(kinds) + kinds.count("longitude")
    require_entry(lengths.get("measures", measure_count) == measure_count, "table.kinds")
    dummy_count = sum(count - 1 for kind, count in fields if kind == "category")
    require_entry(measure_count + dummy_count == lengths["columns"], "input.n_columns")
    require_entry(set(entries.get("table.decimal_marks", ())) <= {".", ","}, "table.decimal_marks")
    donors = entries["table.donors"]
    has_finite_donors = np.isfinite(donors).any(axis=0).all()
    require_entry(has_finite_donors and not np.isinf(donors).any(), "table.donors")
    if "shaping.limits" in entries:
        low, high = entries["shaping.limits"]
        require_entry((low < 0).all() and (high > 0).all(), "shaping.limits")
        require_entry("table.spread" in entries, "table.spread")


def _is_valid(value: Any, spec: EntrySpec, lengths: dict[str, int]) -> bool:
    if isinstance(spec, ListSpec):
        return (
            isinstance(value, tuple)
            and all(isinstance(item, spec.item_types) for item in value)
            and _match_shape((len(value),), spec.axes, lengths)
        )
    if not isinstance(spec, ArraySpec):
        return isinstance(value, str | int | float | dict) and spec(value)
    values = value.data if spec.may_be_sparse and isinstance(value, sparse.csr_array) else value
    if not isinstance(values, np.ndarray) or str(values.dtype) not in spec.dtypes.split():
        return False
    if spec.min_value is not None and values.size:
        low, high = float(values.min()), float(values.max())
        if not (math.isfinite(low) and math.isfinite(high) and low >= spec.min_value):
            return False
    return _match_shape(value.shape, spec.axes, lengths)


def _match_shape(shape: tuple[int, ...], axes: str, lengths: dict[str, int]) -> bool:
    """Return whether `shape` agrees with `lengths`, and record there the axes that are new."""
    return len(shape) == len(axes.split()) and all(
        lengths.setdefault(axis, length) == length and (length or axis in _OPTIONAL_AXES)
        for axis, length in zip(axes.split(), shape, strict=True)
    )
