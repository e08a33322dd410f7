"""A trained router favours some experts. So a batch reads fewer of them than at random, and one rank is the busiest."""

from functools import cache
from math import exp, hypot, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

from core.ops.graph import Op, Work


@cache
def _lead(ranks: int) -> float:
    """The largest of so many normal draws lies this many standard deviations above their mean, by Blom's rule."""
    return NormalDist().inv_cdf((ranks - 3 / 8) / (ranks + 1 / 4))


class Routing(NamedTuple):
    """The experts' popularity follows a gamma law, whose variance is `skew` times its squared mean."""

    experts: int
    choices: int
    ranks: int
    skew: float
    most_imbalance: float
    """What a load balancer leaves of the busiest rank's surplus."""

    def busiest_share(self, tokens: int) -> float:
        """The busiest rank's rows over the mean: from the popularity of its experts, and from the luck of a batch."""
        lead = _lead(self.ranks)
        lasting = min(self.most_imbalance, lead * sqrt(self.skew * self.ranks / self.experts))
        return min(self.ranks, 1 + hypot(lasting, lead * sqrt(self.ranks / (tokens * self.choices))))

    def experts_read(self, tokens: int) -> float:
        """By the rank that reads the most.

        The first token passes an expert over with chance q, and each later one with q to the power of its popularity.
        """
        held, passed = self.experts / self.ranks, 1 - self.choices / self.experts
        if passed <= 0:
            return held
        expected = -log(passed) * (tokens - 1)
        unread = passed * ((1 + self.skew * expected) ** (-1 / self.skew) if self.skew else exp(-expected))
        most = held * (1 - unread) + _lead(self.ranks) * sqrt(held * unread * (1 - unread))
        return max(1.0, min(held, tokens * self.choices, most))

    def on_busiest(self, op: Op, work: Work, tokens: int) -> Work:
        """`work` of a routed operator, which is stated for the mean rank and for experts picked at random."""
        share = self.busiest_share(tokens)
        if work.kind != "matmul" or not op.weights or op.weights[0].role != "expert":
            return work._replace(flops=work.flops * share, moved_bytes=work.moved_bytes * share)
        matrices, (_, depth, columns) = op.weights[0], work.dims
        each_bytes = matrices.size_bytes * depth * columns / matrices.elements
        read, rows = self.experts_read(tokens), share * work.flops / (2 * depth * columns)
        return work._replace(
            flops=work.flops * share,
            groups=read,
            dims=(max(1, int(rows / read)), depth, columns),
            moved_bytes=(work.moved_bytes - work.groups * each_bytes) * share + read * each_bytes,
        )
