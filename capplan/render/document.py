"""A report, and the blocks that arrange it. Each form does its own escaping, rounding and layout."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from capplan.render.blocks import Bullets, Chart, Code, Paragraph, Verdict
from capplan.render.figures import Metrics, Row, Table


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]
    _: KW_ONLY
    detail: bool = False
    """A terminal prints it only when asked for everything."""
    if_empty: str = ""
    """What its tab says when it has nothing to show. Without this, there is no tab."""


@dataclass(frozen=True)
class Card:
    """A titled part that a page can fold away."""

    title: str
    blocks: Sequence["Block"]
    _: KW_ONLY
    note: str = ""
    priority: str = ""
    """high, medium or low."""
    open: bool = False
    detail: bool = False


@dataclass(frozen=True)
class Tabs:
    """Sections of which a page shows one at a time. `key` keeps the choice in its URL."""

    key: str
    sections: Sequence[Section]
    title: str = ""


@dataclass(frozen=True)
class SideBySide:
    parts: Sequence[Sequence["Block"]]
    widths: Sequence[int] = ()


@dataclass(frozen=True)
class Slot:
    """A place that a page may fill with something interactive. Everywhere else it is its blocks."""

    name: str
    blocks: Sequence["Block"] = ()


Leaf = Paragraph | Verdict | Bullets | Code | Metrics | Table | Chart
Block = Leaf | Section | Card | Tabs | SideBySide | Slot


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]
    data: Mapping[str, object]
    """The result that it tells of, which is its JSON form."""
    _: KW_ONLY
    subtitle: str = ""
    """What was asked."""
    rows: Sequence[Row] | None = None
    """Its CSV form. Without them, that is every figure of `data`."""

    def __post_init__(self) -> None:
        """A headline about a part of a model says so, whatever the analysis."""
        from core.spec.model import LANGUAGE_ONLY

        said, first = self.data.get("warnings"), next(iter(self.blocks), None)
        if isinstance(first, Verdict) and isinstance(said, list) and any(LANGUAGE_ONLY in str(line) for line in said):
            text = f"{first.text} That is for the language model alone: its other parts are left out."
            headline = Verdict(text, "warning" if first.tone == "good" else first.tone, first.lines)
            object.__setattr__(self, "blocks", [headline, *self.blocks[1:]])


def notes(lines: Sequence[str], title: str = "Notes") -> Section:
    return Section(title, [Bullets("", lines, "quiet")])
