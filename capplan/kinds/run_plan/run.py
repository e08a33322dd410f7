"""From a token count and a deadline or a budget: how many devices, days, dollars and kWh."""

from dataclasses import asdict
from datetime import date
from functools import partial
from typing import Any, cast

from capplan.catalogue import calibrations
from capplan.catalogue.hardware import HardwareSource
from capplan.catalogue.models import ModelSource
from capplan.kinds.run_plan import RUN_SETTINGS
from capplan.kinds.run_plan.result import Assumed, RunPlan, Safety
from capplan.progress import Progress
from capplan.reports import reported
from capplan.training import wording
from capplan.training.request import Request
from capplan.training.searching import confidence_of, describe, search_request
from core import units
from core.errors import InputError, require_positive
from core.spec.setting import check_settings
from core.training.assumptions import CLOSE_CALL
from core.training.long_run import Operations
from core.training.results import Goal, Sized
from core.training.run_size import DEFAULT_CHANCE_PERCENT, Sizer, at_each_chance, chosen, paying
from core.training.searcher import Searcher, without_cycle_collection
from ingest.run_goal import parse_deadline, parse_tokens

DEFAULT_MAX_GPUS = 16_384


def plan_run(
    model: ModelSource,
    hardware: HardwareSource,
    *,
    tokens: float | str,
    deadline: float | str | date | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> RunPlan:
    """`tokens` may be written "2T". `deadline` is a date or a number of days. `settings` are those of `search`, and
    the other flags of `capplan plan`, such as `budget_usd` and `max_gpus`.

    `plan` is the cheapest choice that meets the deadline; with only a budget, the fastest within it; with neither, the
    largest that still pays. A limit is met with the chance `chance_percent`, 90 unless it is given. `plan` is None when
    none will do. The global batch is the same on any number of devices.
    """
    own = {name: value for name in RUN_SETTINGS if (value := settings.pop(name, None)) is not None}
    goal = _goal(tokens, deadline, own)
    if settings.get("gpus") is not None:
        raise InputError("A plan chooses the number of devices. Use max_gpus to limit it.")
    asked = search_request(model, hardware, settings | {"gpus": 1})
    sizer = Sizer(
        searcher=Searcher(asked.wanted, 100 * CLOSE_CALL),
        describe=partial(describe, asked),
        goal=goal,
        operations=Operations(**{name: own[name] for name in asdict(Operations()) if name in own}),
        price=own.get("usd_per_hour") or asked.hardware.accelerator.usd_per_hour,
        most=own.get("max_gpus") or asked.hardware.row.get("cluster_devices") or DEFAULT_MAX_GPUS,
        ratios=lambda found: confidence_of(asked, found).time_factors(),
    )
    with without_cycle_collection():
        curve = sizer.curve(progress)
    plan, job = chosen(curve, goal), sizer.searcher.planner.job
    assumed = asdict(sizer.operations) | {"usd_per_hour": sizer.price, "max_gpus": sizer.most}
    assumed |= {"checkpoint_gbs": plan["storage"]["write_bytes_per_s"] / 1e9} if plan else {}
    result: RunPlan = {
        "kind": "run_plan",
        "model": job.model.name,
        "hardware": job.accelerator.id,
        "hardware_name": job.accelerator.name,
        "approximate": job.model.approximate,
        "calibration": asked.calibration_name,
        **goal,
        "global_batch": asked.settings.global_batch,
        "seqlen": job.seq_len,
        "plan": plan,
        "curve": curve,
        "safety": [_safety(each["chance_percent"], chosen(curve, each)) for each in at_each_chance(goal)],
        "paying_gpus": max((point["gpus"] for point in paying(curve)), default=None),
        "checkpoint_bytes": round(sizer.checkpoint_bytes),
        "assumed": cast(Assumed, assumed),
        "warnings": _warnings(asked, plan, sizer.operations),
        "input": {**asked.input, "tokens": goal["tokens"], "deadline": goal["deadline_days"], "run_settings": own},
    }
    return reported(result)


def _goal(tokens: float | str, deadline: float | str | date | None, own: dict[str, Any]) -> Goal:
    if (budget := own.get("budget_usd")) is not None:
        require_positive("budget_usd", budget)
    check_settings(own | {"budget_usd": None}, RUN_SETTINGS)
    chance = own.get("chance_percent", DEFAULT_CHANCE_PERCENT)
    if not 1 <= chance <= 99.9:
        raise InputError(f"chance_percent is a percentage from 1 to 99.9, such as 90, not {chance:g}.")
    days = parse_deadline(deadline)
    return Goal(tokens=parse_tokens(tokens), deadline_days=days, budget_usd=budget, chance_percent=chance)


def _safety(chance: float, point: Sized | None) -> Safety:
    figures = {name: point.get(name) if point else None for name in ("gpus", "days", "usd", "device_hours")}
    return cast(Safety, {"chance_percent": chance, **figures})


def _warnings(asked: Request, plan: Sized | None, how: Operations) -> list[str]:
    model, part = asked.model.model, asked.hardware.accelerator
    said = [f"Approximate: {doubt}" for doubt in model.doubts]
    if plan:
        if how.async_checkpoints and not plan["async_checkpoints"]:
            said.append("A node's RAM has no room to stage a checkpoint, so training waits for each write.")
        if (wanted := plan["loader_bytes_per_s"]) > (read := plan["storage"]["read_bytes_per_s"]):
            said.append(f"The devices wait for data: they need {units.speed(wanted)}, and get {units.speed(read)}.")
        if beyond := confidence_of(asked, plan["layout"]).unvalidated():
            said.append(wording.unvalidated(beyond))
    return said + calibrations.warnings(asked.calibration, part.id)
