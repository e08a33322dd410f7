"""Size a KV cache and a serving deployment."""

from collections.abc import Iterable
from typing import Any, cast

from capplan.catalogue import calibrations
from capplan.catalogue.hardware import HardwareSource, list_hardware, load_hardware
from capplan.catalogue.models import ModelSource, load_model, saved_model
from capplan.kinds.kv.result import CacheAt, CacheEstimate, Holder, ServingEstimate, has_replica
from capplan.reports import reported
from core.errors import InputError
from core.serving.assumptions import has_encoder
from core.serving.cache import sequence_bytes
from core.serving.layouts import smallest_split
from core.serving.report import report
from core.serving.results import CacheReport
from core.serving.scenario import resolve
from core.spec.deployment import Pool
from core.spec.serving import SERVING_SETTINGS, Service, Split
from core.spec.setting import check_settings
from ingest import serving_seeds
from ingest.launch_lines import Asked, launch

_TYPICAL_CONTEXT = (
    "--max-model-len is the typical request's length, and longer ones are refused. Set seqlen to the longest."
)


def kv(model: ModelSource, hardware: HardwareSource | None = None, **settings: Any) -> CacheEstimate:
    """The KV cache of a model and, on an accelerator, what one replica holds and how fast it answers.

    `settings` are the flags of `capplan kv`, with underscores. With `request_rate`, `deployment` is the smallest that
    meets the limits. `cache_bytes` is for the whole model; other sizes are per device.
    """
    calibration = calibrations.chosen(settings.pop("calibration", None))
    given = check_settings(settings, SERVING_SETTINGS)
    loaded, part = load_model(model), None if hardware is None else load_hardware(hardware)
    if part is None and "request_rate" in given:
        raise InputError("Name an accelerator to size a deployment for request_rate.")
    service = resolve(loaded.model, part.accelerator if part else None, given)
    efficiency = serving_seeds.served(calibrations.efficiency_for(calibration, part.accelerator if part else None))
    result: CacheEstimate = {
        "kind": "kv",
        **cast(CacheReport, report(service, given, serving_seeds.constants()._replace(efficiency=efficiency))),
        "calibration": calibration["name"] if calibration else None,
        "input": {
            "model": loaded.key,
            "model_config": loaded.config,
            "hardware": part and part.row,
            "settings": given,
            "calibration": calibration,
        },
    }
    result["warnings"] += calibrations.warnings(calibration, part.accelerator.id) if part else []
    if has_replica(result):
        _describe_replica(service, result)
        if (sized := result["deployment"]) and part:
            sized["lacking_devices"] = max(0, (sized.get("devices") or 0) - (part.row.get("cluster_devices") or 2**62))
    return reported(result)


def extras(result: CacheEstimate) -> dict[str, list[Holder]]:
    """Where no accelerator was named, or it will not do, those that would."""
    if result["hardware"] and result.get("fits") is not False:
        return {}
    return {"accelerators": kv_accelerators(saved_model(result), **result["input"]["settings"])}


def _describe_replica(service: Service, result: ServingEstimate) -> None:
    config, given = result["config"], result["input"]["settings"]
    pool = Pool(service=service, split=Split(config["tp"], config["pp"], config["ep"]))
    command = launch("vllm", Asked(pool, service.seq_len, cast(str | None, given.get("weight_dtype"))))
    if "request_rate" in given and service.seq_len == service.input_tokens + service.output_tokens:
        command.notes.append(_TYPICAL_CONTEXT)
    result["vllm_command"], result["vllm_notes"] = command if result["fits"] is not False else (None, [])
    evidence = serving_seeds.evidence()
    result["ranges"] = evidence.ranges(result, wide=False)
    if (sized := result["deployment"]) and sized["meets_limits"]:
        sized["ranges"] = {
            name: ends for name, ends in evidence.ranges(sized, wide=False).items() if name.endswith("_seconds")
        }
    result["outside_validation"] = evidence.outside(pool)


def kv_accelerators(model: ModelSource, **settings: object) -> list[Holder]:
    """For each accelerator of known memory, the fewest devices that hold the weights and all the requests' cache.

    Fewest devices first, then the cheapest. One that no replica of up to 64 stages suffices for is left out.
    """
    settings.pop("calibration", None)  # It changes times, and this is about memory.
    given, read = check_settings(settings, SERVING_SETTINGS), load_model(model).model
    engine, rows = serving_seeds.constants().engine, list[Holder]()
    for part in (load_hardware(row).accelerator for row in list_hardware()):
        if not part.peak_flops_per_s.keys() & {"bf16", "fp16", "fp32"}:
            continue
        service = resolve(read, part, given)
        if not has_encoder(service) and (found := smallest_split(service, engine, service.requests)):
            split, held = found
            rows.append(
                {
                    "hardware": part.id,
                    "hardware_name": part.name,
                    "devices": split.devices,
                    "tp": split.tp,
                    "pp": split.pp,
                    "ep": split.ep,
                    "max_concurrency": held,
                    "usd_per_hour": part.usd_per_hour and part.usd_per_hour * split.devices,
                }
            )
    return sorted(rows, key=lambda row: (row["devices"], row["usd_per_hour"] or float("inf")))


def cache_by_context(models: Iterable[ModelSource], contexts: Iterable[int], **settings: object) -> list[CacheAt]:
    """One request's cache at each length, for each model."""
    given, lengths = check_settings(settings, SERVING_SETTINGS), list(contexts)
    services = [resolve(load_model(model).model, None, given) for model in models]
    return [
        {
            "model": service.model.name,
            "tokens": tokens,
            "cache_bytes": sequence_bytes(service, tokens),
            "past_limit": tokens > (service.model.context_limit or tokens),
        }
        for service in services
        for tokens in lengths
    ]
