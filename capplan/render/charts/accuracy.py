"""Predictions against measurements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from capplan.render.charts import alt, pd
from capplan.render.charts.theme import INK, colours
from core.units import GIB

_UNITS = {"s": 1, "ms": 1e-3, "GiB": GIB}
_ROOM = {1: (460, 4), 2: (420, 3), 3: (340, 2)}


def predicted_against_measured(
    points: Sequence[tuple[str, str, float | None, float]], unit: str, sources: Iterable[str], across: int = 1
) -> alt.LayerChart:
    """Each point is a run's name, its source, its measurement in seconds or bytes, and the prediction's error.

    `across` is how many charts share the page's width.
    """
    height, legend_columns = _ROOM[across]
    table = pd.DataFrame(points, columns=["name", "source", "measured", "error"])
    table["measured"] /= _UNITS[unit]
    table["predicted"] = table.measured * (1 + table.error)
    both = [*table.measured, *table.predicted]
    span = [min(both) / 1.3, max(both) * 1.3]
    scale = alt.Scale(type="log", domain=span, nice=False)
    axis = alt.Axis(format=",~g", values=[step * 10.0**power for power in range(-3, 5) for step in (1, 3)])
    x = alt.X("measured:Q", title=f"Measured ({unit})", scale=scale, axis=axis)
    y = alt.Y("predicted:Q", title=f"Predicted ({unit})", scale=scale, axis=axis)
    tooltip = [
        alt.Tooltip("name:N", title="Run"),
        alt.Tooltip("source:N", title="Source"),
        alt.Tooltip("error:Q", title="Error", format="+.1%"),
    ]
    diagonal = alt.Chart(pd.DataFrame({"measured": span, "predicted": span})).mark_line(color=INK, strokeWidth=1)
    dots = (
        alt.Chart(table)
        .mark_circle(size=50, opacity=0.8)
        .encode(x, y, colours("source", sources, columns=legend_columns), tooltip=tooltip)
    )
    return alt.LayerChart(layer=[diagonal.encode(x, y), dots], height=height)
