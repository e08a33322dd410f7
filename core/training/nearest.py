"""The smallest change to the settings of an impossible layout that makes it possible."""

from collections.abc import Iterator
from itertools import product
from math import gcd, log
from typing import Any

from core.errors import InputError
from core.spec.job import Job, Layout
from core.spec.limits import MAX_DEVICES
from core.training.layouts import build_layout, divisors, limits_of

Changes = dict[str, Any]
"""None leaves a setting out."""
_DISPENSABLE: Changes = {"stage_layers": None, "expert_overlap": False, "flush_every": None, "schedule": "1f1b"}
_DISPENSING = 2.0
"""How far it is to give one of those up. Doubling a size is about 1.2."""


def working_layout(job: Job, config: dict[str, Any], *, suggest: bool = True) -> Layout:
    """The layout that resolved settings describe. An impossible one is refused with its nearest neighbour."""
    layout, problem = build_layout(job, config)
    if problem is None:
        return layout
    nearest = nearest_settings(job, config) if suggest else {}
    if not nearest:
        raise InputError(problem)
    raise InputError(f"{problem} The nearest layout that works: {' '.join(map(_flag, nearest, nearest.values()))}.")


def _flag(name: str, value: object) -> str:
    flag = name.replace("_", "-")
    return f"without --{flag}" if value is None else f"--no-{flag}" if value is False else f"--{flag} {value}"


def nearest_settings(job: Job, config: dict[str, Any]) -> Changes:
    """Empty if the layout works as it is, or if no nearby one does."""
    asked, problem = build_layout(job, config)
    if not problem:
        return {}
    devices = min(MAX_DEVICES, config.get("gpus") or asked.devices)
    before = config | {"gpus": devices, "global_batch": config.get("global_batch") or asked.global_batch}
    spare = {name: value for name, value in _DISPENSABLE.items() if config.get(name, value) != value}
    dropped = [{}, *({name: value} for name, value in spare.items()), spare]
    changes = [
        {name: value for name, value in sizes.items() if value != before[name]} | without
        for sizes, without in product(_sizes(job, before, asked), dropped)
    ]
    for change in sorted(filter(None, changes), key=lambda each: _distance(each, before)):
        tried = {name: value for name, value in (before | change).items() if value is not None}
        if build_layout(job, tried)[1] is None:
            return change
    return {}


def _distance(change: Changes, before: dict[str, Any]) -> float:
    return sum(
        _DISPENSING if name in _DISPENSABLE else abs(log(value / before[name])) + 0.5 + (name == "gpus")
        for name, value in change.items()
    )


def _near(value: int, options: list[int]) -> list[int]:
    return list(dict.fromkeys([*sorted(options, key=lambda option: abs(log(option / value)))[:3], 1]))


def _sizes(job: Job, before: dict[str, Any], asked: Layout) -> Iterator[dict[str, int]]:
    """Sizes near those asked for, with the devices and the batch rounded to suit them."""
    limits, devices, batch = limits_of(job.model), before["gpus"], before["global_batch"]
    for tp, pp, cp in product(
        _near(asked.tp, divisors(limits.heads or devices)),
        _near(asked.pp, [n for n in (asked.pp, *divisors(devices)) if n <= limits.layers]),
        _near(asked.cp, divisors(job.seq_len)),
    ):
        dp = max(1, round(devices / (tp * pp * cp)))
        micros = {asked.micro_batch, _near(asked.micro_batch, divisors(max(1, batch // dp)))[0]}
        for experts, micro, vpp in product(_grids(job, before, tp, dp * cp * tp), micros, {asked.vpp, 1}):
            sizes = {"gpus": dp * tp * pp * cp, "batchsize": micro, "tp": tp, "pp": pp, "vpp": vpp, "cp": cp}
            rounds = max(1, round(batch / (micro * dp)))
            for count in {rounds, max(2 * pp, rounds + rounds % 2)}:
                stated = {"grad_accum": count} if "grad_accum" in before else {}
                yield sizes | {"global_batch": micro * dp * count} | stated | experts


def _grids(job: Job, before: dict[str, Any], tp: int, stage_devices: int) -> Iterator[dict[str, int]]:
    """The nearest EP for each expert TP worth trying."""
    free = 1 if job.recipe.sequence_parallel else tp
    for etp in {before["etp"], tp, 1} if "etp" in before else {free}:
        if stage_devices % etp == 0:
            options = divisors(gcd(limits_of(job.model).experts or 1, stage_devices // etp))
            yield {"ep": _near(before["ep"], options)[0]} | ({"etp": etp} if "etp" in before else {})
