"""Arithmetic on many time intervals at once."""

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]


class Union:
    """The time that at least one of some intervals covers. They must be in order of their starts."""

    def __init__(self, starts: Times, ends: Times) -> None:
        reach = np.maximum.accumulate(ends)
        opens = np.ones(len(starts), dtype=bool)
        opens[1:] = starts[1:] > reach[:-1]
        self.starts = starts[opens]
        self.ends = reach[np.roll(opens, -1)]
        self._before = np.concatenate(([0], np.cumsum(self.ends - self.starts)))

    def within(self, starts: Times, ends: Times) -> Times:
        """The covered time inside each of these windows."""
        return self._until(ends) - self._until(starts)

    def _until(self, moments: Times) -> Times:
        if not len(self.starts):
            return np.zeros_like(moments)
        begun = np.searchsorted(self.starts, moments, side="right")
        still_to_run = np.where(begun > 0, np.maximum(self.ends[begun - 1] - moments, 0), 0)
        return np.asarray(self._before[begun] - still_to_run, dtype=np.int64)


def parents(lanes: Times, ends: Times) -> Times:
    """The position of the innermost interval of the same lane around each one, or -1.

    Intervals must be in order of lane, then start, then longest first. One that outlasts the interval in which it
    starts is not inside it.
    """
    found = np.arange(-1, len(ends) - 1)
    found[1:][lanes[1:] != lanes[:-1]] = -1
    open_ = np.flatnonzero((found[1:] >= 0) & (ends[:-1] < ends[1:])) + 1
    while len(open_):
        found[open_] = tried = found[found[open_]]
        open_ = open_[(tried >= 0) & (ends[tried] < ends[open_])]
    return found


def nearest(parent: Times, wanted: NDArray[np.bool_]) -> Times:
    """The position of the closest wanted one among each interval and its ancestors, or -1."""
    found = np.where(wanted, np.arange(len(parent)), parent)
    open_ = np.flatnonzero(found >= 0)
    while len(open_ := open_[~wanted[found[open_]]]):
        found[open_] = found[found[open_]]
        open_ = open_[found[open_] >= 0]
    return found
