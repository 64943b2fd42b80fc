"""Ordinary uses of eigencut, which determine the kernel signatures that are precompiled.

Run this file to rewrite `src/eigencut/numerics/kernel_signatures.txt`.
"""

import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import samples
from corpus import make_texts
from customers import make_customer_table
from numba import types
from numba.core.registry import CPUDispatcher
from photos import make_image
from region_samples import generate_regions
from relation_samples import make_bipartite_counts, make_cyclic_flow_graph, make_signed_graph
from scipy import sparse

import eigencut
from eigencut.numerics.precompilation import SIGNATURES_PATH

UPDATE_COMMAND = "python tests/kernel_workloads.py"


def use_result(result, directory, new_rows=None):
    """Compute what a result computes lazily, before and after saving it."""
    result.save(directory / "model")
    for model in (result, eigencut.load(directory / "model")):
        for name in ("confidence", "outliers", "levels", "linkage", "names", "embedding"):
            getattr(model, name)
        model.recut(model.n_clusters + 1)
        model.split(0, 2)
        if new_rows is not None:
            model.predict(new_rows)


def cluster_points(rng, directory):
    moons = samples.make_moon_points(rng, 3000)[0]
    use_result(eigencut.cluster(moons), directory, moons[:20])
    eigencut.cluster(np.repeat(moons[::10], 2, axis=0).astype(np.float32), 2)
    for dtype in (np.float32, np.float64):
        points = samples.make_random_blobs(rng, 200, 200, 200, dim=30, spread=0.6)[0].astype(dtype)
        use_result(eigencut.cluster(points), directory, points[:20])
        eigencut.cluster(points, 3, exact=False)
        eigencut.cluster(points, n_representatives=100, exact=False)
    for metric in ("cosine", "manhattan", "canberra"):
        eigencut.cluster(points, 3, metric=metric, exact=False)


def cluster_table(rng, directory):
    table = make_customer_table(0, 300)[0]
    result = eigencut.cluster(table)
    result.report(directory / "report.html")
    use_result(result, directory, table[:20])
    numbers = table.select_dtypes("number")
    eigencut.cluster(numbers.mask(rng.random(numbers.shape) < 0.05), 3)


def cluster_networks(rng, directory):
    graph = samples.make_planted_partition(rng, 400, 400, 400, mixing=0.3)[0]
    result = eigencut.cluster(graph, affinity="precomputed")
    result.report(directory / "report.html")
    use_result(result, directory)
    eigencut.cluster(graph, 3, affinity="precomputed", laplacian="symmetric")
    eigencut.cluster(graph.toarray(), 3, affinity="precomputed")
    eigencut.normalized_cut(graph, result.labels)
    similarities = np.corrcoef(samples.make_random_blobs(rng, 100, 100, dim=30)[0]) + 1
    eigencut.cluster(similarities, affinity="precomputed")
    eigencut.cluster(make_signed_graph(rng)[0], affinity="signed")
    eigencut.cluster(make_cyclic_flow_graph(rng)[0], affinity="directed")
    eigencut.cocluster(make_bipartite_counts(rng)[0])


def cluster_texts_and_images(rng, directory):
    texts = make_texts()[0]
    use_result(eigencut.cluster(texts), directory, texts[:5])
    eigencut.cluster(sparse.csr_array(make_bipartite_counts(rng, (200, 600))[0]), 3)
    eigencut.segment(make_image(120, 160)[0])


def run_textbook_methods(rng, directory):
    points = samples.make_moon_points(rng, 1500)[0]
    result = eigencut.cluster(points, 2, affinity="nearest_neighbors", laplacian="unnormalized")
    use_result(result, directory, points[:20])
    eigencut.cluster(points, 2, sigma=0.1, assign_labels="discretize")
    eigencut.cluster(points, epsilon=0.2, laplacian="random_walk")
    points = samples.make_random_blobs(rng, 500, 500, 500, dim=30, spread=0.6)[0]
    eigencut.SpectralClustering(3, affinity="nearest_neighbors").fit(points)
    eigencut.SpectralEmbedding().fit(points)


def cluster_with_constraints(rng, directory):
    points = samples.make_random_blobs(rng, 300, 200, 100, dim=10, spread=1)[0]
    graph = samples.make_planted_partition(rng, 300, 200, 100)[0]
    pairs = rng.permutation(600).reshape(-1, 2)
    for data, options in [(points, {}), (graph, {"affinity": "precomputed"})]:
        eigencut.cluster(data, 3, known={0: "a", 300: "b", 599: "c"}, **options)
        eigencut.cluster(data, 3, must_link=pairs[:10], cannot_link=pairs[10:40], **options)
        eigencut.cluster(data, 3, min_size=190, max_size=210, **options)
        eigencut.cluster(data, 3, sample_weight=rng.uniform(1, 2, 600), max_size=320, **options)
    # Constraints so tight that the fast heuristics fail.
    pairs = rng.integers(60, size=(500, 2))
    eigencut.cluster(points, 3, cannot_link=pairs[np.ptp(pairs % 3, axis=1) > 0][:150])
    weights = rng.uniform(1, 100, 12)
    eigencut.cluster(points[:12], 4, sample_weight=weights, max_size=1.01 * weights.sum() / 4)


def cluster_regions(rng, directory):
    regions = generate_regions(300)
    use_result(eigencut.cluster(regions.to_table(), connectivity="spatial"), directory)
    weights = rng.uniform(1, 2, 300)
    for features in regions.features, rng.normal(size=(300, 8)):
        eigencut.cluster(features, connectivity=regions.graph, sample_weight=weights, max_size=99)


WORKLOADS = [
    *(cluster_points, cluster_table, cluster_networks, cluster_texts_and_images),
    *(run_textbook_methods, cluster_with_constraints, cluster_regions),
]


def format_type(type_):
    """Return an expression from which numba parses `type_`."""
    if isinstance(type_, types.BaseAnonymousTuple):
        return f"Tuple([{', '.join(map(format_type, type_))}])"
    if isinstance(type_, types.Array) and type_.layout == "C" and type_.mutable:
        return f"{type_.dtype!r}[{':, ' * (type_.ndim - 1)}::1]"
    return repr(type_)


def get_kernel_name(dispatcher):
    return f"{dispatcher.__module__.removeprefix('eigencut.')}:{dispatcher.__name__}"


def record_signatures():
    """Run WORKLOADS, and return the kernel calls from Python as `read_signatures` lists them."""
    calls, call_dispatcher = set(), CPUDispatcher.__call__

    def record_call(dispatcher, *arguments):
        calls.add((dispatcher, tuple(map(dispatcher.typeof_pyval, arguments))))
        return call_dispatcher(dispatcher, *arguments)

    with (
        mock.patch.object(CPUDispatcher, "__call__", record_call),
        tempfile.TemporaryDirectory() as directory,
        warnings.catch_warnings(action="ignore", category=eigencut.ClusteringWarning),
    ):
        for workload in WORKLOADS:
            workload(np.random.default_rng(0), Path(directory))
    return sorted(
        (get_kernel_name(dispatcher), f"({', '.join(map(format_type, signature))},)")
        for dispatcher, signature in calls
    )


if __name__ == "__main__":
    lines = [f"# Generated by `{UPDATE_COMMAND}`.", *map(" ".join, record_signatures())]
    SIGNATURES_PATH.write_text("".join(f"{line}\n" for line in lines), "utf-8")
