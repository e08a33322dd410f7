"""Write one rank's collectives, groups and links."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from core.profile.profile import fetch
from ingest.profiles.ascend.groups import Group
from ingest.profiles.ascend.traffic import Hop, Timing
from ingest.profiles.frame import names
from ingest.profiles.frame.output import Unit

_Row = TypeVar("_Row", Hop, Timing)
_KINDS = {"tp": "tp", "dp": "dp(_cp|_modulo_exp.*)?", "pp": "pp.*", "cp": "cp.*", "ep": "ep|exp|tp_exp|tp_ep"}
_NAME = re.compile(r"hcom_(?P<operation>[a-z]+)_+(?P<group>\d{3})_\d+", re.IGNORECASE)


def by_rank(rows: Sequence[_Row], field: str) -> dict[int | None, list[_Row]]:
    found: dict[int | None, list[_Row]] = defaultdict(list)
    for row in rows:
        found[getattr(row, field)].append(row)
    return found


def write_collectives(unit: Unit, mine: str, timings: Sequence[Timing], groups: Mapping[str, Group]) -> None:
    """A kernel's name is unique in a step, and has the last three digits of its group's id."""
    events = fetch(
        unit.output.sql,
        f"""SELECT id AS event_id, name, step, group_id, dtype, elements, algorithm FROM tasks
            WHERE {mine} AND category = 'communication' AND start_ns IS NOT NULL ORDER BY start_ns""",
    )
    waiting: dict[str, list[Timing]] = defaultdict(list)
    for timing in sorted(timings, key=lambda timing: timing.start_ns or 0):
        waiting[timing.name].append(timing)
    endings = defaultdict(list)
    for name in groups:
        endings[name[-3:]].append(name)
    rows = []
    for event in events:
        if not event["group_id"] and (named := _NAME.match(event["name"] or "")):
            event["group_id"] = endings[named["group"]][0] if len(endings[named["group"]]) == 1 else named["group"]
        rows.append(event | (_timed(waiting[event["name"]].pop(0)) if waiting[event["name"]] else {}))
    rows += [_timed(timing) | _placed(timing) for left in waiting.values() for timing in left]
    if rows:
        unit.write("collectives", [_sized(row, groups.get(row["group_id"], Group())) for row in rows])
    rank = unit.about["recorded_rank"]
    unit.write("process_groups", [_group(name, group) for name, group in groups.items() if rank in group.ranks])


def _timed(timing: Timing) -> dict[str, Any]:
    kept = ("group_id", "name", "transit_ns", "wait_ns", "sync_ns", "transport", "moved_bytes")
    return {name: getattr(timing, name) for name in kept}


def _placed(timing: Timing) -> dict[str, Any]:
    known = timing.start_ns is not None and timing.elapsed_ns is not None
    end_ns = (timing.start_ns or 0) + (timing.elapsed_ns or 0) if known else None
    return {"step": timing.step, "start_ns": timing.start_ns, "end_ns": end_ns}


def _sized(row: dict[str, Any], group: Group) -> dict[str, Any]:
    """The count is of one rank's share. Without it, the size follows from the bytes that this rank's links moved."""
    elements, moved, algorithm = (row.pop(name, None) for name in ("elements", "moved_bytes", "algorithm"))
    size = len(group.ranks) or None
    operation = re.sub(r"hcom_|_.*", "", (row["name"] or "").lower())
    whole = elements * size if elements and size else None
    counts = {"allgather": (elements, whole), "reducescatter": (whole, elements), "alltoall": (whole, whole)}
    elements_in, elements_out = counts.get(operation, (elements, elements)) if elements else (None, None)
    bits = re.search(r"(8|16|32|64|128)$", row.get("dtype") or "")
    size_bytes = None
    if elements_in and elements_out and bits:
        size_bytes = max(elements_in, elements_out) * int(bits[0]) // 8
    elif moved and operation in ("send", "receive", "batchsendrecv"):
        size_bytes = moved
    elif moved and size and size > 1 and operation in ("allreduce", *counts):
        from core.timing.collective_time import bus_factor

        size_bytes = round(moved / bus_factor("all_reduce" if operation == "allreduce" else "all_gather", size))
    attributes = {name: value for name, value in (("link_bytes", moved), ("algorithm", algorithm)) if value}
    return row | {
        "group_size": size,
        "in_elements": elements_in,
        "out_elements": elements_out,
        "size_bytes": size_bytes if size_bytes and size_bytes < 2**62 else None,
        "attributes": attributes or None,
    }


def _group(name: str, group: Group) -> dict[str, Any]:
    kind = next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, group.description or "")), None)
    return {"group_id": name, "description": group.description or None, "parallel_kind": kind, "ranks": group.ranks}


def write_links(unit: Unit, hops: Sequence[Hop], groups: Mapping[str, Group] | None) -> None:
    """`groups` turn positions into ranks, and are None where the hops hold ranks already."""
    rows, unplaced, untimed = [], set(), 0
    for hop in hops:
        if hop.src == hop.dst or hop.transport == "LOCAL" or hop.size_bytes == 0:
            continue
        src, dst = (hop.src, hop.dst) if groups is None else _ends(hop, groups.get(hop.group, Group()))
        if not hop.size_bytes or not hop.transit_ns:
            untimed += hop.size_bytes is None or hop.transit_ns is None
        elif src is None or dst is None:
            unplaced.add(hop.group)
        else:
            rows.append(hop._replace(src=src, dst=dst)._asdict())
    if rows:
        listed = unit.output.typed("links", [{"group_id": row.pop("group") or None, **row} for row in rows])
        unit.write("links", f"SELECT * REPLACE ({names.operation_sql('operation')} AS operation) FROM ({listed})")
    if untimed:
        unit.warn("skipped_rows", f"Skipped {untimed:,} link entries whose size or time is no number.", untimed)
    if unplaced:
        unit.note(
            "unplaced_links",
            f"The links of {len(unplaced)} groups are left out, as the export does not say which ranks are in them. "
            "Add the other ranks' folders, or profiler_metadata.json with its parallel_group_info.",
            len(unplaced),
        )


def _ends(hop: Hop, group: Group) -> tuple[int | None, int | None]:
    """Point-to-point entries of 2023 hold ranks, which shows in a number beyond the group's size."""
    if max(hop.src, hop.dst) >= len(group.ranks) and {hop.src, hop.dst} <= set(group.ranks):
        return hop.src, hop.dst
    return group.rank_at(hop.src), group.rank_at(hop.dst)
