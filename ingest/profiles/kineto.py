"""PyTorch profiler (Kineto) traces, from 2021 on."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from core.errors import InputError
from ingest.profiles.frame.files import CutOff, File
from ingest.profiles.frame.formats import Format, Job
from ingest.profiles.frame.output import Output, Unit
from ingest.profiles.frame.trace_json import load_events
from ingest.profiles.kineto_events import is_merged, load_trace
from ingest.profiles.kineto_merged import each_rank, repeats

_HOUR_NS = 3600 * 10**9
_MAX_METADATA_CHARACTERS = 200_000
_ELEMENT_BYTES = {
    1: "Byte Char Bool QInt8 QUInt8 Float8_e4m3fn Float8_e5m2 Float8_e4m3fnuz Float8_e5m2fnuz",
    2: "Half BFloat16 Short",
    4: "Float Int",
    8: "Double Long ComplexFloat",
}
_ON_DEVICE = "role IN ('kernel', 'copy')"
_ON_HOST = "role IN ('op', 'annotation', 'python', 'runtime')"


def find(files: Sequence[File]) -> Iterator[Job]:
    traces = [file for file in files if file.head_has(rb"\A\s*[\[{]") and _is_trace(file)]
    copies = [file for file in traces if repeats(file, traces)]
    return (Job([file], covers=copies) for file in traces if file not in copies)


def _is_trace(file: File) -> bool:
    """Users' own metadata can push a trace's keys past its head."""
    if file.head_has(rb'"traceEvents"|"deviceProperties"|"ph"\s*:|"schemaVersion"'):
        return True
    with suppress(CutOff):
        return b'"traceEvents"' in next(file.blocks(2**23))[0]
    return False


def read(job: Job, output: Output) -> None:
    (file,) = job.files
    header = load_trace(file, output)
    _set_aside_impossible(output)
    counts = dict(output.sql.execute("SELECT role, count(*) FROM trace GROUP BY ALL").fetchall())
    if not counts:
        raise InputError(f"{file.name} is a trace without PyTorch operators or kernels. Was the profiler active?")
    base = _integer(header.get("baseTimeNanoseconds")) or 0
    base = base if 0 < base < 2**62 and _first(output, "SELECT max(start_ns) FROM trace") < 10**18 else 0
    for own in each_rank(output, header) if is_merged(file) else [header]:
        _write_process(output, own, base, has_memory="memory" in counts)
    if "counters" in counts:
        _write_counters(file, output.units[0])
        output.note(
            "counters_only", "The trace holds CUPTI counters in place of kernels. Capture without them for times."
        )
    for role, what in (("commands", "MTIA command events"), ("unread", "device events of an unknown category or form")):
        if count := counts.get(role):
            output.warn("unread_events", f"Left out of every figure: {count:,} {what}.", count)
    output.sql.execute("DROP TABLE loaded")


def _write_process(output: Output, header: dict[str, Any], base: int, *, has_memory: bool) -> None:
    times = f"trace.start_ns + {base} AS start_ns, trace.start_ns + duration_ns + {base} AS end_ns"
    found = output.sql.execute(f"SELECT DISTINCT device FROM trace WHERE {_ON_DEVICE} ORDER BY ALL").fetchall()
    devices = [device for (device,) in found] or [None]
    for device in devices:
        unit = _unit(output, header, device)
        on_device = (
            "true" if len(devices) == 1 else f"device IS NOT DISTINCT FROM {'NULL' if device is None else device}"
        )
        _write_host(unit, times)
        if found:
            _write_device(unit, times, on_device)
        _write_groups(unit, header)
        if has_memory:
            _write_memory(unit, base, on_device)


def _first(output: Output, query: str) -> Any:
    return output.sql.execute(query).fetchall()[0][0]


def _set_aside_impossible(output: Output) -> None:
    """Kineto writes time zero for an event whose clock reading was lost."""
    earliest = 1 if (_first(output, "SELECT max(start_ns) FROM trace") or 0) > _HOUR_NS else -_HOUR_NS
    possible = f"start_ns BETWEEN {earliest} AND {2**62} AND duration_ns BETWEEN 0 AND {1000 * _HOUR_NS}"
    impossible = f"NOT coalesce({possible}, false)"
    if dropped := output.changed(f"DELETE FROM loaded WHERE {impossible}"):
        message = f"Set aside {dropped:,} events with an impossible timestamp (such as zero) or duration."
        output.warn("impossible_time", message, dropped)
    if unknown := _first(output, "SELECT count(*) FROM trace WHERE bare_number"):
        output.warn("bare_number", f"Read {unknown:,} copy bandwidths of inf or nan as unknown.", unknown)


def _integer(value: Any) -> int | None:
    return int(value) if re.fullmatch(r"\d{1,19}", str(value)) and int(value) < 2**63 else None


def _small(value: Any) -> int | None:
    number = _integer(value)
    return number if number is not None and number < 2**31 else None


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _distributed(header: dict[str, Any]) -> dict[str, Any]:
    return next(iter(_objects(header.get("distributedInfo"))), {})


def _unit(output: Output, header: dict[str, Any], device: int | None) -> Unit:
    """The header lists the visible devices, not the used ones, and need not list the one that ran the kernels."""
    listed = _objects(header.get("deviceProperties"))
    alike = listed[0] if len({str(each.get("name")) for each in listed}) == 1 else {}
    properties = next((each for each in listed if each.get("id") == device), alike)
    metadata = {key: value for key, value in header.items() if len(json.dumps(value)) < _MAX_METADATA_CHARACTERS}
    amd = properties.get("warpSize") == 64 or any(key.startswith(("roctracer", "hip_")) for key in header)
    return output.unit(
        rank=_small(_distributed(header).get("rank")),
        world_size=_small(_distributed(header).get("world_size")),
        device=_small(device),
        device_name=properties.get("name") or None,
        vendor="AMD"
        if amd
        else "NVIDIA"
        if properties.get("warpSize") == 32 and "computeMajor" in properties
        else None,
        host=header.get("host_name"),
        memory_bytes=_integer(properties.get("totalGlobalMem")),
        core_count=_small(properties.get("numSms")),
        metadata=metadata | {"deviceProperties": properties},
    )


def _write_host(unit: Unit, times: str) -> None:
    unit.write(
        "host_ops",
        f"""SELECT id, name, role AS category, thread, {times},
            if(role = 'runtime', correlation, NULL) AS correlation, input_shapes, input_types, input_strides,
            input_values, replace(stack, ';', chr(10)) AS stack, sequence_number, forward_thread, attributes
            FROM trace WHERE {_ON_HOST}""",
    )
    unit.write(
        "step_marks",
        f"""SELECT try_cast(name[14:] AS BIGINT) AS step, {times} FROM trace
            WHERE role = 'annotation' AND starts_with(name, 'ProfilerStep#') AND step IS NOT NULL""",
    )


def _write_device(unit: Unit, times: str, on_device: str) -> None:
    """`External id` names the operator where the launch is missing. In some versions it repeats `correlation`."""
    unit.write(
        "device_events",
        f"""SELECT * EXCLUDE (external_id) FROM (
              SELECT id, name, if(role = 'copy', 'copy', NULL) AS category, stream, {times},
                correlation, try_cast(grid AS BIGINT[]) AS grid, try_cast(block AS BIGINT[]) AS block, registers,
                shared_memory_bytes, occupancy, size_bytes, nullif(nullif(external_id, correlation), 0) AS external_id
              FROM trace WHERE {_ON_DEVICE} AND {on_device}
            ) LEFT JOIN (
              SELECT external_id, min(id) AS op_id FROM trace WHERE role = 'op' AND external_id IN (
                SELECT external_id FROM trace WHERE {_ON_DEVICE} AND external_id <> correlation)
              GROUP BY ALL HAVING count(*) = 1
            ) USING (external_id)""",
    )
    widths = " ".join(f"WHEN dtype IN {tuple(names.split())} THEN {size}" for size, names in _ELEMENT_BYTES.items())
    unit.write(
        "collectives",
        f"""WITH described AS (
              SELECT id, role, external_id, attributes FROM trace WHERE contains(attributes::VARCHAR, '"collective"')
            ), kernels AS (
              SELECT id, attributes FROM described WHERE role = 'kernel' UNION ALL
              SELECT k.id, any_value(o.attributes) FROM trace k JOIN described o USING (external_id)
              WHERE k.role = 'kernel' AND k.attributes IS NULL AND o.role = 'op' AND external_id <> k.correlation
              GROUP BY ALL
            )
            SELECT id AS event_id, attributes ->> 'collective' AS operation, attributes ->> 'group_id' AS group_id,
              attributes ->> 'group_size' AS group_size, attributes ->> 'dtype' AS dtype,
              (attributes ->> 'in_elements')::BIGINT AS in_elements,
              (attributes ->> 'out_elements')::BIGINT AS out_elements,
              try(greatest(in_elements, out_elements) * CASE {widths} END) AS size_bytes
            FROM kernels""",
    )


def _write_groups(unit: Unit, header: dict[str, Any]) -> None:
    named = unit.output.sql.execute(
        """SELECT DISTINCT attributes ->> 'group_id', attributes ->> 'description', attributes ->> 'ranks' FROM trace
           WHERE contains(attributes::VARCHAR, '"collective"')"""
    ).fetchall()
    listed = _objects(_distributed(header).get("pg_config"))
    named += [(each.get("pg_name"), each.get("pg_desc"), each.get("ranks")) for each in listed]
    groups: dict[str, dict[str, Any]] = {}
    for name, description, ranks in named:
        if name is not None:
            group = groups.setdefault(str(name), {"group_id": str(name)})
            if description and description != "undefined":
                group["description"] = description
            if re.fullmatch(r"\[\d{1,9}(, ?\d{1,9})*\]", str(ranks)):  # A long list is written with "..." in it.
                group["ranks"] = [int(rank) for rank in re.findall(r"\d+", str(ranks))]
    unit.write("process_groups", list(groups.values()))


def _write_memory(unit: Unit, base: int, on_device: str) -> None:
    """Traces of 2021 hold changes but no totals, so their curve counts from the start of the capture."""
    has_totals = _first(unit.output, "SELECT count(allocated_bytes) FROM trace WHERE role = 'memory'")
    running = "sum(if(action = 'oom', 0, size_bytes)) OVER (PARTITION BY place ORDER BY start_ns, id)"
    unit.write(
        "memory",
        f"""SELECT id, start_ns + {base} AS at_ns, if(on_host, 'host', 'device') AS place,
              CASE WHEN name = '[OutOfMemory]' THEN 'oom' WHEN size_bytes < 0 THEN 'free' ELSE 'alloc' END AS action,
              '{"allocator" if has_totals else "since capture start"}' AS component,
              {"allocated_bytes" if has_totals else running} AS allocated_bytes,
              nullif(reserved_bytes, 0) AS reserved_bytes, size_bytes AS change_bytes,
              try_cast(address AS UBIGINT) AS address, thread
            FROM trace WHERE role = 'memory' AND (on_host OR {on_device})""",
    )
    memory = unit.table("memory")
    unit.write(
        "allocations",
        f"""SELECT change_bytes AS size_bytes, at_ns AS start_ns, id AS start_id, address,
              if(lead(action) OVER next = 'free', lead(at_ns) OVER next, NULL) AS end_ns,
              if(lead(action) OVER next = 'free', lead(id) OVER next, NULL) AS end_id
            FROM {memory} WHERE place = 'device' AND address IS NOT NULL
            WINDOW next AS (PARTITION BY address ORDER BY at_ns, id) QUALIFY action = 'alloc'""",
    )
    if not has_totals:
        unit.note(
            "relative_memory", "This profiler recorded no memory totals, so memory counts from the capture's start."
        )


def _write_counters(file: File, unit: Unit) -> None:
    """Counter names are not known beforehand, so these rare traces are read a second time."""
    columns = {"cat": "VARCHAR", "name": "VARCHAR", "args": "JSON"}
    told = len(unit.output.rows)
    load_events(file, unit.output, "ranges", columns, "FROM events WHERE cat = 'cuda_profiler_range'")
    del unit.output.rows[told:]
    unit.write(
        "counters",
        """SELECT name AS kernel, key AS name, try_cast(counter.value AS DOUBLE) AS value
           FROM ranges, json_each(args) counter""",
    )


FORMAT = Format(name="PyTorch Kineto trace", version=3, find=find, read=read, order=90)
