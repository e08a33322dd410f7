"""What a profile is, and where its time went. Results are in microseconds, and None where it cannot tell."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from core.errors import require_count
from core.profile import batches
from core.profile.profile import Row, Tables

PARTS = ("compute", "communication", "exposed_communication", "exposed_copy", "idle")
_ALL_UNITS = -1
_CONTENTS = {
    "timeline": "device_events",
    "steps": "step_times",
    "kernel_totals": "kernel_times",
    "host_operators": "host_ops",
    "collectives": "collectives",
    "links": "links",
    "memory": "memory",
    "counters": "counters",
}
_UNKNOWN = {
    "timeline": "Idle time and overlap are unknown: there is no device timeline. Capture a trace with device activity, "
    "such as torch.profiler with the CUDA or NPU activity and export_chrome_trace(), or `nsys export --type sqlite`.",
    "steps": "There are no step marks, so figures cover the whole capture. Give the profiler a schedule, and call its "
    "step() once an iteration.",
    "memory": "Peak memory is unknown. Capture with profile_memory=True.",
}
STEP_PARTS = {
    "compute": "Compute",
    "exposed_communication": "Exposed communication",
    "exposed_copy": "Exposed copies",
    "idle": "Idle",
}


def check_limits(max_steps: int | None, top: int) -> None:
    require_count("top", top)
    if max_steps is not None:
        require_count("max_steps", max_steps)


def microseconds(row: Row) -> Row:
    """Each `_ns` column as `_us`."""
    return {
        key.removesuffix("_ns") + "_us" if key.endswith("_ns") else key: (
            value / 1000 if key.endswith("_ns") and value is not None else value
        )
        for key, value in row.items()
    }


def by_unit(rows: list[Row]) -> dict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.pop("unit")].append(row)
    return grouped


def mean(rows: list[Row], key: str) -> float | None:
    values = [row[key] for row in rows]
    return fmean(values) if values and None not in values else None


def catalogue_row(tables: Tables) -> Row:
    (about,) = tables.rows("""
        SELECT string_agg(DISTINCT format, ', ' ORDER BY format) AS format, count(*) AS rank_count,
               string_agg(DISTINCT device_name, ', ' ORDER BY device_name) AS hardware FROM ranks""")
    (steps,) = tables.rows("""
        SELECT coalesce(max(steps), 0) AS step_count, sum(total_ns) / sum(steps) / 1000 AS step_us
        FROM (SELECT count(*) AS steps, sum(step_ns) AS total_ns FROM step_times GROUP BY unit)""")
    return about | steps


def notices(tables: Tables) -> dict[str, list[Any]]:
    """`warnings` and `notes` as sentences, each said once with the ranks it concerns, and `data_quality` as rows."""
    rows = tables.rows("""
        SELECT level, code, message, sum(count)::BIGINT AS count,
               list(DISTINCT rank ORDER BY rank) FILTER (scope = 'unit' AND (SELECT count(*) FROM ranks) > 1) AS ranks
        FROM warnings GROUP BY ALL ORDER BY min(unit), code, message""")
    told: dict[str, list[Any]] = {"warnings": [], "notes": [], "data_quality": rows}
    for row in rows:
        ranks = row["ranks"] or []
        where = f"{len(ranks)} ranks: " if len(ranks) > 8 else f"Rank {', '.join(map(str, ranks))}: " if ranks else ""
        told[f"{row['level']}s"].append(where + row["message"])
    return told


def info(tables: Tables) -> dict[str, Any]:
    (profile,) = tables.profiles
    contents = {name: tables.has(table) for name, table in _CONTENTS.items()}
    known = contents | {"timeline": contents["timeline"] or tables.has("vendor_steps")}
    ranks = tables.rows("""
        SELECT unit, rank, recorded_rank IS NOT NULL AS rank_recorded, device, device_name, memory_bytes, world_size,
               vendor, source FROM ranks ORDER BY unit""")
    told = notices(tables)
    known["steps"] |= any(row["code"] == "cut_off" for row in told["data_quality"])
    told["notes"] += [advice for name, advice in _UNKNOWN.items() if not known[name]]
    return {
        "profile_id": profile.id,
        "name": profile.name,
        **catalogue_row(tables),
        "vendor": ", ".join(sorted({rank.pop("vendor") for rank in ranks} - {None})) or None,
        "world_size": max((rank.pop("world_size") or 0 for rank in ranks), default=0) or None,
        "size_bytes": profile.size_bytes,
        "contents": contents,
        **told,
        "ranks": ranks,
    }


def summary(tables: Tables, max_steps: int | None, top: int) -> dict[str, Any]:
    result = info(tables)
    parts = ", ".join(f"{part}_ns" for part in PARTS)
    captures = by_unit(tables.rows(f"SELECT unit, kernel_count, span_ns, {parts} FROM capture_times"))
    first = f"QUALIFY row_number() OVER (PARTITION BY unit ORDER BY start_ns, step) <= {max_steps or 2**31}"
    steps = by_unit(
        tables.rows(f"SELECT unit, step, basis, step_ns, {parts} FROM step_times {first} ORDER BY start_ns, step")
    )
    peaks = by_unit(
        tables.rows("SELECT unit, peak_allocated_bytes, peak_reserved_bytes FROM memory_peaks WHERE place = 'device'")
    )
    kernels = "kernel_times"
    if max_steps:
        kernels = f"""(FROM kernel_times k WHERE unit NOT IN (SELECT unit FROM kernel_times WHERE step IS NOT NULL)
                       OR (unit, step) IN (SELECT (unit, step) FROM step_times {first}))"""
    tops, kinds = (by_unit(_ranked(tables, kernels, *how)) for how in (("name", top), ("kind", 100)))
    for rank in result["ranks"]:
        unit = rank["unit"]
        rank |= microseconds(captures[unit][0])
        rank |= peaks[unit][0] if unit in peaks else {"peak_allocated_bytes": None, "peak_reserved_bytes": None}
        rank["steps"] = [microseconds(step) for step in steps[unit]]
        keys = [f"{part}_us" for part in ("step", *PARTS)]
        rank["mean_step"] = {key: mean(rank["steps"], key) for key in keys} if rank["steps"] else None
        rank |= {"top_kernels": tops[unit], "kinds": kinds[unit]}
    result |= {"top_kernels": tops[_ALL_UNITS], "kinds": kinds[_ALL_UNITS]}
    result["batches"] = batches.by_batch(tables)
    result["top_host_operators"] = [] if tables.has("kernel_times") else _host_operators(tables, top)
    return result


def _ranked(tables: Tables, kernels: str, key: str, top: int) -> list[Row]:
    """Kernels by name, copies left out, or all device work by kind. For each unit, and for `_ALL_UNITS`."""
    most = "(total_ns, op_name, kind)"
    named = f"name, arg_max(kind, {most}) AS kind, arg_max(op_name, {most}) AS operator" if key == "name" else "kind"
    rows = tables.rows(f"""
        SELECT *, total_ns / nullif(calls, 0) AS mean_ns,
               total_ns / nullif(sum(total_ns) OVER (PARTITION BY unit), 0) AS share
        FROM (SELECT coalesce(k.unit, {_ALL_UNITS}) AS unit, {named}, sum(calls)::BIGINT AS calls,
                     sum(total_ns)::BIGINT AS total_ns, min(min_ns) AS min_ns, max(max_ns) AS max_ns
              FROM {kernels} k {"WHERE category <> 'copy'" if key == "name" else ""}
              GROUP BY k.{key}, ROLLUP (k.unit))
        QUALIFY row_number() OVER (PARTITION BY unit ORDER BY total_ns DESC, {key}) <= {top}
        ORDER BY total_ns DESC, {key}""")
    return [microseconds(row) for row in rows]


def _host_operators(tables: Tables, top: int) -> list[Row]:
    rows = tables.rows(f"""
        SELECT name, sum(calls)::BIGINT AS calls, sum(self_ns)::BIGINT AS self_ns FROM (
          SELECT name, 1 AS calls, self_ns FROM host_times WHERE category = 'op'
          UNION ALL SELECT name, calls, self_ns FROM host_totals WHERE {not tables.has("host_ops")}
        ) GROUP BY ALL ORDER BY self_ns DESC, name LIMIT {top}""")
    return [microseconds(row) for row in rows]
