"""Time eigencut or SuperKMeans on embeddings in long-tailed topics, one topic per 250 rows.

Usage: python benchmarks/embeddings.py eigencut|superkmeans [--rows N ...] [--seed N]

SuperKMeans has wheels up to Python 3.13, so it needs an environment of its own.
"""

import argparse
import os
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import measure_best_time
from workloads import make_topic_vectors


def run_superkmeans(points, count):
    from superkmeans import SuperKMeans

    model = SuperKMeans(count, points.shape[1], hierarchical=count > 1000)
    return model.assign_training_points(points, model.train(points))


def run_eigencut(points, count):
    import eigencut

    return np.asarray(eigencut.cluster(points, count).labels)


def list_eigencut_runs(workload, directory):
    """Return a fit for each source of the rows, by name."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    np.save(directory / "rows.npy", workload.data)
    frame = pd.DataFrame(workload.data, copy=False).add_prefix("x")
    frame.to_parquet(directory / "rows.parquet", row_group_size=50_000)
    vectors = pa.FixedSizeListArray.from_arrays(workload.data.ravel(), workload.data.shape[1])
    pq.write_table(pa.table({"vector": vectors}), directory / "vectors.parquet", 50_000)
    os.sync()  # so that writing the files takes no time from the fits
    count, memmap = workload.n_clusters, np.load(directory / "rows.npy", mmap_mode="r")
    return {
        "count given": partial(run_eigencut, workload.data, count),
        "count open": partial(run_eigencut, workload.data, "auto"),
        "memmap": partial(run_eigencut, memmap, count),
        "Parquet": partial(run_eigencut, directory / "rows.parquet", count),
        "Parquet lists": partial(run_eigencut, directory / "vectors.parquet", count),
    }


def measure_peak_memory(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("method", choices=["eigencut", "superkmeans"])
    parser.add_argument("--rows", type=int, nargs="+", default=[10**5, 10**6])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for row_count in args.rows:
        workload = make_topic_vectors(row_count, seed=args.seed)
        with tempfile.TemporaryDirectory() as directory:
            runs = {"SuperKMeans": partial(run_superkmeans, workload.data, workload.n_clusters)}
            if args.method == "eigencut":
                runs = list_eigencut_runs(workload, Path(directory))
            for name, run in runs.items():
                seconds, labels = measure_best_time(run, time_budget=5)
                cells = [
                    f"{row_count:,}",
                    name,
                    f"{seconds:.2f}",
                    f"{workload.score_labels(labels):.3f}",
                ]
                if name in ("count given", "memmap"):
                    cells.append(f"{measure_peak_memory(run) / 1e9:.2f} GB")
                print("|", " | ".join(cells), "|", flush=True)
