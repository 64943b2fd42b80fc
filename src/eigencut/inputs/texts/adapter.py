"""Adapters for texts and for sparse count matrices, such as document-term matrices."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from eigencut.config.options import Options
from eigencut.config.resolved import InputDefaults
from eigencut.errors import Message, format_option
from eigencut.inputs.raw_counts import is_count_compatible
from eigencut.inputs.schema import InputSchema, PreparedInput
from eigencut.inputs.texts.corpus import Corpus
from eigencut.inputs.texts.embedding import SentenceEncoder, TopicEncoder
from eigencut.inputs.texts.word_counts import WordCounts, to_text_list
from eigencut.inputs.validation import to_nonnegative_weights, validate_not_pairwise
from eigencut.numerics.sparse import with_weights
from eigencut.numerics.types import FloatArray, SparseMatrix

MIN_NEIGHBORS, MAX_NEIGHBORS = 6, 200
ASSUMED_TOPIC_COUNT = 3  # sets n_neighbors when n_clusters="auto"
MAX_REPRESENTATIVES = 20_000
MIN_COUNT_COLUMNS, MAX_COUNT_DENSITY = 100, 0.1  # for a sparse matrix to be treated as counts


@dataclass(frozen=True)
class TextSchema(InputSchema):
    """The schema of a list of texts, each named by an excerpt."""

    encoder: TopicEncoder | SentenceEncoder
    texts: Corpus = field(kw_only=True)

    kind, noun = "texts", "text"

    def encode_rows(self, data: Any) -> FloatArray:
        return self.encoder.encode_rows(data)

    @property
    def corpus(self) -> Corpus:
        return self.texts


def prepare_texts(
    data: Any, options: Options, fitted_encoder: SentenceEncoder | None = None
) -> PreparedInput:
    """Embed each text with `options.text_model`, or by latent semantic analysis without one."""
    if options.scale is True:
        raise ValueError(Message(t"{format_option('scale')} has no effect on texts; omit it."))
    if options.pairwise_kind:
        raise ValueError('Texts are neither a graph nor distances; omit "precomputed".')
    texts = to_text_list(data)
    unique_texts = sorted(set(texts))  # so that duplicates and order do not affect the axes
    text_to_index = {text: index for index, text in enumerate(unique_texts)}
    inverse = np.array([text_to_index[text] for text in texts])
    stop_words = options.stop_words or ()
    word_counts = WordCounts.from_texts(unique_texts, stop_words)
    cluster_count = options.n_clusters if isinstance(options.n_clusters, int) else None
    encoder: TopicEncoder | SentenceEncoder
    if fitted_encoder is not None:
        encoder, notes = fitted_encoder, fitted_encoder.notes
        points = encoder.encode_rows(unique_texts)
    elif options.text_model is None:
        encoder = TopicEncoder.fit(word_counts, cluster_count or 1)
        points, notes = encoder.project_counts(word_counts.counts), encoder.get_notes(word_counts)
    else:
        encoder, points = SentenceEncoder.fit_transform(unique_texts, str(options.text_model))
        notes = encoder.notes
    corpus = Corpus(texts, stop_words, WordCounts(word_counts.words, word_counts.counts[inverse]))
    schema = TextSchema(points.shape[1], encoder, corpus.get_excerpts(), notes, texts=corpus)
    defaults = _choose_defaults(len(points), cluster_count)
    if isinstance(encoder, SentenceEncoder):  # whose nearest neighbors do share a fine topic
        defaults = InputDefaults(cluster_count_bounds=defaults.cluster_count_bounds)
    return PreparedInput(points[inverse], schema, options, defaults)


def _choose_defaults(text_count: int, cluster_count: int | None) -> InputDefaults:
    """Scale n_neighbors with the topic size, since the nearest texts are only near-duplicates."""
    target = 0.7 * text_count / (cluster_count or ASSUMED_TOPIC_COUNT)
    neighbor_count = math.ceil(np.clip(target, min(MIN_NEIGHBORS, text_count / 3), MAX_NEIGHBORS))
    # Topics always overlap, so one uninformative cluster would often score best.
    return InputDefaults(neighbor_count, MAX_REPRESENTATIVES, (min(2, text_count), None))


@dataclass(frozen=True)
class CountSchema(InputSchema):
    """The schema of counts, embedded like texts: in Euclidean distance all short rows are close."""

    encoder: Any  # a TopicEncoder without a vocabulary

    kind = "counts"

    def encode_rows(self, data: Any) -> FloatArray:
        counts = sparse.csr_array(to_nonnegative_weights(data))
        InputSchema(len(self.encoder.word_weights)).validate_column_count(counts)
        return self.encoder.project_counts(_divide_by_row_minimum(counts))


def is_count_matrix(data: Any, options: Options) -> bool:
    """Return whether `data` is wide, sparse and non-negative, and no option implies points."""
    if not sparse.issparse(data) or data.ndim != 2 or data.dtype.kind not in "biuf":
        return False
    height, width = data.shape
    is_sparse = width >= MIN_COUNT_COLUMNS and 0 < data.nnz <= MAX_COUNT_DENSITY * height * width
    return bool(is_sparse and is_count_compatible(options) and data.tocsr().data.min() >= 0)


def prepare_counts(data: Any, options: Options) -> PreparedInput:
    """Embed the rows of the sparse count matrix `data` by latent semantic analysis."""
    validate_not_pairwise(counts := sparse.csr_array(to_nonnegative_weights(data)), options)
    counts = _divide_by_row_minimum(counts)
    cluster_count = None if options.n_clusters == "auto" else options.n_clusters
    encoder = TopicEncoder.fit(WordCounts(("",) * counts.shape[1], counts), cluster_count or 1)
    points = encoder.project_counts(counts)
    note = Message(
        t"The sparse rows were read as counts, on {points.shape[1]} topic axes; "
        t"{format_option('metric', 'euclidean')} takes them as points."
    )
    schema = CountSchema(points.shape[1], encoder, notes=(note,))
    return PreparedInput(points, schema, options, _choose_defaults(len(points), cluster_count))


def _divide_by_row_minimum(counts: SparseMatrix) -> SparseMatrix:
    """Scale each row's smallest stored value to 1, so that frequencies and TF-IDF act as counts."""
    lengths = np.diff(counts.indptr)
    minima = np.minimum.reduceat(counts.data, counts.indptr[:-1][lengths > 0])
    values = counts.data / np.repeat(minima, lengths[lengths > 0])
    return with_weights(counts, np.minimum(values, 1e30))
