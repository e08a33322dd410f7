"""JSON objects with commas between them, rewritten as one a line. DuckDB reads those a fifth faster than an array."""

import re

import numpy as np
from numpy.typing import NDArray

_OPEN, _CLOSE, _COMMA, _NEW_LINE, _RETURN = b"{},\n\r"
_BACK = bytes.maketrans(b"\n\r", b",\n")
_UP_TO_PHASE = re.compile(rb'\n\s*\{\s*"ph": ?"')
_BLANK = b" " * 64
_MOST_BLANKED_BYTES = 3 * len(_BLANK)

Positions = NDArray[np.intp]


def to_lines(events: memoryview, unused_phases: str = "") -> bool:
    """In place, if the braces show where each event ends. Its own line ends become carriage returns.

    Braces inside strings nearly always come in pairs. Where they mislead, a line is not valid JSON.
    Most events whose `ph` is one of `unused_phases` become spaces.
    """
    text = np.frombuffer(events, np.uint8)
    marks = text >= _OPEN
    braces = np.flatnonzero(marks)
    found = text.take(braces)
    closes = found == _CLOSE
    depth = np.cumsum((found == _OPEN).view(np.int8) - closes.view(np.int8), dtype=np.int32)
    last_braces = np.flatnonzero(closes & (depth == 0))
    ends = braces.take(last_braces) + 1
    if not len(depth) or depth[-1] or depth.min() < 0 or (text.take(ends[:-1]) != _COMMA).any():
        return False
    shifts = np.equal(text, _NEW_LINE, out=marks).view(np.uint8)  # A fresh array would cost more than the work.
    shifts *= _RETURN - _NEW_LINE
    text += shifts
    text[ends[:-1]] = _NEW_LINE
    if unused_phases:
        flat = np.flatnonzero(np.diff(last_braces) == 2)
        _blank(events, ends.take(flat), ends.take(flat + 1), unused_phases)
    return True


def from_lines(lines: bytes) -> bytes:
    return lines.translate(_BACK)


def _blank(events: memoryview, starts: Positions, ends: Positions, phases: str) -> None:
    """Of these lines, each with the line end before it, the short ones that begin with one of the phases."""
    short = (ends - starts >= len(_BLANK)) & (ends - starts <= _MOST_BLANKED_BYTES)
    starts, ends = starts[short], ends[short]
    if not (len(starts) and (opening := _UP_TO_PHASE.match(events, starts[0], starts[0] + len(_BLANK) - 2))):
        return
    heads = _every_stretch(events, len(opening[0]) + 2)[starts]
    unused = np.logical_or.reduce([heads == opening[0] + f'{phase}"'.encode() for phase in phases])
    starts, ends = starts[unused], ends[unused]
    for offset in range(0, _MOST_BLANKED_BYTES, len(_BLANK)):
        _every_stretch(events, len(_BLANK))[np.minimum(starts + offset, ends - len(_BLANK))] = _BLANK


def _every_stretch(text: memoryview, size: int) -> NDArray[np.bytes_]:
    """A view whose item at each position is the `size` bytes that start there."""
    return np.ndarray(len(text) - size + 1, f"S{size}", text, strides=(1,))
