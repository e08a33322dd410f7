"""How close simulations come to runs that were measured under load."""

from collections.abc import Sequence

from capplan.render import labels
from capplan.render.blocks import Bullets, Chart, Paragraph, Verdict
from capplan.render.charts import accuracy as charts
from capplan.render.document import Block, Document, Section, SideBySide
from capplan.render.figures import Column, Table, columns
from capplan.serving.load_accuracy import LOAD_FIGURES, PREDICTED, LoadAccuracy, LoadScore, LoadValidation, Miss
from core import units
from core.units import counted

_CHARTED = {"tpot_seconds": "ms", "ttft_seconds": "s"}
_HEADINGS = LOAD_FIGURES | {
    "output_tokens_per_second": "Output tokens/s",
    "input_tokens_per_second_per_device": "Prompt tokens/s",
    "ttft_seconds": "First token",
    "ttft_p50_seconds": "First token, median",
    "ttft_p99_seconds": "First token, p99",
}
_MISSES_PER_FIGURE = 3
_LEFT_OUT = (
    " Left out, a run is predicted by a fit that saw nothing of its source, or of its accelerator. The charts and the "
    "tables below are with the source left out."
)


def document(result: LoadValidation) -> Document:
    figures = ("ttft_seconds", "ttft_p99_seconds", "tpot_seconds", "output_tokens_per_second")
    rows = [{**run, "assumed": " ".join(run["assumed"])} for run in result["runs"]]
    predicted = Table("", [Column("run_id", "Run"), *columns(*figures), Column("assumed", detail=True)], rows)
    skipped = Bullets("Not predicted", [f"{run['run_id']}: {run['reason']}" for run in result["skipped"]], "warning")
    unscored = [Verdict(f"{counted(len(rows), 'run')} predicted. The table has no measurements to score.")]
    shown: list[Block] = [*(blocks(result) or unscored), skipped, Section("Predictions", [predicted])]
    return Document("Accuracy against measured serving runs", shown, result)


def blocks(accuracy: LoadAccuracy) -> list[Block]:
    scores, errors = accuracy["by_deployment"], accuracy["errors"]
    if not errors:
        return []
    caption = "Median error, with the 90th percentile in brackets." + _LEFT_OUT * (scores[0]["test"] != PREDICTED)
    sources = sorted({each["source"] for each in errors if each["figure"] in _CHARTED})
    drawn = [[_chart(figure, own, sources)] for figure in _CHARTED if (own := _of(figure, errors))]
    return [
        _verdict(accuracy),
        _by_deployment(scores),
        Paragraph(caption, "quiet"),
        *([SideBySide(drawn)] if drawn else []),
        Section("By source", [_by_source(accuracy["by_source"]), _misses(errors)]),
    ]


def _verdict(accuracy: LoadAccuracy) -> Verdict:
    errors, found = accuracy["errors"], []
    for figure in ("tpot_seconds", "output_tokens_per_second", "ttft_seconds"):
        if sizes := sorted(abs(each["error"]) for each in _of(figure, errors)):
            found.append(f"{units.percent(sizes[len(sizes) // 2])} in {LOAD_FIGURES[figure].lower()}")
    runs = counted(len({each["run_id"] for each in errors}), "run")
    unseen = ", each predicted without its source" * (accuracy["by_deployment"][0]["test"] != PREDICTED)
    return Verdict(f"Over {runs} under load{unseen}, the median error is {', '.join(found) or 'as below'}.")


def _of(figure: str, errors: Sequence[Miss]) -> list[Miss]:
    return [each for each in errors if each["figure"] == figure]


def _cell(score: LoadScore) -> str:
    return f"{units.percent(score['median_error'])} ({units.percent(score['p90_error'])})"


def _by_deployment(scores: Sequence[LoadScore]) -> Table:
    rows: dict[tuple[str, str], dict[str, object]] = {}
    for score in scores:
        named = {"deployment": score["group"].capitalize(), "figure": LOAD_FIGURES[score["figure"]]}
        rows.setdefault((score["group"], score["figure"]), {**named, "runs": score["runs"]})[score["test"]] = _cell(
            score
        )
    tests = [Column(test, test.capitalize()) for test in dict.fromkeys(score["test"] for score in scores)]
    return Table("", [*columns("deployment", "figure"), Column("runs", unit="number"), *tests], list(rows.values()))


def _by_source(scores: Sequence[LoadScore]) -> Table:
    rows: dict[str, dict[str, object]] = {}
    for score in scores:
        rows.setdefault(score["group"], {"source": score["group"]})[score["figure"]] = _cell(score)
    known = {score["figure"] for score in scores}
    shown = [Column(figure, heading, "text") for figure, heading in _HEADINGS.items() if figure in known]
    return Table("", [Column("source"), *shown], list(rows.values()))


def _chart(figure: str, errors: Sequence[Miss], sources: Sequence[str]) -> Chart:
    """Charts with the same `sources` give each the same colour."""
    points = [
        (f"{each['run_id']}: {each['model']} on {each['hardware']}", each["source"], each["measured"], each["error"])
        for each in errors
    ]
    return Chart(
        LOAD_FIGURES[figure], lambda: charts.predicted_against_measured(points, _CHARTED[figure], sources, across=2)
    )


def _misses(errors: Sequence[Miss]) -> Table:
    """By factor, so that a prediction of a tenth counts as much as one of ten times."""

    def factor(miss: Miss) -> float:
        return max(1 + miss["error"], 1 / (1 + miss["error"]))

    rows = [
        {
            **each,
            "figure": label,
            "predicted": each["measured"] * (1 + each["error"]),
            "unit": labels.term(figure)[1] if figure.endswith("_seconds") else "number",
        }
        for figure, label in LOAD_FIGURES.items()
        for each in sorted(_of(figure, errors), key=factor, reverse=True)[:_MISSES_PER_FIGURE]
    ]
    figures = [Column("measured", unit="number"), Column("predicted", unit="number")]
    named = [Column("figure"), Column("run_id", "Run"), *columns("model", "hardware")]
    return Table("Worst misses", [*named, *figures, Column("error", unit="share", signed=True)], rows)
