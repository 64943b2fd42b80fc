"""Timing utilities that all benchmarks share."""

import multiprocessing
import time
import warnings


def measure_best_time(run, repeats=3, time_budget=10.0):
    """Return the minimum time of a warm-up call and `repeats` calls of `run`, and the last output.

    Stop once the calls have taken `time_budget` seconds, but not before the second call.
    """
    times = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while len(times) < 2 or (len(times) <= repeats and sum(times) < time_budget):
            start = time.perf_counter()
            output = run()
            times.append(time.perf_counter() - start)
    return min(times), output


def run_in_subprocess(function, *arguments, timeout=None):
    """Call `function` in a new process, so that it inherits imports, but no threads or data."""
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout)
