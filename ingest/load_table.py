"""A table of serving runs under load. Each row becomes the settings of a simulation, and what was measured."""

import re
from typing import Any, NamedTuple

from core.errors import InputError
from core.spec.deployment import ENGINES, ROUTERS
from core.spec.simulation import PREFILL, SIMULATION_SETTINGS
from core.spec.traffic import NOMINAL_SPREAD
from ingest.sheets import Row, read_sheet

_TELLING_COLUMNS = frozenset({"load", "concurrency", "request_rate", "ttft_mean_ms", "tpot_mean_ms", "decode_workers"})
"""No other kind of table has these."""
MEASURED = {
    "tpot_mean_ms": ("tpot_seconds", 1e-3),
    "output_tokens_per_s": ("output_tokens_per_second", 1),
    "input_tokens_per_s_per_device": ("input_tokens_per_second_per_device", 1),
    "ttft_mean_ms": ("ttft_seconds", 1e-3),
    "ttft_p50_ms": ("ttft_p50_seconds", 1e-3),
    "ttft_p99_ms": ("ttft_p99_seconds", 1e-3),
}
_SIZES = ("tp", "ep", "dp_attention")
_SAME_NAME = (
    "pp", "max_num_batched_tokens", "max_num_seqs", "gpu_memory_utilization", "input_len", "output_len", "prefix_len",
    "prefix_groups", "spec_tokens", "spec_accept_len",
)  # fmt: skip
COLUMNS = (
    "run_id", "source_group", "engine", "model", "weight_dtype", "kv_dtype", "device", "devices", "mode", "replicas",
    "router", *_SIZES, *(f"{pool}_{name}" for pool in ("prefill", "decode") for name in ("workers", *_SIZES)),
    "spec_method", *_SAME_NAME, "prefix_caching", "length_dist", "prefix_share", "load", "concurrency", "request_rate",
    "num_requests", *MEASURED,
)  # fmt: skip
_MODES = ("aggregated", "disaggregated", "prefill_only", "decode_only")
_LOADS = ("closed", "poisson", "constant", "burst", "trace", "saturated")
_TYPES = {"16-bit": "bf16", "fp16": "bf16", "mxfp4": "fp4", "nvfp4": "fp4", "fp8_e4m3": "fp8", "fp8_e5m2": "fp8"}
_ENGINES = {"trtllm": "tensorrt-llm", "trt-llm": "tensorrt-llm", "trt": "tensorrt-llm"}
_UNIFORM = re.compile(r"uniform in (\d+)\s*-\s*(\d+),? out (\d+)\s*-\s*(\d+)")
_NATURAL_SPREAD = 0.9
"""Sigma for the lengths of a named data set or of production, between those of the built-in shapes."""
_DRAFTED_TOKENS = 2
_SATURATED_LENGTHS = {"input_len": 4096, "output_len": 128}


class LoadRun(NamedTuple):
    model: str
    hardware: str
    settings: dict[str, Any]
    saturated: bool
    """As many clients as the deployment can run at once, where the row gives no number."""
    assumed: list[str]


def is_load_table(name: str, content: bytes) -> bool:
    """A table that cannot be read is none, and is left for another reader to refuse."""
    try:
        columns = read_sheet(name, content, COLUMNS, keep_ragged=True).columns
    except InputError:
        return False
    return "device" in columns and not _TELLING_COLUMNS.isdisjoint(columns)


def measurements(row: Row) -> dict[str, float]:
    """Under a result's names, in base units."""
    values = {name: (row.number(column) or 0) * unit for column, (name, unit) in MEASURED.items()}
    return {name: value for name, value in values.items() if value > 0}


def to_run(row: Row) -> LoadRun:
    row.require_regular()
    for column in ("model", "device"):
        if column not in row.cells:
            raise InputError(f"The row has no {column}.")
    assumed: list[str] = []
    settings = {name: _number(row, name, name) for name in _SAME_NAME} | _pools(row) | _engine(row, assumed)
    settings = {name: value for name, value in settings.items() if value is not None}
    usual = "closed" if "concurrency" in row.cells else "poisson" if "request_rate" in row.cells else "burst"
    load = _choice(row, "load", _LOADS, usual)
    settings |= _arrivals(row, load, assumed) | _lengths(row, settings, load, assumed)
    saturated = load == "saturated" and "batchsize" not in settings
    return LoadRun(row.cells["model"], row.cells["device"], settings, saturated, assumed)


def _number(row: Row, column: str, setting: str) -> float | None:
    return row.whole(column) if SIMULATION_SETTINGS[setting].kind is int else row.number(column)


def _word(row: Row, column: str) -> str:
    return row.cells.get(column, "").lower()


def _choice(row: Row, column: str, choices: tuple[str, ...], usual: str) -> str:
    if (word := _word(row, column) or usual) not in choices:
        raise InputError(f"{column} is {row.cells[column]!r}, and must be one of {', '.join(choices)}.")
    return word


def _pools(row: Row) -> dict[str, Any]:
    """A split row's limit on tokens is its prefill pool's, and its limit on requests its decode pool's."""
    mode = _choice(row, "mode", _MODES, "disaggregated" if "decode_workers" in row.cells else "aggregated")

    def pool(prefix: str) -> dict[str, Any]:
        sizes = {name: row.whole(prefix + name) or 1 for name in _SIZES}
        return sizes | {"replicas": row.whole(f"{prefix}workers" if prefix else "replicas") or 1}

    if mode == "aggregated":
        return pool("")
    if mode != "disaggregated":
        only = mode.removesuffix("_only")
        return pool(f"{only}_") | {"only": only}
    reading = pool(PREFILL) | {"pp": row.whole("pp"), "max_num_batched_tokens": row.whole("max_num_batched_tokens")}
    return pool("decode_") | {"max_num_batched_tokens": None} | {PREFILL + name: size for name, size in reading.items()}


def _engine(row: Row, assumed: list[str]) -> dict[str, Any]:
    engine, router = _word(row, "engine"), _word(row, "router").replace("_", "-")
    engine = _ENGINES.get(engine, engine)
    if engine and engine not in ENGINES:
        assumed.append(f"The engine {row.cells['engine']} is taken to work as vLLM does.")
        engine = "vllm"
    settings: dict[str, Any] = {"engine": engine or None, "router": router if router in ROUTERS else None}
    for name in ("weight_dtype", "kv_dtype"):
        settings[name] = _TYPES.get(_word(row, name), _word(row, name)) or None
    if _word(row, "weight_dtype") == "nvfp4" and "kv_dtype" not in row.cells:
        assumed.append("The cache is fp8, as NVFP4 checkpoints ask.")
        settings["kv_dtype"] = "fp8"
    if caching := _word(row, "prefix_caching"):
        settings["prefix_caching"] = caching in ("true", "yes", "on", "1")
    if _word(row, "spec_method") not in ("", "none", "unstated") and "spec_tokens" not in row.cells:
        assumed.append(f"{_DRAFTED_TOKENS} drafted tokens a step.")
        settings["spec_tokens"] = _DRAFTED_TOKENS
    return settings


def _arrivals(row: Row, load: str, assumed: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {"requests": row.whole("num_requests")}
    if load in ("closed", "saturated"):
        settings["batchsize"] = row.whole("concurrency")
    elif load != "burst":
        settings |= {"request_rate": row.number("request_rate"), "burstiness": float(load != "constant")}
    if load == "trace":
        assumed.append("The trace is stood in for by its rate and its mean lengths.")
    column = {"closed": "concurrency", "burst": "num_requests", "saturated": None}.get(load, "request_rate")
    if column and column not in row.cells:
        raise InputError(f"A {load} load needs {column}.")
    return {name: value for name, value in settings.items() if value is not None}


def _lengths(row: Row, stated: dict[str, Any], load: str, assumed: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, usual in _SATURATED_LENGTHS.items():
        if name not in stated and load != "saturated":
            raise InputError(f"The row has no {name}.")
        if name not in stated:
            settings[name] = usual
            assumed.append(f"{name} is {usual:,}.")
    spread = _word(row, "length_dist")
    if ends := _UNIFORM.fullmatch(spread):
        low, high, out_low, out_high = map(int, ends.groups())
        widths = abs(high - low) / (high + low or 1), abs(out_high - out_low) / (out_high + out_low or 1)
        settings |= {"length_law": "uniform", "input_spread": widths[0], "output_spread": widths[1]}
    elif spread == "fixed":
        settings["length_law"] = "fixed"
    elif spread == "nominal":
        # Clients that ask for equal lengths drift apart where prompts mix with decoding. Else they keep in step.
        drift = NOMINAL_SPREAD * ENGINES[stated.get("engine", "vllm")].mixes
        settings |= {"length_law": "uniform", "input_spread": 0, "output_spread": drift}
    elif spread:
        settings |= {"input_spread": _NATURAL_SPREAD, "output_spread": _NATURAL_SPREAD}
        assumed.append(f"Lengths are lognormal with a sigma of {_NATURAL_SPREAD}.")
    if "prefix_len" not in stated and (share := row.number("prefix_share")):
        settings["prefix_len"] = round(share * (stated | settings)["input_len"])
    return settings
