"""How close serving estimates come to the published runs."""

from capplan.render import labels
from capplan.render.blocks import Bullets, Chart, Paragraph
from capplan.render.charts import accuracy as charts
from capplan.render.document import Block, Document, Section, SideBySide, Slot
from capplan.render.figures import Column, Table, columns
from capplan.serving import load_document, wording
from capplan.serving.accuracy import FIGURES, Prediction, Score, ServingValidation
from core import units

_CHARTED = {"cache_budget_bytes": "GiB", "tpot_seconds": "ms", "ttft_seconds": "ms"}
_MISSES_PER_FIGURE = 4
_CAPTION = (
    "Median error, with the 90th percentile in brackets. Held out, each model is predicted "
    "by a fit that never saw it. Memory follows vLLM 0.19; version 0.11 kept back about 3 GiB more. "
    "The times are of further runs, predicted as the KV cache page does, without knowing their engine."
)


def document(result: ServingValidation) -> Document:
    """A page fills the slot `sources` with links."""
    reasons = "; ".join(dict.fromkeys(run["reason"] for run in result["skipped"]))
    skipped = f"{len(result['skipped'])} published runs are not predicted: {reasons}."
    blocks: list[Block] = [
        *load_document.blocks(result["load"]),
        Section(
            "The cache, and one replica's means",
            [
                _scores(result["scores"]),
                Paragraph(_CAPTION, "quiet"),
                SideBySide([[_chart(figure, _of(figure, result))] for figure in _CHARTED]),
                _misses(result),
                Slot("sources", [Bullets("Sources", [*sources(result).values()])]),
            ],
        ),
        Section("What no serving run covers", [Bullets("", [*result["not_covered"], skipped])]),
    ]
    return Document("Accuracy against measured serving runs", blocks, result)


def sources(result: ServingValidation) -> dict[str, str]:
    """Where the worst misses were published, by the name of the source."""
    return {row["source"]: row["url"] for row in _worst(result)}


def _of(figure: str, result: ServingValidation) -> list[Prediction]:
    return [row for row in result["runs"] if row["figure"] == figure]


def _worst(result: ServingValidation) -> list[Prediction]:
    ranked = (sorted(_of(figure, result), key=lambda row: -abs(row["error"])) for figure in _CHARTED)
    return [row for rows in ranked for row in rows[:_MISSES_PER_FIGURE]]


def _scores(scores: list[Score]) -> Table:
    rows: dict[str, dict[str, object]] = {}
    for score in scores:
        row = rows.setdefault(score["figure"], {"figure": FIGURES[score["figure"]], "runs": score["runs"]})
        row[score["test"]] = f"{units.percent(score['median_error'])} ({units.percent(score['p90_error'])})"
    tests = sorted(dict.fromkeys(score["test"] for score in scores), key=lambda test: "not fitted" in test)
    shown = [
        Column("figure"),
        Column("runs", unit="number"),
        *(Column(test, _heading(test), blank=True) for test in tests),
    ]
    return Table("", shown, list(rows.values()))


def _heading(test: str) -> str:
    """A test may begin with an engine's name, whose spelling stays."""
    return test.capitalize() if test.islower() else test


def _chart(figure: str, rows: list[Prediction]) -> Chart:
    """An engine's release matters to its memory. Times come from too many releases to tell apart."""
    unit = _CHARTED[figure]
    engines = [row["engine"] if unit == "GiB" else row["engine"].split()[0] for row in rows]
    points = [
        (f"{row['run_id']}: {row['model']} on {row['hardware']}", engine, row["measured"], row["error"])
        for row, engine in zip(rows, engines, strict=True)
    ]
    return Chart(
        FIGURES[figure], lambda: charts.predicted_against_measured(points, unit, sorted(set(engines)), across=3)
    )


def _misses(result: ServingValidation) -> Table:
    rows = []
    for row in _worst(result):
        tp, pp, ep = (row["settings"].get(name, 1) for name in ("tp", "pp", "ep"))
        on = ", ".join(filter(None, (row["hardware"], wording.layout({"tp": tp, "pp": pp, "ep": ep}))))
        texts = {"figure": FIGURES[row["figure"]], "model": row["model"].rpartition("/")[2], "on": on}
        rows.append({**row, **texts, "unit": labels.term(row["figure"])[1]})
    figures = [Column("measured", unit="number"), Column("predicted", unit="number")]
    error = Column("error", unit="share", signed=True)
    return Table("Worst misses", [*columns("figure", "model", "on", "engine"), *figures, error, Column("source")], rows)
