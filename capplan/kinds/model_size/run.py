"""From a budget, or a cluster and a time: which model size, and how many tokens."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from math import inf
from typing import Any

from capplan.catalogue import calibrations
from capplan.catalogue.hardware import HardwareSource, LoadedHardware, load_hardware
from capplan.kinds.model_size import MEANS, TRAINING, USUAL_DAYS, USUAL_LAW, USUAL_SEQLEN
from capplan.kinds.model_size.result import ModelSize
from capplan.progress import Progress, quietly
from capplan.reports import reported
from capplan.training.searching import confidence_of, describe, search_request
from core.errors import InputError, require_positive
from core.ops.parameters import count_parameters
from core.serving.bulk import device_seconds_per_token
from core.spec.precision import PRECISIONS
from core.spec.setting import check_settings
from core.training.assumptions import CLOSE_CALL
from core.training.long_run import Operations
from core.training.model_size import Candidate, Costed, candidates, first_guess
from core.training.results import Goal
from core.training.run_size import Sizer
from core.training.scaling_laws import LAWS
from core.training.scenario import default_precision
from core.training.searcher import Searcher, without_cycle_collection
from ingest import serving_seeds
from ingest.run_goal import parse_deadline, parse_tokens

_TIMED_TOKENS = 1e13
"""A run long enough for its checkpoints and failures to have their lasting share."""
_FITTED_PARAMETERS, _FITTED_TOKENS_EACH = 16e9, 100


def size_model(hardware: HardwareSource, *, progress: Progress = quietly, **settings: Any) -> ModelSize:
    """`settings` are the flags of `capplan size-model`, with underscores. `best` is None when no model will do.

    Serving `served_tokens` is paid for from the same device-hours, so expecting more makes the model smaller.
    """
    calibration, named = calibrations.chosen(settings.pop("calibration", None)), load_hardware(hardware)
    given, part = _checked(settings), named.accelerator
    price = given.get("usd_per_hour") or part.usd_per_hour
    devices, hours = _means(given, named, price)
    published, source = LAWS[name := given.get("law", USUAL_LAW)]
    law = replace(published, **{term: given[f"law_{term}"] for term in asdict(published) if f"law_{term}" in given})
    dtype, served = PRECISIONS[default_precision(part)].compute, given.get("served_tokens", 0)
    if reason := part.why_untimed(dtype):
        raise InputError(reason)
    job = {"seqlen": USUAL_SEQLEN, "gpus": devices, "calibration": calibration} | {
        key: given[key] for key in TRAINING if key in given
    }
    start, done = first_guess(law, hours * 3600 * (part.peak_flops_per_s[dtype] or 0), served), count()
    with without_cycle_collection():
        found = candidates(
            law, hours, start, partial(_costed, named, job, served, lambda: progress(1 - 0.8 ** next(done)))
        )
    best = min(found, key=lambda each: each["loss"], default=None)
    result: ModelSize = {
        "kind": "model_size",
        "hardware": part.id,
        "hardware_name": part.name,
        "calibration": calibration["name"] if calibration else None,
        "gpus": devices,
        "device_hours": hours,
        "usd": price and price * hours,
        "served_tokens": served,
        "law": {"name": name, "source": source + ", edited" * (law != published), "terms": asdict(law)},
        "best": best,
        "candidates": found,
        "warnings": _warnings(best, found) + calibrations.warnings(calibration, part.id),
        "input": {"hardware": named.row, "settings": given, "calibration": calibration},
    }
    return reported(result)


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    """With a date as days, and "5T" as a number."""
    read: dict[str, Callable[[Any], object]] = {
        "deadline": parse_deadline,
        "served_tokens": parse_tokens,
        "budget_usd": _budget,
    }
    given = check_settings({name: value for name, value in settings.items() if name not in read}, MEANS | TRAINING)
    return given | {name: parse(settings[name]) for name, parse in read.items() if settings.get(name) not in (None, "")}


def _budget(usd: float) -> float:
    require_positive("budget_usd", usd, most=1e12)
    return usd


def _means(given: dict[str, Any], named: LoadedHardware, price: float | None) -> tuple[int, float]:
    """(devices, device-hours). A budget alone is spent on a power of two of devices, within the deadline."""
    devices, days, hours = given.get("gpus") or named.row.get("cluster_devices"), given.get("deadline"), inf
    if "budget_usd" in given:
        if not price:
            raise InputError(f"{named.accelerator.name} has no price, which a budget needs. Set usd_per_hour.")
        hours = given["budget_usd"] / price
        devices = devices or min(2**17, 2 ** int(hours / 24 / (days or USUAL_DAYS)).bit_length())
    elif not devices or not days:
        raise InputError("Give budget_usd, or a deadline with gpus or a cluster.")
    return devices, min(hours, devices * 24 * (days or inf))


def _costed(
    named: LoadedHardware, job: dict[str, Any], served: float, tick: Callable[[], None], shape: str
) -> Costed | None:
    tick()
    asked = search_request(shape, named, job)
    sizer = Sizer(
        searcher=Searcher(asked.wanted, 100 * CLOSE_CALL),
        describe=partial(describe, asked),
        goal=Goal(tokens=_TIMED_TOKENS, deadline_days=None, budget_usd=None),
        operations=Operations(),
        price=None,
        most=job["gpus"],
        ratios=lambda found: confidence_of(asked, found).time_factors(),
    )
    model, constants = (
        asked.model.model,
        serving_seeds.constants()._replace(efficiency=serving_seeds.served(asked.efficiency)),
    )
    each = device_seconds_per_token(model, named.accelerator, constants) if served else 0
    if each is None or not (fastest := sizer.fastest(job["gpus"])):
        return None
    return Costed(count_parameters(model).total, sizer.sized(fastest), _TIMED_TOKENS, served * each / 3600)


def _warnings(best: Candidate | None, found: list[Candidate]) -> list[str]:
    if not best:
        return []
    applies = [
        (best is found[-1], "No larger model could be costed on these devices, and one might do better."),
        (best is found[0], "No smaller model could be costed, and one might do better."),
        (best["num_params"] > _FITTED_PARAMETERS, "The published laws were fitted to models of up to 16B parameters."),
        (
            best["tokens"] > _FITTED_TOKENS_EACH * best["num_params"],
            f"Past about {_FITTED_TOKENS_EACH} tokens a parameter, the published laws overstate what more tokens gain.",
        ),
    ]
    return [text for holds, text in applies if holds]
