"""Fit serving's constants of time to the published runs under load: python -m scripts.fit_load

Run it after `scripts.fit_serving`. A simulation is too slow to run inside a solver, so each round takes the slopes of
the log errors once, and solves on those. Every prediction that is written is simulated, whatever was left out.
"""

import argparse
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from itertools import repeat
from math import log
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from capplan.serving.load_runs import LoadCase, published
from core.errors import InputError
from core.reality.least_squares import Problem, Values, Vector, bounded, soft_absolute
from core.serving.constants import Constants, Engine
from ingest import seed_files, serving_seeds
from scripts.fit_serving import MEMORY, Table, unknown
from scripts.seed_table import write_table

NOISE = {
    "tpot_seconds": 0.1,
    "output_tokens_per_second": 0.15,
    "input_tokens_per_second_per_device": 0.15,
    "ttft_seconds": 0.2,
    "ttft_p50_seconds": 0.3,
    "ttft_p99_seconds": 0.4,
}
"""The log error beyond which a figure counts more and more as an outlier."""
GROUPS: dict[str, Callable[[LoadCase], str]] = {
    "source_left_out": lambda case: case.source,
    "accelerator_left_out": lambda case: case.hardware,
}
MOST_CLIENTS = 1024
"""Runs with more take too long to fit to. They are scored like the rest."""
_NUDGE = 0.2
"""Large, since a small change moves which requests share a step, and that swamps its slope."""
_REACH = 1.15
"""A round moves a constant no further than its slope holds. Longer moves overshoot, and the rounds never settle."""
_SLOPE_REQUESTS, _SLOPE_ROUNDS = 320, 2


class Linear(NamedTuple):
    """Near `values`, the log errors of the figures of `cases`, one for each entry, in units of their noise."""

    values: Values
    cases: list[LoadCase]
    errors: Vector
    slopes: Vector

    def solve(self, table: Table, kept: Sequence[bool] | None = None, reach: float | None = None) -> dict[str, float]:
        """With `reach`, no constant moves by more than that factor."""
        weights = np.array(kept or [True] * len(self.cases), dtype=float)

        def misses(values: Values) -> Vector:
            moves = [values[name] / value - 1 for name, value in self.values.items()]
            return np.column_stack([self.errors + self.slopes @ moves, weights])

        unknowns = {row["name"]: unknown(row) for row in table if row["name"] in self.values}
        if reach:
            for name, each in unknowns.items():
                low, high = self.values[name] / reach, self.values[name] * reach
                unknowns[name] = each._replace(low=max(each.low, low), high=min(each.high, high))
        problem = Problem(unknowns=unknowns, misses=misses, loss=bounded, prior_loss=soft_absolute, tolerance=1e-6)
        return problem.solve(self.values)


def constants(values: Values) -> Constants:
    start = serving_seeds.constants()
    return start._replace(engine=replace(start.engine, **values))


def ratios(case: LoadCase, values: Values, most_requests: int | None = None) -> dict[str, float]:
    """Measured over predicted. A run that is predicted not to fit has none."""
    try:
        predicted = case.replay.predict(constants(values), most_requests)
    except InputError:
        return {}
    return {figure: case.measured[figure] / value for figure, value in case.predicted(predicted).items()}


def _read_by(case: LoadCase, most_requests: int) -> set[str]:
    """The constants that the run depends on. The others have no slope."""
    start, read = serving_seeds.constants(), set[str]()

    class Watched:
        def __getattr__(self, name: str) -> object:
            read.add(name)
            return getattr(start.engine, name)

    case.replay.predict(start._replace(engine=cast(Engine, Watched())), most_requests)
    return read


def _slopes(case: LoadCase, values: Values) -> list[tuple[float, list[float]]]:
    """The error of each figure, and its slopes, which are taken on the first requests of a long run."""
    clients = case.replay.demand.arrivals.clients or 0
    if clients > MOST_CLIENTS or not (whole := ratios(case, values)):
        return []
    short = max(_SLOPE_REQUESTS, _SLOPE_ROUNDS * clients)
    here, read = ratios(case, values, short), _read_by(case, short)
    moved = [
        ratios(case, {**values, name: value * (1 - _NUDGE)}, short) if name in read else here
        for name, value in values.items()
    ]
    return [
        (-log(ratio) / NOISE[figure], [log(each[figure] / here[figure]) / _NUDGE / NOISE[figure] for each in moved])
        for figure, ratio in whole.items()
    ]


def linearised(cases: Sequence[LoadCase], values: Values, workers: Executor) -> Linear:
    found = zip(cases, workers.map(_slopes, cases, repeat(values)), strict=True)
    owners, errors, slopes = zip(*((case, *figure) for case, figures in found for figure in figures), strict=True)
    return Linear(values, list(owners), np.array(errors), np.array(slopes))


def held_out(cases: Sequence[LoadCase], linear: Linear, table: Table, fitted: Values, workers: Executor) -> Table:
    found = {"in_sample": list(workers.map(ratios, cases, repeat(fitted)))}
    for test, of in GROUPS.items():
        fits = {
            group: linear.solve(table, [of(case) != group for case in linear.cases]) for group in set(map(of, cases))
        }
        found[test] = list(workers.map(ratios, cases, (fits[of(case)] for case in cases)))
    return [
        _described(case, figure) | {test: f"{own[number][figure]:.4g}" for test, own in found.items()}
        for number, case in enumerate(cases)
        for figure in found["in_sample"][number]
    ]


def _described(case: LoadCase, figure: str) -> dict[str, str]:
    replay = case.replay
    return {
        "run_id": case.run_id,
        "source": case.source,
        "hardware": case.hardware,
        "model": replay.served.model.name.rpartition("/")[2],
        "wide": str(int(replay.wide)),
        "closed": str(int(not replay.demand.requests_per_s)),
        "figure": figure,
        "measured": f"{case.measured[figure]:.5g}",
    }


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--to", type=Path, default=seed_files.SEEDS, metavar="FOLDER", help="write the files here")
    parser.add_argument("--rounds", type=int, default=1, help="from the committed values; 3 suit a large change")
    parser.add_argument("--constants-only", action="store_true", help="leave the held-out errors as they are")
    arguments = parser.parse_args(words)
    arguments.to.mkdir(parents=True, exist_ok=True)
    table, cases = seed_files.read_table(serving_seeds.CONSTANTS_FILE), published()
    values = {row["name"]: float(row["value"]) for row in table if row["name"] not in MEMORY}
    with ProcessPoolExecutor() as workers:
        for _ in range(arguments.rounds):
            linear = linearised(cases, values, workers)
            values = {name: float(f"{value:.3g}") for name, value in linear.solve(table, reach=_REACH).items()}
            print(values, flush=True)
        rows = [row | {"value": f"{values[row['name']]:g}"} if row["name"] in values else row for row in table]
        write_table(arguments.to / serving_seeds.CONSTANTS_FILE, rows)
        if not arguments.constants_only:
            errors = held_out(cases, linear, table, values, workers)
            write_table(arguments.to / serving_seeds.LOAD_ERRORS_FILE, errors)


if __name__ == "__main__":
    main()
