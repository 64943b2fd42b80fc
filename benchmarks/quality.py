"""Score the default method on labeled data, complete and with each mechanism ablated.

Usage: python benchmarks/quality.py DIRECTORY [SUITE ...] [--ablate [WORD ...]] [--seeds 3]

DIRECTORY has a subdirectory for any of these suites. The label -1 marks noise and is not scored.

points, vectors, embeddings   NAME.npz with the array X and one or more labelings y, y1, ...
tables                        NAME.csv.gz with a column `label`
graphs                        NAME.npz, a SciPy sparse matrix, beside NAME.labels.npy
text                          NAME.jsonl.gz with the fields `text` and `label`
images                        NAME.jpg beside NAME.npz, whose array y labels the pixels
"""

import argparse
import warnings
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from problems import EXTREME_GENERATORS, GENERATORS
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import eigencut
from eigencut.config.tuning import TUNING

MAX_ROWS = {"points": 10_000, "vectors": 20_000}
POINTS, NETWORKS = ("generated", "points"), ("generated", "graphs")
EXTREMES = ("extreme",)
VECTORS = "generated", "tables", "vectors"
# name: (the suites that it can affect, overrides of `Tuning` fields or of names in `eigencut`)
ABLATIONS = {
    "Density weighting": (POINTS, {"density_exponent": 0}),
    "Less weight on non-mutual edges": ((*POINTS, "vectors"), {"non_mutual_edge_weight": 1.0}),
    "Extended neighbours": (VECTORS, {"extended_neighbor_weight": 1e-9}),
    "More neighbours on curves": (EXTREMES, {"curve_neighbor_factor": 0}),
    "Bandwidths stop at a gap": (POINTS, {"distance_gap_ratio": np.inf}),
    "Weak edges across gaps between microclusters": (EXTREMES, {"gap_decay": 0}),
    "Geometry from path lengths": (VECTORS, {"elongation_range": (1e8, 1e9)}),
    "Bottlenecks": (POINTS, {"bottleneck_margin": (1e9, 1e9)}),
    "Near-ties among bottlenecks": (EXTREMES, {"max_threshold_shift": (0, 0)}),
    "Sparse tails are no clusters": (
        EXTREMES,
        {"partition.auto.groups.Groups._find_tail_noise": lambda _, sizes: sizes < 0},
    ),
    "Density dips in one column": (EXTREMES, {"partition.auto.bottlenecks.MIN_DIP_TEST_SIZE": 1e9}),
    "Stable communities": (EXTREMES, {"stability_threshold": np.inf}),
    "Eigenvector evidence for the count": (POINTS, {"count_threshold": np.inf}),
    "Likelihood in that evidence": (POINTS, {"likelihood_weight": 0}),
    "Dendrogram instead of k-means": (POINTS, {"dendrogram_margin": np.inf}),
    "Centroids of tight groups": (EXTREMES, {"partition.auto.strategies.MIN_TIGHT_GROUPS": 1e9}),
    "Vote at the boundary": (EXTREMES, {"partition.auto.strategies.MAX_VOTERS": 0}),
    "Test for one cluster": (VECTORS, {"structure_threshold": -1e9}),
    "Multiscale graphs and consensus": (VECTORS, {"multiscale_neighbor_count": 0}),
    "Reproducibility and silhouette": (
        VECTORS,
        {"reproducibility_weight": 0, "silhouette_weight": 0},
    ),
    "Discriminant analysis": (VECTORS, {"partition.auto.ensemble.LDA_ITERATIONS": 0}),
    "Exclusion of small groups": (POINTS, {"min_cluster_fraction": 0, "min_cluster_size": 0}),
    "Continuous columns first": (
        ("generated", "tables"),
        {"inputs.tables.subspace.MIN_MINORITY_FRACTION": 2},
    ),
    "Degree regularization": (NETWORKS, {"degree_regularization": 1e-3}),
    "Random-walk smoothing": (
        NETWORKS,
        {"partition.auto.ensemble.smooth_labels": lambda _, labels: labels},
    ),
}


def read_arrays(path):
    with np.load(path) as arrays:
        truths = [arrays[name] for name in sorted(arrays) if name[0] == "y"]
        return partial(eigencut.cluster, arrays["X"].astype(float)), truths


def read_table(path):
    table = pd.read_csv(path)
    return partial(eigencut.cluster, table.drop(columns="label")), [table["label"].factorize()[0]]


def read_graph(path):
    fit = partial(eigencut.cluster, sparse.load_npz(path), affinity="precomputed")
    return fit, [np.load(path.with_suffix(".labels.npy"))]


def read_texts(path):
    rows = pd.read_json(path, lines=True, dtype=False)
    return partial(eigencut.cluster, rows["text"].tolist()), [rows["label"].factorize()[0]]


def read_image(path):
    with np.load(path.with_suffix(".npz")) as arrays:
        return partial(eigencut.segment, path), [arrays["y"].ravel()]


SUITES = {
    "points": ("*.npz", read_arrays),
    "tables": ("*.csv.gz", read_table),
    "vectors": ("*.npz", read_arrays),
    "embeddings": ("*.npz", read_arrays),
    "graphs": ("*.npz", read_graph),
    "text": ("*.jsonl.gz", read_texts),
    "images": ("*.jpg", read_image),
}


def read_suite(directory, name):
    """Return (fit function, true labelings) for each dataset of the suite `name`."""
    pattern, read = SUITES[name]
    datasets = map(read, sorted((directory / name).glob(pattern)))
    return [
        (fit, truths) for fit, truths in datasets if len(truths[0]) <= MAX_ROWS.get(name, np.inf)
    ]


def count_classes(labels):
    return len(np.unique(labels[labels >= 0]))


def compute_agreement(truth, labels):
    return (adjusted_rand_score(truth, labels) + adjusted_mutual_info_score(truth, labels)) / 2


def score_fit(fit, truths, auto, seed):
    """Return (best mean of ARI and AMI, count is correct, two error counts, summary has doubt)."""
    k = count_classes(truths[0])
    result = fit("auto" if auto else k, random_state=seed)
    scored = [(truth, truth >= 0) for truth in truths if auto or count_classes(truth) == k]
    agreements = [
        compute_agreement(truth[is_labeled], result.labels.ravel()[is_labeled])
        for truth, is_labeled in scored
    ]
    truth, is_labeled = scored[np.argmax(agreements)]
    is_count_correct = result.n_clusters in map(count_classes, truths)
    return (
        max(agreements),
        is_count_correct,
        *count_low_confidence_errors(truth[is_labeled], result, is_labeled),
        "Doubt" in repr(result),
    )


def count_low_confidence_errors(truth, result, is_labeled):
    """Count rows outside their cluster's majority class: in the least confident 10%, and in all."""
    labels = result.labels.ravel()[is_labeled]
    table = sparse.coo_array((np.ones(len(truth)), (labels, truth))).toarray()
    is_error = (truth != table.argmax(axis=1)[labels])[np.argsort(result.confidence[is_labeled])]
    return is_error[: len(is_error) // 10].sum(), is_error.sum()


def score_suites(suites, names):
    """Return each suite's mean score with the count given and open."""
    scores = {}
    for name in names:
        fits = [
            (truths, k, fit("auto"), fit(k))
            for fit, truths in suites[name]
            for k in [count_classes(truths[0])]
        ]
        scores[name] = np.mean(
            [
                [
                    score_labels(given.labels, [y for y in truths if count_classes(y) == k]),
                    score_labels(estimated.labels, truths),
                ]
                for truths, k, estimated, given in fits
            ],
            axis=0,
        )
    return scores


def score_labels(labels, truths):
    return max(compute_agreement(y[y >= 0], labels.ravel()[y >= 0]) for y in truths)


def draw_suite(generators, draw_count):
    """Return generated problems in the form of `read_suite`."""
    suite = []
    for generator, draw in product(generators, range(draw_count)):
        data, truth = generator(np.random.default_rng([0, draw]))
        options = {"affinity": "precomputed"} if sparse.issparse(data) else {}
        suite.append((partial(eigencut.cluster, data, **options), [truth]))
    return suite


def print_ablations(directory, words):
    """Print the change in each score without each mechanism whose name has one of `words`."""
    suites = {
        name: read_suite(directory, name) for name in ("points", "tables", "vectors", "graphs")
    }
    suites["generated"] = draw_suite(GENERATORS, 8)
    suites["extreme"] = draw_suite(EXTREME_GENERATORS, 3)
    baseline = {}
    for mechanism, (names, overrides) in ABLATIONS.items():
        if words and not any(word in mechanism for word in words):
            continue
        baseline |= score_suites(suites, set(names) - baseline.keys())
        with ExitStack() as stack:
            for key, value in overrides.items():
                is_field = key in vars(TUNING)
                stack.enter_context(
                    patch.dict(vars(TUNING), {key: value})
                    if is_field
                    else patch(f"eigencut.{key}", value)
                )
            changes = {
                name: scores - baseline[name]
                for name, scores in score_suites(suites, names).items()
            }
        cells = (
            "{:+.3f} / {:+.3f}".format(*changes[name]) if name in changes else "" for name in suites
        )
        print(f"| {mechanism} |", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--ablate", nargs="*", metavar="WORD", help="of the mechanisms' names")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.ablate is not None:
        print_ablations(args.directory, args.ablate)
        return
    names = args.suites or SUITES
    if unknown := set(names) - SUITES.keys():
        parser.error(f"unknown suite {unknown.pop()}")
    suites = {name: suite for name in names if (suite := read_suite(args.directory, name))}
    if not suites:
        parser.error(f"{args.directory} has no datasets for {', '.join(names)}")

    seeds = range(args.seeds)

    def score_suite(suite, auto=False):
        return np.array([score_fit(*case, auto, seed) for case in suite for seed in seeds])

    for name, suite in suites.items():
        fixed_scores, auto_scores = score_suite(suite), score_suite(suite, auto=True)
        auto_means, all_scores = auto_scores.mean(axis=0), np.vstack([fixed_scores, auto_scores])
        poor_doubts = all_scores[all_scores[:, 0] < 0.5, -1]
        good_doubts = all_scores[all_scores[:, 0] > 0.9, -1]
        with_errors = fixed_scores[fixed_scores[:, 3] > 0]
        print(
            f"{name}: {fixed_scores[:, 0].mean():.3f}; auto {auto_means[0]:.3f}, "
            f"right count {auto_means[1]:.0%}; "
            "errors in the least confident tenth "
            f"{(with_errors[:, 2] / with_errors[:, 3]).mean():.0%}; "
            f"doubted {poor_doubts.sum():.0f} of {len(poor_doubts)} under 0.5, "
            f"{good_doubts.sum():.0f} of {len(good_doubts)} over 0.9"
        )


if __name__ == "__main__":
    main()
