"""Time the default method on the headline workloads, against the fastest peer for each.

Usage: python benchmarks/headline.py [WORKLOAD ...] [--seed N] [--vectors DIRECTORY]

DIRECTORY contains pendigits.npz and mnist.npz, each with the arrays X and y. docs/benchmarks.md
lists the peers to install. The last column is the speedup over a single thread.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import peers
import workloads
from timing import measure_best_time, run_in_subprocess

import eigencut

WORKLOADS = {
    "moons_1k": (partial(workloads.make_moons, 1000), peers.run_scikit_learn),
    "moons_100k": (partial(workloads.make_moons, 100_000), peers.run_scikit_learn),
    "moons_1m": (partial(workloads.make_moons, 1_000_000), peers.run_scikit_learn),
    "lattice_100k": (partial(workloads.make_lattice, 100_000), peers.run_scikit_learn),
    "blobs_10k": (partial(workloads.make_blobs, 10_000), peers.run_faiss_lanczos),
    "blobs_100k": (partial(workloads.make_blobs, 100_000), peers.run_faiss_lanczos),
    "network_200k": (partial(workloads.make_network, 200_000), peers.run_scikit_network),
    "topics_100k": (partial(workloads.make_topic_vectors, 100_000), peers.run_faiss_kmeans),
    "topics_100k_open": (
        partial(workloads.with_auto_count, workloads.make_topic_vectors, 100_000),
        peers.run_evoc,
    ),
    "network_300k_open": (
        partial(workloads.with_auto_count, workloads.make_many_communities, 300_000),
        peers.run_networkit,
    ),
}


def run_eigencut(data, k, options):
    return eigencut.cluster(data, **{"n_clusters": k} | options).labels


def measure_method(workload, method):
    run = partial(method, workload.data, workload.n_clusters, workload.options)
    seconds, labels = measure_best_time(run, repeats=5)
    return seconds, workload.score_labels(labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--vectors", type=Path)
    args = parser.parse_args()
    for name in ("pendigits", "mnist") if args.vectors else ():
        path = args.vectors / f"{name}.npz"
        WORKLOADS[name] = (
            lambda seed, path=path: workloads.load_workload(path),
            peers.run_faiss_lanczos,
        )
    for name in args.workloads or WORKLOADS:
        make_workload, peer = WORKLOADS[name]
        workload = make_workload(seed=args.seed)
        seconds, ari = run_in_subprocess(measure_method, workload, run_eigencut)
        serial = replace(workload, options=workload.options | {"n_jobs": 1})
        serial_seconds = run_in_subprocess(measure_method, serial, run_eigencut)[0]
        peer_seconds, peer_ari = run_in_subprocess(measure_method, workload, peer)
        print(
            f"| {name} | {seconds:.3f} | {ari:.3f} | {peer.__name__.removeprefix('run_')} "
            f"| {peer_seconds:.3f} | {peer_ari:.3f} | {peer_seconds / seconds:.1f}x "
            f"| {serial_seconds / seconds:.1f}x |",
            flush=True,
        )
