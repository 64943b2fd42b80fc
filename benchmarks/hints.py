"""Score fits with known classes, pairs and answers to `ask`, and the cut of equal parts.

Usage: python benchmarks/hints.py DIRECTORY

DIRECTORY has the suites `vectors` and `graphs`, as for quality.py. METIS needs pymetis.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import peers
import workloads
from quality import count_classes, read_suite
from sklearn.metrics import adjusted_rand_score

import eigencut

KNOWN_COUNTS, QUERY_COUNT = (1, 3, 5), 3  # rows per class
PAIR_COUNTS, PART_COUNTS = (100, 1000), (2, 8, 64)
MESH_SIZE = 50_000


def reveal_classes(truth, rows):
    """Return `truth` at `rows`, and -1 elsewhere."""
    return np.where(np.isin(np.arange(len(truth)), rows), truth, -1)


def score_hints(fit, truth, rng):
    """Yield the name and the score of each kind of hint."""
    k, is_labeled = count_classes(truth), truth >= 0
    labeled_rows, free = np.flatnonzero(is_labeled), fit(k)

    def compute_accuracy(labels):
        return np.mean((labels == truth)[is_labeled])

    def score_known(rows):
        return compute_accuracy(fit(k, known=reveal_classes(truth, rows)).labels)

    members = [rng.permutation(np.flatnonzero(truth == c)) for c in np.unique(truth[is_labeled])]
    for count in KNOWN_COUNTS:
        rows = np.concatenate([indices[:count] for indices in members])
        yield f"{count} known per class: accuracy", score_known(rows)
        if isinstance(points := fit.args[0], np.ndarray):
            labels = peers.run_label_spreading(points, k, {"known": reveal_classes(truth, rows)})
            yield f"{count} known per class, label spreading: accuracy", compute_accuracy(labels)
    yield "Rows from ask: accuracy", score_known(free.ask(QUERY_COUNT * k))
    yield "Random rows: accuracy", score_known(rng.permutation(labeled_rows)[: QUERY_COUNT * k])
    yield "No pairs: ARI", adjusted_rand_score(truth[is_labeled], free.labels[is_labeled])
    for count in PAIR_COUNTS:
        pairs = rng.choice(labeled_rows, (count, 2))
        is_same = np.equal(*truth[pairs.T])
        labels = fit(k, must_link=pairs[is_same], cannot_link=pairs[~is_same]).labels
        yield f"{count} pairs: ARI", adjusted_rand_score(truth[is_labeled], labels[is_labeled])


def compare_cuts():
    for k in PART_COUNTS:
        mesh = workloads.make_triangulation(MESH_SIZE, k)
        sources, targets = mesh.data.nonzero()
        for name, labels in {
            "eigencut": eigencut.cluster(mesh.data, k, **mesh.options).labels,
            "METIS": np.asarray(peers.run_metis(mesh.data, k, mesh.options)),
        }.items():
            print(f"| {k} parts | {name} | {(labels[sources] != labels[targets]).sum() // 2:,} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    warnings.simplefilter("ignore")
    for suite in ("vectors", "graphs"):
        scores, rng = defaultdict(list), np.random.default_rng(0)
        for fit, truths in read_suite(directory, suite):
            for name, score in score_hints(fit, truths[0].astype(int), rng):
                scores[name].append(score)
        for name, values in scores.items():
            print(f"| {len(values)} {suite} | {name} | {np.mean(values):.3f} |", flush=True)
    compare_cuts()
