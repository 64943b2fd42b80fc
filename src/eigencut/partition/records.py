"""Result types of the partitioners, and the subgraph on which they compute eigenvectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from eigencut.config.resolved import Geometry, ResolvedConfig
from eigencut.eigensolver.operators import Laplacian
from eigencut.eigensolver.solver import LOOSE_TOLERANCE, Spectrum, compute_lowest_eigenpairs
from eigencut.errors import emit_warning
from eigencut.graph.affinity import validate_eigenvector_memory
from eigencut.graph.components import find_components
from eigencut.numerics.dense import normalize_rows
from eigencut.numerics.sparse import extract_masked_subgraph
from eigencut.numerics.types import Array, BoolArray, FloatArray, IndexArray, SparseGraph

MAX_LABEL_EIGENVECTORS = 64  # for labels, so that the cost does not grow with the cluster count


type Evidence = Literal["separated", "overlapping", "none"]


class CountEstimate(NamedTuple):
    """The score of each cluster count that was considered, and the evidence for the best."""

    scores: dict[int, float]
    evidence: Evidence
    labels: IndexArray | None = None  # to be used instead of a new partition at the best count


class CandidatePartition(NamedTuple):
    """Intermediate node labels, with the method that produced them."""

    labels: IndexArray
    method: str
    evidence: Evidence | None = None  # None: not separated, and not yet tested for structure
    scores: dict[int, float] | None = None  # by candidate cluster count
    has_more_groups: bool = False  # whether some cluster consists of several separated groups


@dataclass(frozen=True)
class Eigenpairs:
    """Eigenpairs of a Laplacian's symmetric form, from which those of the other forms follow."""

    spectrum: Spectrum
    mass_diagonal: FloatArray
    # Per node, the node whose embedding row it takes.
    nearest_retained_index: IndexArray | None = None


@dataclass(frozen=True)
class PartitionResult:
    """Final node labels, with the method, the candidate scores and optional eigenpairs."""

    labels: IndexArray
    laplacian: str  # the form whose eigenvectors are reported
    method: str
    n_components: int
    evidence: Evidence | None  # as in `CandidatePartition`
    scores: dict[int, float]
    has_more_groups: bool = False
    geometry: Geometry = "low"
    degree_offset: float = 0.0  # what the Laplacian adds to every degree
    weight_cap: float | None = None  # of the eigenpairs in a model of format 1 or 2
    eigenpairs: Eigenpairs | None = None  # None until computed, if the labels do not need them
    partitioner: Any = None  # reusable for another cluster count; never saved

    def compute_eigenvectors(self) -> FloatArray:
        """Return `n_components` eigenvectors of `laplacian`, with the largest entry positive."""
        assert self.eigenpairs is not None
        vectors = self.eigenpairs.spectrum.vectors[:, : self.n_components].astype(float)
        if self.laplacian == "random_walk":
            vectors /= np.sqrt(self.eigenpairs.mass_diagonal)[:, None]
        peaks = vectors[abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
        return vectors * np.where(peaks < 0, -1, 1)

    def compute_embedding(self) -> FloatArray:
        """Return the spectral embedding, with unit-length rows if `laplacian` is "symmetric"."""
        assert self.eigenpairs is not None
        vectors, row_indices = self.compute_eigenvectors(), self.eigenpairs.nearest_retained_index
        vectors = vectors if row_indices is None else vectors[row_indices]
        return normalize_rows(vectors) if self.laplacian == "symmetric" else vectors


def warn_unless_converged(spectrum: Spectrum, count: int) -> None:
    """Warn, with the largest of the first `count` residuals, if the solver did not converge."""
    if not spectrum.converged:
        emit_warning(
            f"The eigenvectors did not converge (residual {spectrum.residuals[:count].max():.1e}), "
            "so the result may be inaccurate. Request fewer, or use a better connected graph."
        )


def build_null_space(masses: FloatArray, component_labels: IndexArray, count: int) -> Spectrum:
    """Return the zero eigenpairs of the first `count` connected components, in closed form."""
    nodes = np.flatnonzero(component_labels < count)
    entries = np.sqrt(masses / np.bincount(component_labels, masses)[component_labels])
    vectors = np.zeros((len(component_labels), count))
    vectors[nodes, component_labels[nodes]] = entries[nodes]
    return Spectrum(np.zeros(count), vectors, np.zeros(count))


@dataclass(frozen=True)
class RetainedSubgraph:
    """The induced subgraph without the minor groups, each of which would take an eigenvector."""

    is_retained: BoolArray
    graph: SparseGraph
    regularization: float = 0.0

    @classmethod
    def from_mask(cls, graph: SparseGraph, mask: BoolArray, regularization: float = 0.0) -> Self:
        """Retain the nodes of `graph` where `mask` is true."""
        retained = graph if mask.all() else extract_masked_subgraph(graph, mask)
        return cls(mask, retained, regularization)

    def __len__(self) -> int:
        return self.graph.shape[0]

    @cached_property
    def laplacian(self) -> Laplacian:
        """The symmetric normalized Laplacian."""
        return Laplacian.from_graph(self.graph, regularization=self.regularization)

    def compute_spectrum(self, count: int, config: ResolvedConfig) -> Spectrum:
        """Return at least `count` lowest eigenpairs, at a tolerance that suffices for labels."""
        validate_eigenvector_memory(len(self), count)
        if not self.regularization:
            component_labels, component_sizes = find_components(self.graph, np.ones(len(self)))
            if len(component_sizes) > count:  # the solver would find only zero eigenvalues
                return build_null_space(self.laplacian.mass_diagonal, component_labels, count)
        # A regularized spectrum has smaller gaps, so the same residual mixes its vectors more.
        tolerance = LOOSE_TOLERANCE / 2 if self.regularization else LOOSE_TOLERANCE
        count, max_residual = min(count, len(self)), config.eigen_tol or np.inf
        return compute_lowest_eigenpairs(
            self.laplacian, count, tolerance, config.seed, max_residual
        )

    def expand_values(self, values: Array, fill_value: float = -1) -> Array:
        """Return `values` with a row for every node: `fill_value` for those not retained."""
        expanded = np.full((len(self.is_retained), *values.shape[1:]), fill_value, values.dtype)
        expanded[self.is_retained] = values
        return expanded
