"""The one fitter: robust least squares on a few bounded constants, each tied to a prior.

It minimises  sum(weight * loss(miss)) + sum(prior_loss(distance)),  where a miss is an error in units of its noise,
and a distance is how many widths a constant lies from its prior. Where the data cannot tell two constants apart, the
priors share the change between them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import exp, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Values = Mapping[str, float]


class Unknown(NamedTuple):
    """A constant to fit. The prior's width is a log ratio, or a difference if `linear`."""

    prior: float
    width: float
    low: float
    high: float
    linear: bool = False

    def distance(self, value: float) -> float:
        return (value - self.prior if self.linear else log(value / self.prior)) / self.width

    def at(self, distance: float) -> float:
        value = self.prior + distance * self.width if self.linear else self.prior * exp(distance * self.width)
        return min(max(value, self.low), self.high)


class Miss(NamedTuple):
    """One prediction's error, in units of the noise that is expected of it."""

    error: float
    weight: float = 1


def soft_absolute(errors: Vector) -> Vector:
    """The square near zero and linear beyond, so that one bad run does not carry the fit."""
    return np.sqrt(4 + 4 * errors**2) - 2


def cauchy(errors: Vector) -> Vector:
    """The square near zero and logarithmic beyond: an outlier pulls less the further out it lies."""
    return np.log1p(errors**2)


def bounded(errors: Vector) -> Vector:
    """Geman and McClure's: the square near zero and never above 2, so a far outlier does not pull at all."""
    return 2 * errors**2 / (2 + errors**2)


@dataclass(frozen=True, kw_only=True)
class Problem:
    unknowns: Mapping[str, Unknown]
    misses: Callable[[Values], Sequence[Miss] | Vector]
    """Always as many, and in the same order. An array has a row of (error, weight) for each."""
    loss: Callable[[Vector], Vector] = soft_absolute
    prior_loss: Callable[[Vector], Vector] = np.square
    """The square makes each prior Gaussian."""
    nudge: float = 1e-4
    """The step over which slopes are taken, in widths."""
    tolerance: float = 1e-3
    """The fit ends when a round lowers the cost by less than this share."""

    def cost(self, values: Values) -> float:
        return float(np.sum(self._residuals(self._point(values)) ** 2))

    def solve(self, start: Values | None = None) -> dict[str, float]:
        """The values at the minimum that lies downhill from `start`, or else from the priors."""
        from scipy.optimize import least_squares

        low = self._point({name: each.low for name, each in self.unknowns.items()})
        high = self._point({name: each.high for name, each in self.unknowns.items()})
        first = np.clip(self._point(start), low, high) if start else np.zeros(len(low))

        def slopes(point: Vector) -> Vector:
            here = self._residuals(point)
            nudges = np.diag(np.where(point + self.nudge > high, -self.nudge, self.nudge))
            return np.transpose([(self._residuals(point + nudge) - here) / nudge.sum() for nudge in nudges])

        # The default method only nears a bound, and stalls when it starts on one.
        found = least_squares(self._residuals, first, slopes, (low, high), method="dogbox", ftol=self.tolerance)
        return self._values(found.x)

    def _point(self, values: Values) -> Vector:
        return np.array([each.distance(values[name]) for name, each in self.unknowns.items()])

    def _values(self, point: Vector) -> dict[str, float]:
        return {name: each.at(float(at)) for (name, each), at in zip(self.unknowns.items(), point, strict=True)}

    def _residuals(self, point: Vector) -> Vector:
        """Their squares add up to the cost."""
        errors, weights = np.array(self.misses(self._values(point))).T
        losses = np.concatenate([weights * self.loss(errors), self.prior_loss(point)])
        residuals: Vector = np.copysign(np.sqrt(losses), np.concatenate([errors, point]))
        return residuals
