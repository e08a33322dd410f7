"""Predict a table of serving runs under load, and score the predictions where it has measurements."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict, final

from capplan.progress import Progress, quietly
from capplan.serving.load_runs import LoadCase, read_cases
from core.errors import InputError
from core.reality.spread import Spread, spread
from core.serving.results import Range
from core.serving.simulation.replay import LoadFigures
from ingest import serving_seeds

LOAD_FIGURES = {
    "tpot_seconds": "Time per output token",
    "output_tokens_per_second": "Output tokens per second",
    "input_tokens_per_second_per_device": "Prompt tokens per second",
    "ttft_seconds": "Time to first token",
    "ttft_p50_seconds": "Time to first token, median",
    "ttft_p99_seconds": "Time to first token, p99",
}
PREDICTED = "predicted"


class Miss(TypedDict):
    """Of one figure of one run. The error is predicted over measured, less one."""

    run_id: str
    source: str
    model: str
    hardware: str
    figure: str
    measured: float
    error: float


class LoadScore(Spread):
    figure: str
    group: str
    """A kind of deployment, or a source."""
    test: str


class LoadAccuracy(TypedDict):
    by_deployment: list[LoadScore]
    by_source: list[LoadScore]
    errors: list[Miss]
    """For the published runs, these and the sources' scores are with each run's source left out of the fit."""


class LoadPrediction(LoadFigures):
    run_id: str
    ranges: dict[str, Range]
    assumed: list[str]


@final
class LoadValidation(LoadAccuracy):
    runs: list[LoadPrediction]
    skipped: list[dict[str, str]]


class _Scored(NamedTuple):
    miss: Miss
    wide: bool
    errors: dict[str, float]
    """By test."""


def validate_load(name: str, content: bytes, progress: Progress = quietly) -> LoadValidation:
    cases, skipped = read_cases(name, content)
    runs, scored, evidence = list[LoadPrediction](), list[_Scored](), serving_seeds.evidence()
    for number, case in enumerate(cases):
        progress(number / len(cases))
        try:
            figures = case.replay.predict(serving_seeds.constants())
        except InputError as error:
            skipped.append({"run_id": case.run_id, "reason": str(error)})
            continue
        ranges = evidence.ranges(figures, wide=case.replay.wide)
        runs.append({"run_id": case.run_id, **figures, "ranges": ranges, "assumed": case.assumed})
        scored += _beside(case, figures)
    return {"runs": runs, "skipped": skipped, **_accuracy(scored, PREDICTED)}


def published_accuracy() -> LoadAccuracy:
    """As the fit recorded it, since simulating every run takes minutes."""
    scored = []
    for each in serving_seeds.load_errors():
        errors = {test.replace("_", " "): 1 / ratio - 1 for test, ratio in each.ratios.items()}
        run = each.run_id, each.source, each.model, each.hardware
        if each.scored:
            scored.append(_Scored(_miss(run, each.figure, each.measured, errors["source left out"]), each.wide, errors))
    return _accuracy(scored, "source left out")


def _beside(case: LoadCase, figures: LoadFigures) -> list[_Scored]:
    run = case.run_id, case.source, case.replay.served.model.name.rpartition("/")[2], case.hardware
    errors = {name: value / case.measured[name] - 1 for name, value in case.predicted(figures).items()}
    return [
        _Scored(_miss(run, name, case.measured[name], error), case.replay.wide, {PREDICTED: error})
        for name, error in errors.items()
    ]


def _miss(run: tuple[str, str, str, str], figure: str, measured: float, error: float) -> Miss:
    run_id, source, model, hardware = run
    return Miss(
        run_id=run_id, source=source, model=model, hardware=hardware, figure=figure, measured=measured, error=error
    )


def _accuracy(scored: Sequence[_Scored], main_test: str) -> LoadAccuracy:
    deployments: dict[tuple[str, str, str], list[float]] = {}
    sources: dict[tuple[str, str, str], list[float]] = {}
    for miss, wide, errors in sorted(
        scored, key=lambda each: (each.wide, list(LOAD_FIGURES).index(each.miss["figure"]))
    ):
        sources.setdefault((miss["figure"], miss["source"], main_test), []).append(miss["error"])
        for test, error in errors.items():
            deployments.setdefault((miss["figure"], "split or wide" if wide else "one pool", test), []).append(error)
    return {
        "by_deployment": _scores(deployments),
        "by_source": _scores(sources),
        "errors": [each.miss for each in scored],
    }


def _scores(errors: dict[tuple[str, str, str], list[float]]) -> list[LoadScore]:
    return [
        {"figure": figure, "group": group, "test": test, **found}
        for (figure, group, test), own in errors.items()
        if (found := spread(own))
    ]
