from math import e, sqrt

import pytest

from core.reality.least_squares import Miss, Problem, Unknown, bounded, cauchy, soft_absolute


def square(errors):
    return errors**2


def mean_of(readings, unknown, loss=square, **options):
    def misses(values):
        return [Miss(values["x"] - reading, weight) for reading, weight in readings]

    return Problem(unknowns={"x": unknown}, misses=misses, loss=loss, tolerance=1e-12, **options)


def test_a_gaussian_prior_and_readings_meet_at_their_mean_weighted_by_precision():
    problem = mean_of([(4, 1), (7, 3)], Unknown(prior=1, width=0.5, low=0, high=10, linear=True))
    assert problem.solve()["x"] == pytest.approx((1 * 4 + 4 * 1 + 7 * 3) / (4 + 1 + 3))


def test_the_cost_adds_each_loss():
    logarithmic = Unknown(prior=2, width=0.5, low=1, high=10)
    readings = [(2 * e - 3, 5)]
    assert mean_of(readings, logarithmic, cauchy).cost({"x": 2 * e}) == pytest.approx(5 * 2.302585 + 2**2)
    soft = mean_of(readings, logarithmic, soft_absolute, prior_loss=soft_absolute)
    assert soft.cost({"x": 2 * e}) == pytest.approx(5 * 2 * (sqrt(10) - 1) + 2 * (sqrt(5) - 1))


@pytest.mark.parametrize(("loss", "pulled"), [(square, 200), (soft_absolute, 0.26), (cauchy, 0.0003), (bounded, 0)])
def test_an_outlier_pulls_less_under_a_robust_loss(loss, pulled):
    """Against four readings at 0 its pull is 1,000, 1, 1/1,000 or nothing."""
    vague = Unknown(prior=1, width=1e3, low=-1e4, high=1e4, linear=True)
    problem = mean_of([(0, 4), (1000, 1)], vague, loss, nudge=1e-9)
    assert problem.solve()["x"] == pytest.approx(pulled, rel=0.2, abs=1e-6)


def test_a_constant_stops_at_a_bound_and_can_leave_one():
    at_its_highest = Unknown(prior=1, width=100, low=0.1, high=1)
    assert mean_of([(5, 1)], at_its_highest).solve() == {"x": 1}
    assert mean_of([(0.5, 1)], at_its_highest).solve()["x"] == pytest.approx(0.5, rel=1e-3)
    assert mean_of([(-1, 1)], at_its_highest).solve()["x"] == pytest.approx(0.1)
