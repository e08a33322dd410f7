"""Load the events of a Kineto trace into the view `trace`, each with its role."""

import re
from typing import Any

from core.profile.tables import literal
from ingest.profiles.frame.files import File
from ingest.profiles.frame.output import Output
from ingest.profiles.frame.trace_json import load_events

_ARGUMENTS = """
    "External id" BIGINT, correlation BIGINT, device BIGINT, stream VARCHAR, grid JSON, block JSON,
    "registers per thread" INTEGER, "shared memory" BIGINT, "est. achieved occupancy %" DOUBLE, bytes BIGINT,
    "memory bandwidth (GB/s)" DOUBLE, "Input Dims" JSON, "Input type" JSON, "Input Strides" JSON,
    "Concrete Inputs" JSON, "Call stack" VARCHAR, "Sequence number" BIGINT, "Fwd thread id" BIGINT,
    "Module Hierarchy" VARCHAR, kernel_file VARCHAR, "Collective name" VARCHAR, "In msg nelems" BIGINT,
    "Out msg nelems" BIGINT, dtype VARCHAR, "Group size" INTEGER, "Process Group Name" VARCHAR,
    "Process Group Description" VARCHAR, "Process Group Ranks" VARCHAR, "Total Allocated" BIGINT,
    "Total Reserved" BIGINT, "Device Type" INTEGER, "Device Id" INTEGER, Addr BIGINT"""
_COLUMNS = {
    "ph": "VARCHAR",
    "cat": "VARCHAR",
    "name": "VARCHAR",
    "pid": "VARCHAR",
    "tid": "VARCHAR",
    "dur": "DOUBLE",
    "args": f"STRUCT({_ARGUMENTS})",
}
_NANOSECONDS = {
    "DOUBLE": "if(abs(ts) < 9e15, ts::BIGINT * 1000 + ((ts - ts::BIGINT) * 1000)::BIGINT, NULL)",
    "DECIMAL(19, 3)": "try_cast(ts::DECIMAL(22, 3) * 1000 AS BIGINT)",
}
"""By the type in which `ts` is read. The wide decimal takes a tenth of the time of reading a trace."""
# Events of different roles share columns, which `_TRACE` names again: an empty column costs as much as a full one.
_EVENTS = """
    SELECT id, name, role::ENUM('op', 'annotation', 'python', 'runtime', 'kernel', 'copy', 'memory', 'counters',
                                'commands', 'unread') AS role,
           if(role = 'kernel' OR role = 'copy', coalesce(args.stream, tid), pid || '/' || tid) AS thread,
           {start_ns} AS start_ns, if(role = 'memory', 0, try_cast(dur * 1000 AS BIGINT)) AS duration_ns,
           args."External id" AS external_id, coalesce(args.correlation, args.Addr) AS correlation,
           coalesce(args."Sequence number", args."registers per thread", args."Total Allocated") AS sequence_number,
           coalesce(args."Fwd thread id", args."shared memory", args."Total Reserved") AS forward_thread,
           if(role = 'kernel', args.grid, args."Input Dims") AS input_shapes,
           if(role = 'kernel', args.block, args."Input type") AS input_types,
           args."Input Strides" AS input_strides, args."Concrete Inputs" AS input_values, args."Call stack" AS stack,
           try_cast(CASE WHEN role = 'memory' THEN args."Device Id"
                         WHEN role = 'kernel' OR role = 'copy' THEN coalesce(args.device, try_cast(pid AS BIGINT))
                    END AS INTEGER) AS device,
           try_cast(args."est. achieved occupancy %" AS TINYINT) AS occupancy_percent,
           args.bytes AS size_bytes, args."Device Type" = 0 AS on_host,
           NOT isfinite(args."memory bandwidth (GB/s)") AS bare_number,
           CASE WHEN coalesce(args."Collective name", args."Process Group Name") IS NOT NULL THEN json_object(
                  'collective', args."Collective name", 'in_elements', args."In msg nelems",
                  'out_elements', args."Out msg nelems", 'dtype', args.dtype, 'group_size', args."Group size",
                  'group_id', args."Process Group Name", 'description', args."Process Group Description",
                  'ranks', args."Process Group Ranks")
                WHEN coalesce(args."Module Hierarchy", args.kernel_file) IS NOT NULL THEN json_object(
                  'module', args."Module Hierarchy", 'kernel_file', args.kernel_file)
           END AS attributes{process}
    FROM (SELECT *, CASE
      WHEN ph <> 'X' THEN CASE WHEN name = '[memory]' OR name = '[OutOfMemory]' THEN 'memory'
                               WHEN ph = 'B' AND (cat = 'kernel' OR cat = 'gpu_memcpy') THEN 'unread' END
      WHEN cat = 'cpu_op' OR cat = 'Operator' OR cat IS NULL
        THEN if(starts_with(name, 'ProfilerStep#') OR starts_with(name, 'Optimizer.'), 'annotation', 'op')
      WHEN cat = 'python_function' THEN 'python'
      WHEN cat = 'kernel' OR cat = 'Kernel' THEN 'kernel'
      WHEN ends_with(cat, '_runtime') OR ends_with(cat, '_driver') OR cat = 'Runtime' THEN 'runtime'
      WHEN cat = 'user_annotation' THEN 'annotation'
      WHEN cat IN ('gpu_memcpy', 'gpu_memset', 'Memcpy', 'Memset') THEN 'copy'
      WHEN cat = 'cuda_profiler_range' THEN 'counters'
      WHEN cat = 'mtia_ccp_events' THEN 'commands'
      WHEN args.stream IS NOT NULL AND NOT regexp_matches(cat, 'sync|annotation|cuda_event|overhead') THEN 'unread'
    END AS role FROM events) WHERE role IS NOT NULL"""
_TRACE = """
    CREATE OR REPLACE VIEW trace AS
    SELECT *, thread AS stream, input_shapes AS grid, input_types AS block, sequence_number AS registers,
           forward_thread AS shared_memory_bytes, occupancy_percent / 100 AS occupancy, correlation AS address,
           sequence_number AS allocated_bytes, forward_thread AS reserved_bytes
    FROM loaded"""


def is_merged(file: File) -> bool:
    """SGLang merges its ranks' traces into one, and puts a label such as `[TP01-PP00]` before each process id."""
    return file.head_has(rb'"pid":\s*"\[(TP|DP|PP|EP)\d')


def load_trace(file: File, output: Output) -> dict[str, Any]:
    """Returns the trace's header. The view's rows are in the table `loaded`, with a `process` if they were merged."""
    events = _EVENTS.replace("{process}", ", split_part(pid, ' ', 1) AS process" * is_merged(file))
    ts = "DOUBLE" if _fits_a_double(file) else "DECIMAL(19, 3)"
    events = events.replace("{start_ns}", _NANOSECONDS[ts])
    # Memory events spell `Bytes`, and traces of 2021 `external id`. Correlation ids tell all that flows do.
    header = load_events(file, output, "loaded", _COLUMNS | {"ts": ts}, events, any_case=True, unused_phases="sf")
    output.sql.execute(_TRACE)
    return header


def _fits_a_double(file: File) -> bool:
    """Whole microseconds do, and nanoseconds since Kineto's base time. Nanoseconds since 1970 do not."""
    times = re.findall(rb'"ts":\s*"?([\d.]{1,30})[",]', file.head)
    return len(times) >= 20 and all(b"." not in time or int(b"0" + time.partition(b".")[0]) < 2**43 for time in times)


def narrow(output: Output, process: str) -> None:
    """From now on, the view holds only this process of a merged trace."""
    output.sql.execute(f"{_TRACE} WHERE process = {literal(process)}")
