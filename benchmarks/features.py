"""Time every feature on a small and a large generated input, against its peer.

Usage: python benchmarks/features.py [WORD ...] [--doors] [--timeout 60]

WORD selects the cases whose name contains it. `--doors` also times the estimator and the command,
start-up included. docs/benchmarks.md lists the peers to install. Prints Markdown tables.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import partial
from operator import attrgetter, methodcaller
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import peers
import scipy.io
import workloads
from PIL import Image
from scipy import sparse
from timing import measure_best_time, run_in_subprocess
from workloads import make_constrained, make_network, make_separated, make_two_layer_graph

import eigencut
from eigencut.clustering import create_result, get_fit
from eigencut.config.options import PER_ROW_OPTIONS

FLAGS = {"n_clusters": "-k", "sample_weight": "--weight"}
SKLEARN, FAISS = peers.run_scikit_learn, peers.run_faiss_lanczos
SIZES, DENSE_SIZES = (1000, 50_000), (500, 5000)
make_2d, make_12d = partial(make_separated, dim=2, k=6), partial(make_separated, dim=12, k=8)

RESULT_OPERATIONS = {
    **{name: attrgetter(name) for name in ("names", "levels", "linkage", "outliers")},
    "split": methodcaller("split", 0, 2),
    "recut": methodcaller("recut", 5),
    "ask": methodcaller("ask"),
}

# name: (input, sizes, options, peers)
CASES = {
    "1 dimension": (partial(make_separated, dim=1, k=4), SIZES, {}, [SKLEARN]),
    "3 dimensions": (partial(make_separated, dim=3, k=8), SIZES, {}, [SKLEARN, FAISS]),
    "12 dimensions": (make_12d, SIZES, {}, [SKLEARN, FAISS]),
    "300 dimensions": (partial(make_separated, dim=300, k=12), SIZES, {}, [SKLEARN, FAISS]),
    "2,000 dimensions": (
        partial(make_separated, dim=2000, k=2),
        (1000, 20_000),
        {},
        [SKLEARN, FAISS],
    ),
    "500 clusters": (partial(make_separated, dim=3, k=500), (5000, 30_000), {}, [SKLEARN, FAISS]),
    "duplicates": (workloads.make_duplicates, SIZES, {}, [SKLEARN, FAISS]),
    "dense similarities": (workloads.make_similarities, (500, 10_000), {}, [SKLEARN]),
    "distances": (workloads.make_distances, (500, 10_000), {}, [SKLEARN]),
    "mesh": (workloads.make_mesh, (1000, 250_000), {}, [SKLEARN]),
    "power-law network": (partial(make_network, k=8), (1000, 100_000), {}, [peers.run_lanczos]),
    "sparse features": (workloads.make_word_counts, (1000, 20_000), {}, [SKLEARN]),
    **{
        metric: (make_12d, (1000, 20_000), {"metric": metric}, [SKLEARN])
        for metric in ("cosine", "correlation", "manhattan", "canberra")
    },
    "auto count": (make_2d, (1000, 20_000), {"n_clusters": "auto"}, [peers.run_hdbscan]),
    "table": (workloads.make_table, SIZES, {}, [peers.run_encoded_kmeans]),
    "topics": (workloads.make_topic_vectors, (2000, 50_000), {}, [peers.run_faiss_kmeans]),
    "topics, auto count": (
        partial(workloads.with_auto_count, workloads.make_topic_vectors),
        (2000, 20_000),
        {},
        [peers.run_evoc],
    ),
    "network, auto count": (
        partial(workloads.with_auto_count, workloads.make_many_communities),
        (1000, 100_000),
        {},
        [peers.run_networkit],
    ),
    "known": (partial(make_constrained, "known"), SIZES, {}, [peers.run_label_spreading]),
    "pairs": (partial(make_constrained, "pairs"), SIZES, {}, [FAISS]),  # FAISS ignores the pairs
    "weights": (partial(make_constrained, "weights"), SIZES, {}, [FAISS]),
    "sizes": (partial(make_constrained, "sizes"), SIZES, {}, [peers.run_metis]),
    "equal parts": (workloads.make_triangulation, (1000, 100_000), {}, [peers.run_metis]),
    "signed": (
        partial(make_two_layer_graph, "signed"),
        (1000, 250_000),
        {},
        [peers.run_signed_lanczos],
    ),
    "directed": (
        partial(make_two_layer_graph, "directed"),
        (1000, 250_000),
        {},
        [peers.run_hermitian],
    ),
    "cocluster": (workloads.make_bipartite, (1000, 200_000), {}, [peers.run_coclustering]),
    "union_neighbors": (make_2d, SIZES, {"affinity": "union_neighbors"}, [SKLEARN]),
    "mutual_neighbors": (make_2d, SIZES, {"affinity": "mutual_neighbors"}, [SKLEARN]),
    "nearest_neighbors": (make_12d, SIZES, {"affinity": "nearest_neighbors"}, [SKLEARN]),
    "epsilon": (make_2d, (1000, 20_000), {"affinity": "epsilon", "epsilon": 0.8}, [SKLEARN]),
    "rbf": (make_2d, DENSE_SIZES, {"affinity": "rbf", "gamma": 0.5}, [SKLEARN]),
    "poly": (make_12d, DENSE_SIZES, {"affinity": "poly", "gamma": 0.01, "degree": 4}, [SKLEARN]),
    "sigmoid": (make_12d, DENSE_SIZES, {"affinity": "sigmoid", "gamma": 0.001}, [SKLEARN]),
    **{
        name: (make_2d, SIZES, {"affinity": "nearest_neighbors", option: name}, [SKLEARN])
        for option, names in {
            "laplacian": ["symmetric", "random_walk", "unnormalized"],
            "assign_labels": ["discretize", "cluster_qr"],
        }.items()
        for name in names
    },
    "texts": (workloads.make_texts, (300, 20_000), {}, [peers.run_lsa_kmeans]),
    "photo": (workloads.make_image, (40_000, 1_000_000), {}, [peers.run_pixel_kmeans]),
}


def time_fit(name, size, method):
    """Return the seconds and the ARI of `method`: a peer, or the name of an eigencut interface."""
    make_workload, _, options, _ = CASES[name]
    workload = make_workload(size)
    options = {"n_clusters": workload.n_clusters} | workload.options | options
    if method == "command":
        return time_command(name, workload, options), np.nan
    if name == "cocluster" and method in ("function", "estimator"):
        fit = eigencut.cocluster if method == "function" else fit_cocluster_estimator

        def run_case():
            return fit(workload.data, **options).row_labels
    elif method == "estimator":
        per_row = {option: options.pop(option) for option in PER_ROW_OPTIONS if option in options}
        if name == "table":  # so that the text column is used
            options["columns"] = list(workload.data)
        estimator = eigencut.SpectralClustering(**options)
        run_case = partial(estimator.fit_predict, workload.data, **per_row)
    elif method == "function":
        fit = eigencut.segment if name == "photo" else eigencut.cluster

        def run_case():
            return fit(workload.data, **options).labels
    else:
        run_case = partial(method, workload.data, options.pop("n_clusters"), options)
    seconds, labels = measure_best_time(run_case, time_budget=3)
    return seconds, workload.score_labels(labels)


def fit_cocluster_estimator(matrix, n_clusters):
    return SimpleNamespace(
        row_labels=eigencut.SpectralCoclustering(n_clusters).fit(matrix).row_labels_
    )


def time_command(name, workload, options):
    with tempfile.TemporaryDirectory() as directory:
        stem = Path(directory) / "data"
        if name == "photo":
            Image.fromarray(workload.data).save(f"{stem}.png")
            arguments = ["segment", f"{stem}.png", "-o", f"{stem}-out.png"]
        elif name == "texts":
            pd.DataFrame({"text": workload.data}).to_csv(f"{stem}.csv", index=False)
            arguments = ["cluster", f"{stem}.csv", "--text", "text"]
        elif name == "table":
            workload.data.to_csv(f"{stem}.csv", index=False)
            arguments = ["cluster", f"{stem}.csv"]
        else:
            is_sparse = sparse.issparse(workload.data)
            path = f"{stem}.npz" if is_sparse else f"{stem}.npy"
            (sparse.save_npz if is_sparse else np.save)(path, workload.data)
            arguments = [name if name == "cocluster" else "cluster", path]
        for option, value in options.items():
            if option in PER_ROW_OPTIONS:
                lines = value if value.ndim == 2 else np.column_stack([range(len(value)), value])
                np.savetxt(value := f"{stem}-{option}.csv", lines, "%d", ",")
            arguments += [FLAGS.get(option, f"--{option.replace('_', '-')}"), str(value)]
        command = [sys.executable, "-m", "eigencut", *arguments]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start


def time_in_subprocess(timeout, *arguments):
    """Run `time_fit` in a new process. The ARI is NaN if `timeout` expires."""
    try:
        return run_in_subprocess(time_fit, *arguments, timeout=timeout)
    except multiprocessing.TimeoutError:
        return timeout / 2, np.nan  # the timeout covers two runs


def compare_fits(names, all_interfaces, timeout):
    columns = ["Feature", "Rows", "Seconds", "ARI", "Fastest peer", "Seconds", "ARI", "Ratio"]
    print_header(columns + ["Estimator", "Command"] * all_interfaces)
    for name in names:
        for size in CASES[name][1]:
            seconds, ari = time_in_subprocess(None, name, size, "function")
            timings = {}
            for peer in reversed(CASES[name][3]):  # a peer far slower than the others times out
                peer_timeout = min([timeout, *(3 + 4 * value for value, _ in timings.values())])
                peer_name = peer.__name__.removeprefix("run_")
                timings[peer_name] = time_in_subprocess(peer_timeout, name, size, peer)
            fastest = min(timings, key=lambda peer: timings[peer][0])
            peer_seconds, peer_ari = timings[fastest]
            prefix = "over " * bool(np.isnan(peer_ari))
            cells = [name, f"{size:,}", f"{seconds:.3f}", f"{ari:.2f}", fastest]
            ratio = f"{prefix}{peer_seconds / seconds:.1f}x"
            cells += [f"{prefix}{peer_seconds:.3f}", f"{peer_ari:.2f}", ratio]
            for interface in ["estimator", "command"] * all_interfaces:
                if name == "photo" and interface == "estimator":
                    cells.append("")
                else:
                    cells.append(f"{time_in_subprocess(None, name, size, interface)[0]:.3f}")
            print_row(cells)


def compare_readers(directory):
    print_header(["Reader", "Rows", "Seconds", "Library call", "Ratio"])
    for row_count in (1000, 300_000):
        points = make_12d(row_count).data.astype(float).round(5)
        table = pd.DataFrame(points).add_prefix("x")
        graph = sparse.triu(make_network(row_count // 10, k=4).data).tocoo()
        edges, network = pd.DataFrame({"source": graph.row, "target": graph.col}), nx.Graph(graph)
        formats = {
            "t.csv": (partial(table.to_csv, index=False), pd.read_csv),
            "t.parquet": (table.to_parquet, pd.read_parquet),
            "t.jsonl": (
                partial(table.to_json, orient="records", lines=True),
                partial(pd.read_json, lines=True),
            ),
            "t.xlsx": (partial(table[: row_count // 20].to_excel, index=False), pd.read_excel),
            "t.npz": (partial(np.savez, X=points), lambda path: np.load(path)["X"]),
            "t.mat": (partial(scipy.io.savemat, mdict={"X": points}), scipy.io.loadmat),
            "edges.csv": (partial(edges.to_csv, index=False), peers.read_edges),
            "g.mtx": (
                partial(scipy.io.mmwrite, a=graph),
                lambda path: scipy.io.mmread(path).tocsr(),
            ),
            "g.graphml": (
                partial(nx.write_graphml, network.subgraph(range(row_count // 40))),
                nx.read_graphml,
            ),
        }
        for name, (write, read) in formats.items():
            write(path := directory / name)
            seconds, peer_seconds = (
                measure_best_time(partial(reader, path), time_budget=3)[0]
                for reader in (eigencut.read, read)
            )
            ratio = f"{seconds / peer_seconds:.1f}x"
            print_row([name, f"{row_count:,}", f"{seconds:.4f}", f"{peer_seconds:.4f}", ratio])


def time_results(directory):
    print_header(["Rows", "Fit", "predict", "save", "load", "plot", "report", *RESULT_OPERATIONS])
    for row_count in (1000, 1_000_000):
        points = make_2d(row_count).data
        seconds, result = measure_best_time(partial(eigencut.cluster, points, 6))
        operations = [
            partial(result.predict, points),
            partial(result.save, directory / "model"),
            partial(eigencut.load, directory / "model"),
            partial(result.plot, directory / "plot.png"),
            partial(result.report, directory / "report.html"),
            *(partial(run_uncached, result, operation) for operation in RESULT_OPERATIONS.values()),
        ]
        times = [seconds, *(measure_best_time(operation, 1)[0] for operation in operations)]
        print_row([f"{row_count:,}", *(f"{value:.3f}" for value in times)])


def run_uncached(result, operation):
    """Run `operation` on a copy of `result` with empty caches."""
    return operation(create_result(replace(get_fit(result))))


def time_growth():
    print_header(["Input", "Rows", "Seconds", "MB", "Ten times the rows: time", "memory"])
    inputs = {
        "moons": workloads.make_moons,
        "12 dimensions": make_12d,
        "mesh": workloads.make_mesh,
        "network": make_network,
    }
    for name, make_workload in inputs.items():
        for row_count in (10_000, 100_000):
            (seconds, peak), (large_seconds, large_peak) = (
                measure_cost(make_workload(size)) for size in (row_count, 10 * row_count)
            )
            ratios = f"{large_seconds / seconds:.1f}x", f"{large_peak / peak:.1f}x"
            print_row([name, f"{row_count:,}", f"{seconds:.3f}", f"{peak / 1e6:.0f}", *ratios])


def measure_cost(workload):
    """Return the fit time of `workload` in seconds, and its peak traced memory in bytes."""
    fit = partial(eigencut.cluster, workload.data, workload.n_clusters, **workload.options)
    seconds = measure_best_time(fit, time_budget=3)[0]
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def print_header(columns):
    print()
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", default=[""], help="also readers, results or growth")
    parser.add_argument("--doors", action="store_true")
    parser.add_argument("--timeout", type=float, default=60)
    args = parser.parse_args()
    if names := [name for name in CASES if any(word in name for word in args.words)]:
        compare_fits(names, args.doors, args.timeout)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, run_case in {
            "readers": compare_readers,
            "results": time_results,
            "growth": lambda _: time_growth(),
        }.items():
            if any(word in name for word in args.words):
                run_case(Path(temporary_directory))
