"""Search the layouts of a training job for the fastest that fit."""

import time
from math import isfinite
from typing import cast

from capplan.catalogue import calibrations
from capplan.catalogue.hardware import HardwareSource
from capplan.catalogue.models import ModelSource
from capplan.kinds.search.contrast import contrast
from capplan.kinds.search.result import LayoutSearch, NearestMiss, RankedLayout
from capplan.progress import Progress
from capplan.reports import reported
from capplan.training import wording
from capplan.training.host import needs_of
from capplan.training.request import Request
from capplan.training.searching import confidence_of, describe, search_request
from core import units
from core.errors import require_count
from core.spec.limits import MAX_DEVICES
from core.training.search import Search
from core.training.searcher import Searcher, without_cycle_collection
from core.training.support import unsupported_warning

CONTRASTED = 5
TIE = 0.05
"""Layouts of one job err alike, so their order is surer than their times. This close, it is not (a judgement)."""


def search(
    model: ModelSource,
    hardware: HardwareSource,
    *,
    top: int = 20,
    headroom_percent: float = 0,
    exhaustive: bool = False,
    progress: Progress | None = None,
    **settings: object,
) -> LayoutSearch:
    """The `top` fastest layouts that fit. `settings` are those of `estimate`; a size that is given is held fixed.

    `headroom_percent` of the device's memory is kept free. `gpus` defaults to one node, the framework to
    Megatron, and the global batch to about 4M tokens. Of layouts that divide the devices alike, the fastest stands
    for the rest. An `exhaustive` search finds the same ones, but skips nothing that bounds rule out.
    """
    require_count("top", top, most=10**6)
    asked = search_request(model, hardware, settings)
    started = time.perf_counter()
    searcher = Searcher(asked.wanted, headroom_percent)
    with without_cycle_collection():
        done = searcher.on(asked.settings.gpus or 1, top=top, exhaustive=exhaustive).run(progress)
    seconds, job, space = time.perf_counter() - started, done.job, done.space
    layouts = _listed(asked, done)
    result: LayoutSearch = {
        "kind": "search",
        "model": job.model.name,
        "hardware": job.accelerator.id,
        "hardware_name": job.accelerator.name,
        "approximate": job.model.approximate,
        "config": {
            "framework": asked.settings.framework,
            "gpus": space.devices,
            "global_batch": space.global_batch,
            "seqlen": job.seq_len,
        },
        "calibration": asked.calibration_name,
        "layouts_evaluated": done.evaluated,
        "layouts_fitting": len(done.fitting),
        "layouts_tied": sum(each["tied"] for each in layouts),
        "search_seconds": seconds,
        "layouts": layouts,
        "rejected": [{"reason": reason, "count": count} for reason, count in done.rejected.most_common() if count],
        "nearest_miss": None if done.fitting else _nearest_miss(asked, searcher, done),
        "node": needs_of(done.job, done.fitting[0].layout, asked.efficiency) if done.fitting else [],
        "warnings": _warnings(asked, done),
        "input": {**asked.input, "headroom_percent": headroom_percent},
    }
    return reported(result)


def _listed(asked: Request, done: Search) -> list[RankedLayout]:
    layouts: list[RankedLayout] = []
    for found, folded in done.shortlist.folded():
        best = done.fitting[0]
        tied = 0 < found.seconds <= best.seconds * (1 + TIE)
        layouts.append(cast(RankedLayout, {**describe(asked, done.job, found), "tied": tied, "folded": folded}))
        if 1 < len(layouts) <= CONTRASTED and found.seconds:
            layouts[-1]["apart"] = contrast(done, found.layout, best.layout)
    return layouts


def again(saved: LayoutSearch, arguments: dict[str, object]) -> None:
    arguments["top"] = max(1, len(saved["layouts"]))


def _warnings(asked: Request, done: Search) -> list[str]:
    job, untimed = done.job, next(iter(done.planners.values())).untimed
    said = [f"Approximate: {doubt}" for doubt in job.model.doubts]
    said += [f"{untimed} Layouts are in order of memory."] * bool(untimed)
    said += calibrations.warnings(asked.calibration, job.accelerator.id)
    if done.fitting:
        framework = asked.framework
        said += unsupported_warning(framework.name, framework.supports, done.fitting[0].layout, job)
        said += _borderline(asked, done)
    return said


def _borderline(asked: Request, done: Search) -> list[str]:
    best, capacity = describe(asked, done.job, done.fitting[0]), done.job.accelerator.capacity_bytes or 0
    confidence = confidence_of(asked, best)
    clear = capacity / confidence.memory_factors()[1]
    if best["needed_bytes"] <= clear:
        return []
    chance = confidence.fit_chance(best["needed_bytes"], capacity)
    said = f"The best layout is borderline, with a {chance:.0%} chance that it fits."
    if roomy := next((found for found in done.fitting if found.needed_bytes <= clear), None):
        text = wording.layout(describe(asked, done.job, roomy)["settings"])
        said += f" A safer one is {text}" + f", at {units.duration(roomy.seconds)}" * bool(roomy.seconds) + "."
    return [said]


def _nearest_miss(asked: Request, searcher: Searcher, done: Search) -> NearestMiss | None:
    """The layout that needs the least, and the first doubling of the devices at which something fits."""
    if not isfinite(done.nearest_miss.needed_bytes):
        return None
    counts = [count for power in range(1, 13) if (count := done.space.devices * 2**power) <= MAX_DEVICES]
    return {
        **describe(asked, done.job, done.nearest_miss),
        "devices_that_fit": next((count for count in counts if searcher.on(count).run(first_only=True).fitting), None),
        "missing_bytes": round(done.nearest_miss.needed_bytes - done.room_bytes),
    }


def headline(result: LayoutSearch) -> str:
    if result["layouts"]:
        best = result["layouts"][0]
        speed = f"{units.duration(best['step_time_seconds'])} a step, " if best["step_time_seconds"] else ""
        return f"Best: {wording.layout(best['settings'])}: {speed}{units.size(best['fit_margin_bytes'])} to spare."
    if not (miss := result["nearest_miss"]):
        reason = result["rejected"][0]["reason"] if result["rejected"] else "The micro-batch does not divide the batch."
        return f"No layout is possible. {reason}"
    enough, short = miss["devices_that_fit"], units.size(miss["missing_bytes"])
    more = f"{enough:,} devices would hold it." if enough else "More devices do not help at this batch size."
    return f"Nothing fits. The nearest miss ({wording.layout(miss['settings'])}) needs {short} more per device. {more}"
