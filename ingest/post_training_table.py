"""A table of RL and preference runs, a row each, as the settings of a post-training estimate."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from core.errors import InputError
from core.post_training.scenario import unused_settings
from core.spec.post_training import ALGORITHMS, POST_TRAINING_SETTINGS
from core.spec.setting import check_settings
from ingest.run_words import PATTERNS, TRUTH, Settings, extra, match
from ingest.sheets import Row, read_sheet

_OTHER_NAMES = {
    **{"devices": "gpus", "devices_per_node": "gpus_per_node", "generation_devices": "generation_gpus"},
    **{f"train_{name}": name for name in ("precision", "tp", "pp", "cp", "ep")},
    **{"gen_engine": "engine", "gen_precision": "generation_dtype", "gen_memory_fraction": "gpu_memory_utilization"},
    **{"gen_tp": "generation_tp", "gen_ep": "generation_ep", "micro_batch": "batchsize", "max_staleness": "staleness"},
    **{"mean_prompt_len": "mean_input_len", "max_prompt_len": "input_len", "max_total_len": "seqlen"},
    **{"mean_response_len": "mean_output_len", "max_response_len": "output_len", "hardware": "device", "gpu": "device"},
}
"""A column is a setting's own name, or one of these."""
MEASURED = {
    "step_time": "step_time_s",
    "generation": "generation_s",
    "update": "update_s",
    "logprob": "logprob_s",
    "reference": "reference_s",
    "weight_sync": "weight_sync_s",
}
_OTHERS = re.compile(
    r"run_id|model|hub_id|device|placement|mode|longest_response_len|reference_model|extras|source.*|notes?|\w+_s"
    r"|tokens_per_s_per_device|time_published|actor_mfu|peak_mem_gib|mem_kind|inferred_fields"
)
_WORDS: dict[str, dict[str, Any]] = PATTERNS | {
    "algorithm": {f"^{name}$": name for name in ALGORITHMS} | {"gspo|reinforce|remax|grpo": "grpo", "cpo": "simpo"},
    "framework": {"verl|easy.?r1|mindspeed.?rl": "verl", "nemo.?rl": "nemo-rl", "openrlhf": "openrlhf", "trl": "trl"},
    "train_backend": {"dtensor|automodel": "fsdp"} | PATTERNS["framework"],
    "engine": {"vllm": "vllm", "sglang": "sglang", "t(ensor)?rt": "tensorrt-llm"},
    "generation_dtype": {"16": "bf16", "fp8": "fp8", "4": "int4"},
    "precision": {"^fp16$": "fp16-mixed"} | PATTERNS["precision"],
}
_EXTRAS: dict[str, Settings] = {
    "gen_eager": {"generation_eager": True},
    "optimizer_offload": {"offload_trainer": "optimizer"},
    "vision_inputs": {},
    "reference_offload": {"offload_reference": True},
    "streaming": {"recompute_logprobs": False},
    "dynamic_sampling": {"oversampling": 2},
    **{word: {"partial_rollout": True} for word in ("partial_rollout", "in_flight_weight_updates")},
    **{word: {} for word in ("packed", "param_offload", "fixed_lengths", "weight_syncs_per_step=1")},
}


class Run(NamedTuple):
    model: str
    device: str
    settings: Settings
    assumed: list[str]
    not_understood: list[str]
    """Each makes the prediction a guess."""


def is_post_training(name: str, content: bytes) -> bool:
    """It names an algorithm, where a table of training runs gives dimensions."""
    try:
        columns = read_sheet(name, content, ("algorithm",), keep_ragged=True).columns
    except InputError:
        return False
    return "algorithm" in columns and "hidden" not in columns


def read_table(name: str, content: bytes) -> tuple[list[Row], list[str]]:
    """With the columns that are not read."""
    sheet = read_sheet(name, content, ("run_id", *_OTHER_NAMES, *POST_TRAINING_SETTINGS), keep_ragged=True)
    if not sheet.rows:
        raise InputError(f"{name} has a header but no runs.")
    meant = {column: _OTHER_NAMES.get(column, column) for column in sheet.columns}
    unknown = [
        column for column, read in meant.items() if read not in POST_TRAINING_SETTINGS and not _OTHERS.fullmatch(read)
    ]
    return sheet.rows, unknown


def to_run(row: Row) -> Run:
    """Refuses a row without a model, a device or a known algorithm. An unreadable cell takes its default."""
    row.require_regular()
    row = row._replace(cells={_OTHER_NAMES.get(column, column): text for column, text in row.cells.items()})
    cells = row.cells
    if not (model := cells.get("hub_id") or cells.get("model")) or "device" not in cells:
        raise InputError(f"The row has no {'device' if model else 'hub_id'}.")
    run = Run(model, cells["device"], {}, [], [])
    for name in filter(cells.get, POST_TRAINING_SETTINGS):
        _take(run, f"{name} {cells[name]!r}", lambda name=name: _cell(row, name))  # type: ignore[misc]
    if "algorithm" not in run.settings:
        raise InputError(f"The algorithm {cells.get('algorithm', '')!r} is not one of {', '.join(ALGORITHMS)}.")
    words = [word for word in re.split(r"\s*[;,]\s*", cells.get("extras", "").lower()) if word]
    for word in words:
        _take(run, f"The extra {word!r}", lambda word=word: _extra(word))  # type: ignore[misc]
    _models(row, run.settings)
    _placement(row, run, words)
    _batching(row, run, words)
    return run


def _take(run: Run, what: str, read: Callable[[], Settings | None]) -> None:
    try:
        if (found := read()) is None:
            raise InputError(f"{what} is not understood.")
        run.settings.update(check_settings(found, POST_TRAINING_SETTINGS))
    except InputError as error:
        run.not_understood.append(f"{error} Its default was used.")


def _cell(row: Row, name: str) -> Settings | None:
    kind, text = POST_TRAINING_SETTINGS[name].kind, row.cells[name]
    if name in _WORDS or kind is bool:
        value = match(text, _WORDS.get(name, TRUTH))
        return None if value is None else {name: value} if value != "" else {}
    if name.startswith("mean_"):
        return {name: round(row.number(name) or 0)}
    return {name: row.whole(name) if kind is int else row.number(name) if kind is float else text}


def _extra(word: str) -> Settings | None:
    if found := re.fullmatch(r"stale_sample_share=(\d*\.?\d+)", word):
        return {"staleness": int(float(found[1]) > 0)}
    return _EXTRAS[word] if word in _EXTRAS else extra(word)


def _models(row: Row, settings: Settings) -> None:
    for name in ("critic_model", "reward_model"):
        if settings.get(name, "").lower() in ("same", "none", "rule"):
            same = settings.pop(name).lower() == "same" and name == "reward_model"
            settings |= {name: row.cells.get("hub_id") or row.cells["model"]} if same else {}
    if reference := row.cells.get("reference_model", "").lower():
        adapted = settings.get("adapter", "none") != "none"
        settings.setdefault("reference", "none" if reference == "none" else "adapter" if adapted else "live")
    if settings.get("adapter") == "none":
        settings.pop("lora_rank", None)
    if "recompute_layers" in settings:
        settings["recompute"] = "partial"


def _placement(row: Row, run: Run, words: list[str]) -> None:
    settings, placement = run.settings, row.cells.get("placement", "").lower()
    settings |= {"offload_trainer": "all"} if "param_offload" in words else {}
    if not ALGORITHMS[settings["algorithm"]].generates:
        settings |= {"offload_optimizer": True} if "optimizer_offload" in words else {}
        for name in unused_settings(ALGORITHMS[settings["algorithm"]]):
            settings.pop(name, None)
    elif placement.startswith("coloc") or (settings.get("generation_gpus") == settings.get("gpus") and not placement):
        settings.pop("generation_gpus", None)
        settings.pop("staleness", None)
    elif placement and "generation_gpus" not in settings:
        settings["generation_gpus"] = max(1, settings.get("gpus", 2) // 2)
        run.not_understood.append("The devices that generate are not stated, so half were taken.")
    if row.cells.get("mode", "").lower().startswith("async") and "generation_gpus" in settings:
        settings.setdefault("staleness", 1)


def _batching(row: Row, run: Run, words: list[str]) -> None:
    """The longest response that was seen is the limit that counts."""
    settings = run.settings
    if "fsdp2" in row.cells.get("train_backend", "").lower():
        settings["wrapped_adapters"] = False
    if "packed" not in words:
        settings.setdefault("batching", "padded")
    if longest := row.whole("longest_response_len"):
        settings["output_len"] = longest
    if "oversampling" in settings and "oversampling" not in row.cells:
        run.assumed.append(
            f"Dynamic sampling was taken to generate {settings['oversampling']} samples for each one kept."
        )
    if "vision_inputs" in words:
        run.not_understood.append("Images are not modelled.")
    if "prompts_per_step" not in settings:
        run.not_understood.append("prompts_per_step is not stated, so its default was used.")
