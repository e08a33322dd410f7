"""What a calibration's own benchmarks say of the same deployment under the same load."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from core.serving.results import Range
from core.training.confidence import STEP_NOISE

_NO_EFFECT = ("max_ttft_ms", "max_tpot_ms", "percentile", "usd_per_hour", "seed")


def job_key(given: Mapping[str, Any]) -> str:
    """Of a simulation's `input`."""
    settings = sorted(
        (name, value) for name, value in ({"engine": "vllm"} | given["settings"]).items() if name not in _NO_EFFECT
    )
    described = given["model"], given["hardware"]["id"], settings, given["trace"]
    return blake2b(ascii(described).encode(), digest_size=8).hexdigest()


def token_time_range(given: Mapping[str, Any], predicted_seconds: float) -> Range | None:
    """From the prediction to what was measured, and the noise of a step beyond. None for an unmeasured job."""
    rows = (given["calibration"] or {}).get("measurements", ())
    key = job_key(given) if rows else None
    if not (measured := [row["measured_seconds"] for row in rows if row.get("job_key") == key]):
        return None
    ends = predicted_seconds, *measured
    return Range(low=min(ends) / (1 + STEP_NOISE), high=max(ends) * (1 + STEP_NOISE))
