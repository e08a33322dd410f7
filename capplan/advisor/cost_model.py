"""Estimates and what-ifs for the job that a capture shows."""

import math
import re
from functools import cached_property
from typing import Any, Final, cast

from capplan.advisor.evidence import pick
from capplan.catalogue.models import list_models
from capplan.kinds.estimate.run import estimate
from capplan.kinds.explanation.result import CapturedJob, Explanation
from capplan.kinds.explanation.run import captured_job, explain
from capplan.kinds.what_if.run import what_if
from capplan.training.launch import overlaid
from core.errors import InputError, closest
from core.profile.profile import Profile
from core.spec.setting import check_settings
from core.spec.settings import SETTINGS
from core.store.catalogue import HardwareRow
from core.training.results import Config

ESTIMATE = (
    "The cost model's step time and memory for a training job, with no use of measured times. Whatever is left out "
    "is as the capture shows it."
)
WHAT_IF = (
    "Predicts the measured run after a change, with the cost model calibrated on that run. Give only what changes. "
    "gpus must be a multiple of tp * pp * cp."
)
_OFFERED = (
    "gpus tp pp vpp cp ep zero batchsize global_batch seqlen precision attention recompute loss compiled "
    "sequence_parallel overlap_data_parallel"
)
_TYPES = {int: "integer", float: "number", bool: "boolean", str: "string"}
_ASSIGNMENT = re.compile(r"([A-Za-z][A-Za-z_-]*)\s*[=＝]\s*([A-Za-z0-9]+(?:[./_-][A-Za-z0-9]+)*)")
_SPLITS: Final = ("tp", "pp", "cp")


def parameters(*, measured: bool = False) -> dict[str, object]:
    """As JSON Schema."""
    described: dict[str, object] = {
        "model": {"type": "string", "description": "A built-in model, if the capture does not show which ran"},
        "hardware": {"type": "string", "description": "Another accelerator, such as h100-sxm"},
    }
    for name in _OFFERED.split():
        choices = {"enum": list(SETTINGS[name].choices)} if SETTINGS[name].choices else {}
        described[name] = {"type": _TYPES[SETTINGS[name].kind], "description": SETTINGS[name].label, **choices}
    if measured:
        described["overlap"] = {"type": "number", "description": "The share of communication to hide, from 0 to 1"}
        described["fusions"] = {"type": "array", "items": {"type": "string"}, "description": "Patterns to fuse"}
    return described


def changes_in(question: str) -> dict[str, object]:
    """The settings that a question spells out, as in "would TP=4 help?"."""
    words = {"true": True, "false": False}
    said = {name.lower().replace("-", "_"): value.lower() for name, value in _ASSIGNMENT.findall(question)}
    return {
        name: int(value) if value.isdigit() else words.get(value, value)
        for name, value in said.items()
        if name in SETTINGS or name in ("hardware", "model")
    }


class CostModel:
    def __init__(self, profile: Profile, hardware: HardwareRow | None) -> None:
        self._profile, self._hardware = profile, hardware
        self._runs: dict[str | None, Explanation] = {}

    @cached_property
    def _job(self) -> CapturedJob:
        return captured_job(self._profile)

    def estimate(self, arguments: dict[str, object]) -> dict[str, object]:
        model, hardware = self._subjects(_model(arguments), _text(arguments, "hardware"))
        result = estimate(model, hardware, **overlaid(self._job["settings"], check_settings(arguments, SETTINGS)))
        memory = pick(result["memory"], "parameters_bytes optimizer_bytes activations_bytes peak_reserved_bytes")
        keys = "model hardware_name step_time_seconds tokens_per_second mfu fits fit_margin_bytes warnings"
        return pick(result, keys) | {"memory": memory, "config": pick(result["config"], _OFFERED)}

    def what_if(self, arguments: dict[str, object]) -> dict[str, object]:
        model, hardware = _model(arguments), _text(arguments, "hardware")
        overlap = cast(float | None, arguments.pop("overlap", None))  # what_if checks it
        fusions = arguments.pop("fusions", None) or []
        if not isinstance(fusions, list) or not all(isinstance(each, str) for each in fusions):
            raise InputError("fusions must be a list of patterns' names.")
        settings = check_settings(arguments, SETTINGS)
        _, measured_on = self._subjects(model, None)
        if model not in self._runs:
            self._runs[model] = cast(Explanation, explain(self._profile, model, measured_on))
        run = self._runs[model]
        result = what_if(run, hardware=hardware, overlap=overlap, fusions=fusions, **_like(run["config"], settings))
        keys = (
            "model hardware_name changes measured_step_seconds step_time_seconds measured_tokens_per_second "
            "tokens_per_second relative_speed relative_speed_per_device fits fit_margin_bytes parts warnings"
        )
        return pick(result, keys) | {
            "step_time_change": result["step_time_seconds"] / result["measured_step_seconds"] - 1,
            "measured_config": pick(run["config"], _OFFERED),
            "config": pick(result["config"], _OFFERED),
        }

    def _subjects(self, model: str | None, hardware: str | None) -> tuple[str, str | HardwareRow]:
        """What is not named is the capture's own."""
        if not (model := model or self._job["model"]):
            raise InputError("The capture does not show which model ran. Name a built-in one, as in model=NAME.")
        if not (part := hardware or self._hardware or self._job["hardware"]):
            raise InputError("The capture does not show which accelerator ran. Name it when the profile is analysed.")
        return model, part


def _like(ran: Config, changes: dict[str, Any]) -> dict[str, Any]:
    """A new split keeps the run's global batch, and gets more devices if one replica needs them."""
    replica = math.prod(changes.get(name, ran[name]) for name in _SPLITS)
    if "gpus" in changes or not changes.keys() & set(_SPLITS):
        return changes
    gpus = max(replica, ran["gpus"])
    sets_batch = changes.keys() & {"batchsize", "global_batch", "grad_accum"}
    keeps_batch = not sets_batch and ran["global_batch"] % (gpus // replica * ran["batchsize"]) == 0
    return (
        changes
        | ({"gpus": gpus} if gpus != ran["gpus"] else {})
        | ({"global_batch": ran["global_batch"]} if keeps_batch else {})
    )


def _text(arguments: dict[str, object], name: str) -> str | None:
    if not isinstance(value := arguments.pop(name, None), str | None):
        raise InputError(f"{name} must be a name.")
    return value or None


def _model(arguments: dict[str, object]) -> str | None:
    """Never a path or a name to download."""
    if (name := _text(arguments, "model")) is None:
        return None
    known = list_models()
    for each in known:
        if name.lower() in (each.lower(), each.lower().rpartition("/")[2]):
            return each
    raise InputError(f"model must be a built-in one. The closest: {', '.join(closest(name, known)) or 'none'}.")
