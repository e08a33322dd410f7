"""What a person reads in place of a key: each figure's label and unit, and each setting's label.

A key's last word gives its unit, and its other words give its label: `peak_reserved_bytes` is "Peak reserved", in
bytes. The glossary holds the keys for which that rule would read badly, and what needs explaining.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from core.units import Unit


class Term(NamedTuple):
    label: str
    unit: Unit | None = None
    """None takes the unit from the key."""
    meaning: str = ""


GLOSSARY = {
    # A training step
    "needed_bytes": Term("Memory needed", meaning="On the fullest device, with the runtime's own"),
    "fit_margin_bytes": Term("Spare memory"),
    "fit_chance": Term("Chance that it fits", "share"),
    "optimizer_bytes": Term("Optimizer state"),
    "step_time_seconds": Term("Step time", meaning="One optimizer step"),
    "tokens_per_second": Term("Tokens per second", "number", "All devices together"),
    "mfu": Term("MFU", "share", "The model's FLOPs over the dense peak; recomputation is not counted"),
    "predicted_mfu": Term("Predicted MFU", "share"),
    "hfu": Term("HFU", "share"),
    "num_params": Term("Parameter count", "count"),
    "hardware": Term("Accelerator"),
    "hardware_name": Term("Accelerator's name"),
    "dp": Term("Data (DP)", "id"),
    "micro_batches_in_flight": Term("Micro-batches held", "number"),
    "micro_batch_seconds": Term("Time per micro-batch"),
    "arithmetic_intensity": Term("FLOP/byte", "number"),
    "bound_seconds": Term("At the roofline"),
    "flops": Term("Work", "flops"),
    "config": Term("Setting"),
    "part": Term("Component"),
    # Money and whole runs
    "usd": Term("Cost", "usd"),
    "kwh": Term("Energy", "kwh"),
    "usd_per_step": Term("Cost of a step"),
    "usd_per_hour": Term("Cost of an hour"),
    "usd_per_million_tokens": Term("Cost/1M tokens"),
    "usd_per_million_output_tokens": Term("Cost/1M output tokens"),
    "usd_per_million_requests": Term("Cost/1M documents"),
    "lowest_usd_per_million_tokens": Term("Lowest cost/1M tokens"),
    "kwh_per_million_tokens": Term("Energy/1M tokens", "kwh"),
    "paying_gpus": Term("Most devices that scale well", "number"),
    "deadline_days": Term("Deadline (days)", "number"),
    "checkpoint_interval_seconds": Term("Checkpoint every"),
    # Serving
    "cache_bytes": Term("KV cache", meaning="The whole model's, for all the requests"),
    "bytes_per_token": Term("Per token", "bytes", "All layers together, until a window is full"),
    "cache_tokens": Term("Tokens held", "number", "By one replica, after block rounding"),
    "max_concurrency": Term("Requests held", "number", "At the full context, by one replica"),
    "cache_budget_bytes": Term("Room for the cache"),
    "ttft_seconds": Term("Time to first token"),
    "tpot_seconds": Term("Time per output token"),
    "output_tokens_per_second": Term("Output tokens per second", "number"),
    "max_requests_per_second": Term("Most requests per second", "number"),
    "input_tokens_per_second": Term("Prompt tokens per second", "number"),
    "requests_per_second": Term("Requests per second", "number"),
    "latency_seconds": Term("Whole request"),
    "ttft_p99_seconds": Term("Time to first token, p99"),
    "tpot_p99_seconds": Term("Time per output token, p99"),
    "latency_p99_seconds": Term("Whole request, p99"),
    "within_limits_share": Term("Inside the limits", meaning="The share of requests that meet both"),
    "prefix_hit_share": Term("Prefix hits", meaning="The share of prompt tokens that were found in the cache"),
    "headroom_share": Term("Headroom", meaning="How much more traffic it can take within the limits"),
    "deployment_usd_per_hour": Term("Deployment's cost of an hour"),
    "deployment_ttft_seconds": Term("Deployment's time to first token"),
    "deployment_tpot_seconds": Term("Deployment's time per output token"),
    "logprob_seconds": Term("Log-probabilities"),
    "values_seconds": Term("Critic's values"),
    "critic_update_seconds": Term("Critic's update"),
    # Profiles
    "step_us": Term("Step time", meaning="The mean over steps and ranks"),
    "compute_us": Term("Compute", meaning="Time with a compute kernel running"),
    "exposed_communication_us": Term("Exposed comm.", meaning="Collectives running while nothing computes"),
    "exposed_copy_us": Term("Exposed copies"),
    "idle_us": Term("Idle", meaning="Time with nothing running on the device"),
    "delta_us": Term("Change"),
    "change": Term("Change %", "share"),
    "p_value": Term("p-value", "number"),
    "flop_utilization": Term("FLOP utilisation"),
    "cube_utilization": Term("Cube use", meaning="The share of cycles spent multiplying, in kernels that use the Cube"),
    "vector_utilization": Term("Vector use", meaning="The share of cycles spent computing, in kernels that use it"),
    "stall_ratio": Term("Stalls"),
    "l2_hit_ratio": Term("L2 hits"),
    "icache_miss_ratio": Term("I-cache misses"),
    "conflict_ratio": Term("Conflicts"),
    "gb_per_s": Term("GB/s", "number"),
    "src": Term("From", "id"),
    "dst": Term("To", "id"),
    **{key: Term(key.capitalize(), "id") for key in ("rank", "stage", "step", "device")},
    **{
        key: Term(key.capitalize(), "number")
        for key in ("calls", "layers", "steps", "devices", "replicas", "days", "preemptions")
    },
    "share": Term("Share", "share"),
}

_SUFFIXES: dict[str, Unit] = {"bytes": "bytes", "seconds": "seconds", "us": "us", "usd": "usd"}
_LAST_WORDS: dict[str, Unit] = {"share": "share", "utilization": "share", "ratio": "share", "flops": "flops"}
_ACRONYMS = {"usd": "cost", "flops": "FLOPs", "gpus": "devices", "ttft": "first token", "tpot": "each later token"}


@cache
def _setting_labels() -> dict[str, str]:
    from core.spec.serving import SERVING_SETTINGS
    from core.spec.settings import SETTINGS

    return {name: setting.label for name, setting in (SERVING_SETTINGS | SETTINGS).items()}


def term(key: str, own: Mapping[str, str] | None = None) -> tuple[str, Unit]:
    """A key's label and unit. `own` are labels that go first, such as those of one kind's settings."""
    words = key.split("_")
    suffix = _SUFFIXES.get(words[-1]) if len(words) > 1 else None
    implied = suffix or _LAST_WORDS.get(words[-1]) or ("usd" if "usd" in words else "text")
    text = " ".join(_ACRONYMS.get(word, word) for word in (words[:-1] if suffix else words))
    known = GLOSSARY.get(key) or Term(_setting_labels().get(key) or text[:1].upper() + text[1:])
    return (own or {}).get(key, known.label), known.unit or implied


def meaning(key: str) -> str:
    return GLOSSARY[key].meaning if key in GLOSSARY else ""


def path_term(path: str, own: Mapping[str, str] | None = None) -> tuple[str, Unit]:
    """Of a JSON path, such as `memory.stages[0].needed_bytes`: the labels of its keys, and the last unit among them."""
    labels, unit = list[str](), term("")[1]
    for key, index in re.findall(r"([^.\[\]]+)|\[(\d+)\]", path):
        if key:
            label, implied = term(key, own)
            labels.append(label)
            unit = unit if implied == "text" else implied
        else:
            labels[-1] += f" {int(index) + 1}"
    return " › ".join(labels), "number" if unit == "text" else unit


_PLAIN_WORDS = re.compile(r"[a-z]{4,}(?<!seqlen)(?<!batchsize)(?<!gpus)")
_NAMES = re.compile(r"""`[^`]*`|(?<!\w)'[^']*'(?!\w)|(?<![\w./=-])(--)?([a-z][\w-]*)(?![\w=/-]|\.\w)""")


def in_words(text: str, own: Mapping[str, str] | None = None) -> str:
    """A message for someone who has no flags or keywords before them: each becomes its setting's label.

    What is quoted stays, and so does a keyword that is also a plain word, such as precision.
    """
    labels = _setting_labels() | {"hardware": term("hardware")[0]} | dict(own or {})

    def swap(found: re.Match[str]) -> str:
        name = (found[2] or "").replace("-", "_") if found[1] else found[2]
        is_name = name in labels and (found[1] or not _PLAIN_WORDS.fullmatch(name))
        return f"“{labels[name]}”" if is_name else found[0]

    return re.sub(r"(” [\w.-]+) (?=“)", r"\1, ", _NAMES.sub(swap, text))
