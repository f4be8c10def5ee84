"""Interleaved timed runs of a few rows, for the benchmarks whose densities have no Stan program."""

from threadpoolctl import threadpool_limits

from compare.judge.efficiency import time_run, with_timings
from compare.judge.records import sampler_record
from compare.problem import Problem
from compare.results import Timing
from compare.rows.registry import find_row


def compare_rows(title: str, problem: Problem, samplers: list[str], seeds: int = 3) -> None:
    """Print medians over the seeds, and the first row's ESS per second over that of the best other."""
    timings: dict[str, list[Timing]] = {name: [] for name in samplers}
    with threadpool_limits(1):
        for seed in range(seeds):
            for name in samplers:
                timings[name].append(time_run(find_row(name).timed(problem, seed)))
    records = {name: with_timings(sampler_record(None), repeats) for name, repeats in timings.items()}
    speeds = [record.ess_per_second or 0.0 for record in records.values()]
    print(f"{title}: ratio {speeds[0] / max(speeds[1:]):.1f}")
    for (name, record), speed in zip(records.items(), speeds, strict=True):
        microseconds = 1e6 * (record.seconds_per_gradient or 0.0)
        print(f"  {name:22} ESS {record.ess or 0:6,.0f} {speed:10,.1f} ESS/s {microseconds:8.2f} us a call", flush=True)
