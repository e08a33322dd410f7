"""Tell device work from host spans among an XSpace's events, and write a unit for each device."""

from typing import Any

from core.errors import InputError
from core.profile.tables import literal
from ingest.profiles.frame.files import File
from ingest.profiles.frame.output import Output, Unit
from ingest.profiles.xplane.planes import Space

_SUMMARIES = "Steps|XLA (Modules|Ops|TraceMe)|(Framework|TensorFlow) .*|Source code|Launch Stats"
"""Lines of a device that repeat its work at another level."""
# A GPU's work is on its streams, and a TPU's on the line `XLA Ops`. On a CPU, XLA runs its operations on host threads.
# There, and on a TPU, a loop or a call spans the operations inside it.
_STAGE = r"""
CREATE MACRO sizes(details, name) AS
  try_cast('[' || nullif(regexp_extract(details, name || ':([\d,]+)', 1), '') || ']' AS BIGINT[]);
CREATE VIEW timed AS SELECT *, try(start_ns + {base}) AS since, try(since + duration_ns) AS until FROM spans;
CREATE TABLE work AS
WITH placed AS (
  SELECT *, CASE WHEN plane LIKE '/device:GPU:%' THEN if(line LIKE 'Stream%', plane, NULL)
                 WHEN plane LIKE '/device:%' THEN if(line = 'XLA Ops', plane, NULL)
                 WHEN hlo_op IS NOT NULL AND NOT EXISTS (FROM spans WHERE plane LIKE '/device:%')
                 THEN '/device:CPU:' || coalesce(device_ordinal, '0') END AS device
  FROM timed
)
FROM placed WHERE device IS NOT NULL
QUALIFY device LIKE '%GPU%' OR NOT regexp_matches(name, '^(while|call|cond|conditional)([._]\d+)*$') AND coalesce(
  lead(until) OVER (PARTITION BY plane, thread ORDER BY since, until DESC) > until
  OR lead(duration_ns) OVER (PARTITION BY plane, thread ORDER BY since, until DESC) = 0, true);
"""


def write(file: File, output: Output, space: Space) -> None:
    """Times count from the epoch, or from the start of the profile."""
    sql, started = output.sql, _whole(space.stats.get("Task Environment", {}).get("profile_start_time"))
    ((latest,),) = sql.execute("SELECT max(start_ns) FROM spans").fetchall()
    if latest is None:
        raise InputError(f"{file.name} is an XPlane profile without events. Did anything run while it was recorded?")
    sql.execute(_STAGE.format(base=started if started and latest < 10**18 else 0))
    devices = [device for (device,) in sql.execute("SELECT DISTINCT device FROM work ORDER BY 1").fetchall()]
    for device in devices or [""]:
        unit = output.unit(host=space.host, **_described(device, space.stats.get(device, {})))
        _write_host(unit, device)
        if device:
            _write_device(unit, device)
    unread = f"""SELECT count(*), mode(line ORDER BY line) FROM spans
                 WHERE plane LIKE '/device:%' AND duration_ns > 0
                 AND id NOT IN (SELECT id FROM work) AND NOT regexp_full_match(coalesce(line, ''), '{_SUMMARIES}')"""
    ((count, line),) = sql.execute(unread).fetchall()
    if count:
        output.warn("unread_events", f"Left out {count:,} device events on lines such as {line}.", count)


def _whole(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and 0 < int(text) < 2**62 else None


def _described(device: str, stats: dict[str, str]) -> dict[str, Any]:
    kind, _, number = device.removeprefix("/device:").partition(":")
    name = stats.get("gpu_device_name") or stats.get("device_type_string") or ("CPU" if kind == "CPU" else None)
    cores, khz = _whole(stats.get("core_count")), _whole(stats.get("clock_rate"))
    return {
        "device": (_whole(number) or 0) % 2**31 if number else None,
        "device_name": name,
        "vendor": {"nvidia": "NVIDIA", "amd": "AMD"}.get(stats.get("device_vendor", "").lower()),
        "memory_bytes": _whole(stats.get("memory_size")),
        "core_count": cores and cores % 2**31,
        "clock_mhz": khz and khz / 1000,
    }


def _write_host(unit: Unit, device: str) -> None:
    """Python's frames are named `$file.py:12 function`. A TPU marks its steps itself."""
    unit.write(
        "host_ops",
        f"""SELECT id, name, thread, since AS start_ns, until AS end_ns,
              try_cast(correlation_id AS BIGINT) AS correlation,
              CASE WHEN correlation IS NOT NULL THEN 'runtime' WHEN starts_with(name, '$') THEN 'python'
                   WHEN step_num IS NULL AND (hlo_op IS NOT NULL OR {not device}) THEN 'op' ELSE 'annotation'
              END AS category
            FROM timed WHERE plane LIKE '/host:%' AND duration_ns > 0 AND id NOT IN (SELECT id FROM work)""",
    )
    times = "since AS start_ns, until AS end_ns FROM timed"
    own = (
        f"SELECT dense_rank() OVER (ORDER BY since) AS step, {times} WHERE plane = {literal(device)} AND line = 'Steps'"
    )
    marked = f"SELECT try_cast(step_num AS BIGINT) AS step, {times} WHERE plane LIKE '/host:%' AND step IS NOT NULL"
    if not (("TPU" in device and unit.write("step_marks", own)) or unit.write("step_marks", marked)):
        unit.note("no_jax_steps", 'To see steps, put each in jax.profiler.StepTraceAnnotation("train", step_num=step).')


def _write_device(unit: Unit, device: str) -> None:
    """A TPU runs a matrix product as a convolution."""
    unit.write(
        "device_events",
        rf"""SELECT id, name, thread AS stream, since AS start_ns, until AS end_ns,
               if(memcpy_details IS NOT NULL OR regexp_matches(name, '^Mem(cpy|set)'), 'copy', NULL) AS category,
               if(hlo_category LIKE '%convolution%', 'matmul', NULL) AS kind,
               try_cast(correlation_id AS BIGINT) AS correlation, regexp_replace(hlo_op, '(\.\d+)+$', '') AS op_name,
               sizes(kernel_details, 'grid') AS grid, sizes(kernel_details, 'block') AS block,
               try_cast(sizes(kernel_details, 'regs')[1] AS INTEGER) AS registers,
               sizes(memcpy_details, 'size')[1] AS size_bytes
             FROM work WHERE device = {literal(device)}""",
    )
