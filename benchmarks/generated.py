"""Score the default method on the random problems of problems.py, and its doubts about them.

Usage: python benchmarks/generated.py [--draws 30] [--seed 0]

An answer is right if its ARI is at least 0.9.
"""

import argparse
import warnings

import numpy as np
from problems import GENERATORS, make_repeated_measurements
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import eigencut


def solve_problems(generator, draw_count, seed):
    """Yield (count is open, answer is right, result) for each fit."""
    for draw in range(draw_count):
        data, truth = generator(np.random.default_rng([seed, draw]))
        options = {"affinity": "precomputed"} if sparse.issparse(data) else {}
        counts = [int(truth.max()) + 1] * bool(truth.any())
        counts += ["auto"] * (generator is not make_repeated_measurements)
        for count in counts:
            result = eigencut.cluster(data, count, **options)
            yield count == "auto", adjusted_rand_score(truth, result.labels) >= 0.9, result


def format_fraction(mask):
    return f"{mask.sum()} of {len(mask)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    outcomes = []
    for generator in GENERATORS:
        fits = solve_problems(generator, args.draws, args.seed)
        outcomes += (rows := [(*fit[:2], "Doubt" in repr(fit[2])) for fit in fits])
        is_open, is_right, _ = np.transpose(rows)
        cells = format_fraction(is_right[~is_open]), format_fraction(is_right[is_open])
        print(f"| {generator.__name__.removeprefix('make_')} |", " | ".join(cells), "|", flush=True)
    _, is_right, is_doubted = np.transpose(outcomes)
    print("Doubted:", format_fraction(is_doubted[~is_right]), "wrong answers,", end=" ")
    print(format_fraction(is_doubted[is_right]), "right ones")
