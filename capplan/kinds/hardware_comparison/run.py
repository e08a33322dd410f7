"""One workload on several accelerators, each with its own best layout."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from capplan.catalogue import calibrations
from capplan.catalogue.hardware import HardwareSource, LoadedHardware, load_hardware
from capplan.catalogue.models import LoadedModel, ModelSource, load_model
from capplan.kinds.estimate.run import estimate
from capplan.kinds.hardware_comparison import WORKLOADS
from capplan.kinds.hardware_comparison.result import HardwareComparison
from capplan.kinds.kv.result import has_replica
from capplan.kinds.kv.run import kv
from capplan.kinds.search.run import headline, search
from capplan.progress import Progress
from capplan.reports import reported
from capplan.serving import wording as of_serving
from capplan.training import wording as of_training
from capplan.training.evidence import validated_hardware
from capplan.training.request import hardware_key
from capplan.training.searching import search_request
from core import comparison
from core.comparison import Standing
from core.errors import InputError, require_choice, require_count
from core.spec.setting import check_settings
from core.training.assumptions import CLOSE_CALL

DEFAULT_DEVICES = 8
MOST_PARTS = 100


def compare_hardware(
    model: ModelSource,
    hardware: Sequence[HardwareSource],
    *,
    workload: str = "training",
    progress: Progress | None = None,
    **settings: Any,
) -> HardwareComparison:
    """`settings` are those of `search` for training, and those of `kv` for serving. Rows come fastest first.

    `seconds` is a step, or an output token; a served token is an output token. Each figure has a `_range`, and is None
    where it is unknown. A part that cannot run the workload has a `problem`. Energy is the devices' rated power.
    """
    require_choice("workload", workload, WORKLOADS)
    names = [hardware] if isinstance(hardware, str) else hardware
    require_count("The number of accelerators", len(names), most=MOST_PARTS)
    parts = list({hardware_key(part.row): part for part in map(load_hardware, names)}.values())
    calibration = calibrations.chosen(settings.pop("calibration", None))
    for name in settings.keys() & {name for table in WORKLOADS.values() for name in table} - WORKLOADS[workload].keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply to {workload}. See --workload.")
    loaded, given = load_model(model), check_settings(settings, WORKLOADS[workload])
    shared = _training_job(loaded, parts, given) if workload == "training" else {"auto_layout": True} | given
    enter, rows = _training if workload == "training" else _serving, [_blank(part) for part in parts]
    for done, (row, part) in enumerate(zip(rows, parts, strict=True)):
        if progress:
            progress(done / len(parts))
        try:
            enter(row, loaded, part, shared | {"calibration": calibration})
        except InputError as error:
            row["problem"] = str(error)
    doubts = [f"Approximate: {doubt}" for doubt in loaded.model.doubts]
    result: HardwareComparison = {
        "kind": "hardware_comparison",
        "model": loaded.model.name,
        "hardware": ", ".join(row["hardware"] for row in rows),
        "workload": workload,
        "approximate": loaded.model.approximate,
        "config": shared,
        "calibration": calibration["name"] if calibration else None,
        "rows": comparison.ranked(rows),
        "warnings": doubts + calibrations.warnings(calibration, *(part.accelerator.id for part in parts)),
        "input": {
            "model": loaded.key,
            "model_config": loaded.config,
            "hardware": [part.row for part in parts],
            "workload": workload,
            "settings": given,
            "calibration": calibration,
        },
    }
    return reported(result)


def _blank(part: LoadedHardware) -> Standing:
    row = cast(Standing, dict.fromkeys(Standing.__annotations__) | {"outside_validation": [], "on_frontier": False})
    row["hardware"], row["hardware_name"] = hardware_key(part.row), part.row.get("cluster") or part.accelerator.name
    row["capacity_bytes"] = part.accelerator.capacity_bytes
    return row


def _devices(part: LoadedHardware, settings: Mapping[str, Any]) -> int:
    return int(settings.get("gpus") or part.row.get("cluster_devices") or DEFAULT_DEVICES)


def _training_job(model: LoadedModel, parts: list[LoadedHardware], given: dict[str, object]) -> dict[str, object]:
    """Every part gets the same global batch, whatever its number of devices."""
    asked = search_request(model, parts[0], given | {"gpus": max(_devices(part, given) for part in parts)}).settings
    return given | {"framework": asked.framework, "global_batch": asked.global_batch, "seqlen": asked.seqlen or 1024}


def _training(row: Standing, model: LoadedModel, part: LoadedHardware, settings: dict[str, Any]) -> None:
    settings["gpus"] = _devices(part, settings)
    found = search(model, part, top=1, headroom_percent=100 * CLOSE_CALL, **settings)
    row["devices"] = settings["gpus"]
    if not found["layouts"]:
        row["fits"], row["problem"] = False if found["nearest_miss"] else None, headline(found)
        return
    best = found["layouts"][0]["settings"]
    step = estimate(model, part, **{**best, "calibration": settings["calibration"]})
    row["fits"], row["settings"], row["layout"] = (
        True,
        best,
        f"{of_training.layout(best)}, {step['config']['precision']}",
    )
    row["needed_bytes"], row["needed_bytes_range"] = step["memory"]["needed_bytes"], step["needed_range_bytes"]
    row["validated"], row["node"] = part.accelerator.id in validated_hardware(), step["memory"]["node"]
    row["outside_validation"] = step["outside_validation"]
    if step["time"] and step["step_time_range_seconds"]:
        row["bottleneck"] = _largest(step["time"], of_training.TIME_PARTS)
        comparison.time_training(row, part.accelerator, step, step["step_time_range_seconds"])
    else:
        row["problem"] = _untimed(step["warnings"])


def _serving(row: Standing, model: LoadedModel, part: LoadedHardware, settings: dict[str, object]) -> None:
    served = kv(model, part, **settings)
    if not has_replica(served):
        raise InputError(" ".join(served["warnings"]))
    row["fits"], sized, config = served["fits"], served["deployment"], served["config"]
    if not served["fits"] or (sized and not sized["meets_limits"]):
        raise InputError(
            "No deployment on it meets the latency limits." if served["fits"] else of_serving.verdict(served)
        )
    if sized and (lacking := sized.get("lacking_devices")):
        raise InputError(of_serving.lacking(lacking, sized["devices"] or 0))
    replicas, split = (sized["replicas"] if sized else None) or 1, of_serving.layout(config) or "TP 1"
    row["devices"], row["layout"] = (
        replicas * served["devices"],
        f"{replicas} replicas of {split}" if replicas > 1 else split,
    )
    chosen = {"tp": config["tp"], "pp": config["pp"], "ep": config["ep"], "calibration": served["calibration"]}
    row["settings"] = served["input"]["settings"] | {name: value for name, value in chosen.items() if value}
    row["needed_bytes"], row["outside_validation"] = comparison.serving_bytes(served), served["outside_validation"]
    row["validated"] = part.accelerator.name not in served["outside_validation"]
    if served["time"]:
        row["bottleneck"] = _largest(served["time"], of_serving.TIME_PARTS)
        comparison.time_serving(row, part.accelerator, served, served["ranges"])
    else:
        row["problem"] = _untimed(served["warnings"])


def _untimed(warnings: list[str]) -> str:
    return next((warning for warning in warnings if "no time is given" in warning), "Its speed is unknown.")


def _largest(parts: dict[str, float], labels: dict[str, str]) -> str:
    name = max(parts, key=parts.__getitem__)
    return f"{labels[name]} ({parts[name] / sum(parts.values()):.0%})"
