"""The figures that a serving estimate derives. The toy model's are worked out in the tests beside this."""

from functools import partial

import pytest

from core.serving.report import report
from tests.formulas.toy import MB, accelerator, exactly
from tests.formulas.toy_serving import constants, service

REQUEST = 4 * 69 * 12_800
"""1,100 tokens take 69 blocks in each layer."""
HELD = 75.2 * MB + 84 * MB
"""Weights, and the peak of a step."""


def estimate(part=None, given=None, engine=None, **settings):
    return report(service(part=part, **settings), given or {}, constants(**engine or {}))


def test_capacity():
    overhead = 2**20
    part = accelerator(capacity_bytes=2 * (HELD + overhead + 10.5 * REQUEST))
    result = estimate(part, engine={"runtime_gib": 1 / 1024}, memory_share=0.5, requests=40)
    figures = ("cache_budget_bytes", "fit_margin_bytes", "cache_tokens", "max_concurrency", "startup_log_concurrency")
    assert [result[name] for name in figures] == [10.5 * REQUEST, 9.5 * REQUEST, 724 * 16, 10, 10.5]
    assert (result["weights_bytes"], result["running_requests"]) == (75.2 * MB, 10)
    memory, (stage,) = result["memory"], result["memory"]["stages"]
    assert [memory[f"{name}_bytes"] for name in ("activation_peak", "overhead", "request")] == [
        84 * MB,
        overhead,
        REQUEST,
    ]
    sizes = [stage[f"{name}_bytes"] for name in ("weights", "activation_peak", "cache_budget")]
    assert sizes == [75.2 * MB, 84 * MB, 10.5 * REQUEST]
    assert [point["requests"] for point in result["load_curve"]] == [1, 2, 4, 8, 10]


def test_a_margin_under_a_fiftieth_of_the_device_is_called_close():
    for margin_mb, warnings in ((3, 1), (4, 0)):
        result = estimate(accelerator(capacity_bytes=HELD + REQUEST + margin_mb * MB), memory_share=1)
        assert sum("margin" in warning for warning in result["warnings"]) == warnings


def test_the_smallest_layout_is_the_first_to_hold_one_request():
    """Over two devices a request takes half the room, and this part has it for one and a half."""
    half = estimate(given={"tp": 2})
    held = half["weights_bytes"] + half["memory"]["activation_peak_bytes"]
    result = estimate(accelerator(capacity_bytes=held + 1.5 * REQUEST / 2), memory_share=1)
    assert (result["fits"], result["smallest_layout"]["devices"]) == (False, 2)


def test_a_model_that_does_not_fit_is_timed_as_if_it_did():
    result = estimate(accelerator(capacity_bytes=10**6), {"pp": 2}, requests=1000)
    assert (result["fits"], result["running_requests"]) == (False, 2 * 120)


def test_throughput_and_price_of_a_lone_request_on_two_devices():
    """Over free links a token takes 26 ms, so 100 and a step and a half of lag take 2.639 s, at 18 dollars an hour."""
    result = estimate(accelerator(usd_per_hour=9, links={"scale_up_bytes_per_s": 1e24}), {"tp": 2})
    dollars, near = 2.639 * 18 / 3600, partial(pytest.approx, rel=1e-3)
    assert (result["requests_per_second"], result["output_tokens_per_second"]) == near((1 / 2.639, 100 / 2.639))
    prices = result["usd_per_million_output_tokens"], result["usd_per_million_tokens"]
    assert prices == near((dollars / 100 * 1e6, dollars / 1100 * 1e6))
    roofline = result["roofline"]
    assert roofline["arithmetic_intensity"] == exactly(roofline["flops"] / roofline["moved_bytes"])


def test_a_deployment_totals_its_replicas():
    """One replica serves at most 120 requests at once, and is asked for nine tenths of that rate.

    Each takes 99 steps of 26 ms, and meanwhile 120 prompts add 2 ms of attention each.
    """
    found = estimate(accelerator(usd_per_hour=9), {"request_rate": 100, "tp": 1})["deployment"]
    figures = ("replicas", "usd_per_hour", "output_tokens_per_second", "max_requests_per_second")
    most = 3 * 0.9 * 120 / (99 * 0.026 + 120 * 0.002)
    assert [found[name] for name in figures] == pytest.approx([3, 27, 10_000, most], rel=0.02)
