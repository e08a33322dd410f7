"""Serving's fitted constants, the published runs behind them, and the errors of the fit on runs it did not see."""

from functools import cache
from statistics import median, quantiles
from typing import Any, NamedTuple

from core.serving.constants import Constants, Engine
from core.serving.evidence import Evidence
from core.spec.serving import SERVING_SETTINGS
from core.timing.efficiency import Efficiency
from ingest import seed_files
from ingest.link_seeds import GENERAL, link_curves

CONSTANTS_FILE = "serving_constants.csv"
HELD_OUT_FILE = "serving_held_out.csv"
LOAD_ERRORS_FILE = "serving_load_errors.csv"
LOAD_TESTS = ("in_sample", "source_left_out", "accelerator_left_out")
_FEWEST_RUNS, _WORST_MEDIAN = 10, 0.3
"""An accelerator counts as validated with so many timed runs, whose median error is no worse when it is left out."""
_COLUMNS = {
    "weights_gib": ("weights_bytes", 2**30),
    "activation_peak_gib": ("activation_peak_bytes", 2**30),
    "cache_budget_gib": ("cache_budget_bytes", 2**30),
    "cache_tokens": ("cache_tokens", 1),
    "startup_log_concurrency": ("startup_log_concurrency", 1),
    "ttft_ms": ("ttft_seconds", 1e-3),
    "tpot_ms": ("tpot_seconds", 1e-3),
}


class Run(NamedTuple):
    run_id: str
    source: str
    engine: str
    model: str
    """A built-in model with the dimensions of the one that was measured."""
    hardware: str
    settings: dict[str, Any]
    measured: dict[str, float]
    """Under the names that a result has, in base units."""
    left_out: str
    """Why the run cannot be predicted, if it cannot."""
    url: str


def runs() -> list[Run]:
    return [
        Run(
            run_id=row["run_id"],
            source=row["source"],
            engine=row["engine"],
            model=row["model"],
            hardware=row["hardware"],
            settings={name: each.kind(row[name]) for name, each in SERVING_SETTINGS.items() if row.get(name)},
            measured={name: float(row[column]) * unit for column, (name, unit) in _COLUMNS.items() if row[column]},
            left_out=row["left_out"],
            url=row["url"],
        )
        for row in seed_files.read_table("serving_runs.csv")
    ]


@cache
def constants() -> Constants:
    engine = Engine(**{row["name"]: float(row["value"]) for row in seed_files.read_table(CONSTANTS_FILE)})
    trained = seed_files.efficiency()
    return Constants(served(trained), engine, link_curves(GENERAL).scale_up_reference / trained.scale_up_share)


def served(efficiency: Efficiency) -> Efficiency:
    """Engines run the very kernels that were timed, so of training's factors only a calibration's change is kept."""
    builtin = vars(seed_files.efficiency())
    factors = [name for name in builtin if name.endswith("_factor")]
    return efficiency.with_values({name: getattr(efficiency, name) / builtin[name] for name in factors})


@cache
def held_out() -> dict[tuple[str, str], dict[str, float]]:
    """By (what was left out of the fit, figure): each run's measured value over its predicted one."""
    ratios: dict[tuple[str, str], dict[str, float]] = {}
    for row in seed_files.read_table(HELD_OUT_FILE):
        ratios.setdefault((row["held_out"], row["figure"]), {})[row["run_id"]] = float(row["measured_over_predicted"])
    return ratios


class LoadError(NamedTuple):
    """One measured figure of a published run under load, and its ratio to each prediction of it."""

    run_id: str
    source: str
    hardware: str
    model: str
    wide: bool
    closed: bool
    """The run had clients or a burst, so its throughput was not simply the rate that was sent."""
    figure: str
    measured: float
    ratios: dict[str, float]
    """By what the fit left out, as in `LOAD_TESTS`."""

    @property
    def scored(self) -> bool:
        """A rate that was sent is no throughput."""
        return self.closed or self.figure != "output_tokens_per_second"


@cache
def load_errors() -> list[LoadError]:
    return [
        LoadError(
            run_id=row["run_id"],
            source=row["source"],
            hardware=row["hardware"],
            model=row["model"],
            wide=row["wide"] == "1",
            closed=row["closed"] == "1",
            figure=row["figure"],
            measured=float(row["measured"]),
            ratios={test: float(row[test]) for test in LOAD_TESTS},
        )
        for row in seed_files.read_table(LOAD_ERRORS_FILE)
    ]


@cache
def evidence() -> Evidence:
    """The factors on a prediction between which 80% of measurements fell, with their source left out of the fit."""
    ratios: dict[tuple[str, bool], list[float]] = {}
    for each in load_errors():
        if each.scored:
            ratios.setdefault((each.figure, each.wide), []).append(each.ratios["source_left_out"])
    errors: dict[str, list[float]] = {}
    for each in (each for each in load_errors() if each.figure == "tpot_seconds"):
        errors.setdefault(each.hardware, []).append(abs(1 / each.ratios["accelerator_left_out"] - 1))
    deciles = {key: quantiles(own, n=10) for key, own in ratios.items()}
    return Evidence(
        factors={key: (min(1.0, own[0]), max(1.0, own[-1])) for key, own in deciles.items()},
        timed_parts=frozenset(
            part for part, own in errors.items() if len(own) >= _FEWEST_RUNS and median(own) <= _WORST_MEDIAN
        ),
    )
