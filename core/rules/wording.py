"""Figures and names inside a finding's sentences."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from core import units
from core.profile.evidence import Evidence
from core.profile.profile import Row

KIND_NAMES = {
    "tp": "tensor-parallel",
    "dp": "data-parallel",
    "pp": "pipeline",
    "cp": "context-parallel",
    "ep": "expert-parallel",
    "other": "other",
}
_NAME_CHARACTERS = 70


def times(count: float) -> str:
    return "once" if count == 1 else f"{units.number(count)} times"


def time(microseconds: float) -> str:
    return units.figure(microseconds, "us")


def listing(words: Iterable[object], most: int = 8) -> str:
    names = list(map(str, words))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def ranks(numbers: Sequence[int]) -> str:
    return f"Rank{'s' * (len(numbers) > 1)} {listing(numbers)}"


def short(name: str | None) -> str:
    """A kernel without its template arguments."""
    bare = re.split(r"(?<=\w)[<(](?!\d+\))", re.sub(r"^void |\(anonymous namespace\)::", "", name or ""), maxsplit=1)[0]
    return bare if len(bare) <= _NAME_CHARACTERS else bare[: _NAME_CHARACTERS - 1] + "…"


def tensor(operand: Mapping[str, Any]) -> str:
    return f"{operand['dtype']} {operand['shape']}"


def operator(row: Mapping[str, Any]) -> str:
    """A row of the roofline, with the sizes that tell it from its namesakes."""
    dims = row["dims"]
    if "m" in dims:
        return f"{short(row['name'])} (M {dims['m']}, N {dims['n']}, K {dims['k']})"
    if "heads" in dims:
        return f"{short(row['name'])} ({dims['heads']} heads of {dims['head_dim']}, sequence {dims['seqlen']})"
    return short(row["name"]) + (f" on {tensor(row['inputs'][0])}" if row["inputs"] else "")


def longest(rows: Sequence[Row], most: int = 3) -> list[str]:
    """The rows of `Evidence.unfused` that take longest."""
    ranked = sorted(rows, key=lambda row: -row["free_us"])[:most]
    return [f"{operator(row)}: {units.number(row['calls'])} calls, {time(row['time_us'])}." for row in ranked]


def gaps(evidence: Evidence, *causes: str) -> list[str]:
    """How many gaps have these causes, and the longest."""
    rows = evidence.idle_by_unit
    number = sum(row["gaps"][cause] for row in rows.values() for cause in causes) / len(rows)
    total = sum(evidence.idle.get(cause, 0) for cause in causes)
    gaps = "1 such gap" if round(number, 1) == 1 else f"{units.number(round(number, 1))} such gaps"
    device = "The mean device" if len(rows) > 1 else "The device"
    lines = [f"{device} is idle for {time(total)} in {gaps}{' in an average step' * evidence.stepped}."]
    if found := [(gap, unit) for unit, row in rows.items() for gap in row["longest"] if gap["cause"] in causes]:
        gap, unit = max(found, key=lambda pair: pair[0]["gap_us"])
        where = f" on rank {evidence.ranks[unit]['rank']}" if len(evidence.ranks) > 1 else ""
        where += "" if gap["step"] is None else f" in step {gap['step']}"
        inside = f", while the host was in {short(gap['host_span'])}" if gap["host_span"] else ""
        lines.append(f"The longest is {time(gap['gap_us'])}{where}, before {short(gap['before'])}{inside}.")
    return lines


def collective(row: Mapping[str, Any]) -> str:
    """A row of `Evidence.bandwidths`."""
    name: str = row["operation"].replace("_", "-")
    name += f" of {units.size(row['size_bytes'])}" if row["size_bytes"] else ""
    return name[0].upper() + name[1:] + (f" in {row.get('group_title', row['group'])}" if row["group"] else "")


def chain(row: Mapping[str, Any]) -> str:
    """A fusion candidate's operators, without the tiny ones of a long chain."""
    members = row["operators"]
    if len(members) > 9:
        members = [each for each in members if each["time_us"] > 0.01 * row["time_us"]]
    return " → ".join(short(each["action"]) for each in members)
