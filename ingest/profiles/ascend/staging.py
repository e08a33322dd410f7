"""The scratch tables into which text files and databases alike are read, before they are dealt out to devices."""

import re

from core.profile.profile import Connection
from ingest.profiles.frame.output import Output

COMPUTE_CORES = r"(KERNEL_)?(AI_?CORE|AI_VECTOR_CORE|AIVEC|AIV|AI_?CPU|MIX_AI[CV]|DSA.*|FFTS_PLUS)"
"""Task types that are kernels."""
CONTROL_TASKS = (
    r"(?i)(event|notify|profil(ing|er)|model|stream|label|maintenance|place_holder|write.value|wait.value|mem_wait"
    r"|mem_write|cmo|barrier|nop|end_graph|sdma|rdma|rdmasend|reduce.inline|reduce.?async|memcpy|ub|c_core)([ _].*)?"
)
"""Names and types of tasks that do no work of their own: signals, waits, and the steps of a collective."""

_SCHEMA = r"""
CREATE TABLE tasks (
  id BIGINT, device INTEGER, step BIGINT, name VARCHAR, category VARCHAR, op_type VARCHAR, core VARCHAR, stream VARCHAR,
  task BIGINT, start_ns BIGINT, end_ns BIGINT, duration_ns BIGINT, blocks BIGINT, input_shapes VARCHAR,
  input_types VARCHAR, input_formats VARCHAR, output_shapes VARCHAR, output_types VARCHAR, output_formats VARCHAR,
  correlation BIGINT, launch_id BIGINT, group_id VARCHAR, dtype VARCHAR, elements BIGINT, algorithm VARCHAR,
  size_bytes BIGINT);
CREATE TABLE readings (event_id BIGINT, name VARCHAR, value DOUBLE);
CREATE TABLE host (
  id BIGINT, name VARCHAR, category VARCHAR, thread VARCHAR, start_ns BIGINT, end_ns BIGINT, correlation BIGINT,
  input_shapes VARCHAR, input_types VARCHAR, stack VARCHAR, sequence_number BIGINT, forward_thread BIGINT);
CREATE TABLE marks (step BIGINT, start_ns BIGINT, end_ns BIGINT);
CREATE TABLE step_rows (
  rank INTEGER, device INTEGER, step BIGINT, compute_ns BIGINT, exposed_communication_ns BIGINT,
  communication_ns BIGINT, idle_ns BIGINT, bubble_ns BIGINT, preparing_ns BIGINT, stage INTEGER);
CREATE TABLE samples (
  id BIGINT, device INTEGER, component VARCHAR, at_ns BIGINT, allocated_bytes BIGINT, reserved_bytes BIGINT,
  active_bytes BIGINT);
CREATE TABLE blocks (device INTEGER, name VARCHAR, size_bytes BIGINT, start_ns BIGINT, end_ns BIGINT);
CREATE TABLE type_totals (
  device INTEGER, op_type VARCHAR, core VARCHAR, calls BIGINT, total_ns BIGINT, min_ns BIGINT, max_ns BIGINT);
CREATE TABLE call_totals (
  name VARCHAR, category VARCHAR, calls BIGINT, self_ns BIGINT, total_ns BIGINT, device_ns BIGINT,
  input_shapes VARCHAR, stack VARCHAR);

-- `;` separates tensors, and an empty slot is a scalar or an absent input, which keeps its position.
CREATE MACRO slots(text) AS string_split(regexp_replace(nullif(text, 'N/A'), '["\r\n]', '', 'g'), ';');
CREATE MACRO shapes(text) AS to_json(list_transform(slots(text), lambda slot:
  list_transform(regexp_extract_all(slot, '-?\d{1,18}'), lambda size: size::BIGINT)))::VARCHAR;
CREATE MACRO words(text) AS to_json(list_transform(slots(text), lambda slot:
  regexp_replace(trim(slot), '^FORMAT_', '')))::VARCHAR;
CREATE MACRO frames(text) AS nullif(regexp_replace(text, ';\r?\n', chr(10), 'g'), '');
CREATE MACRO device_number(text) AS TRY_CAST(regexp_extract(text, '\d+') AS INTEGER);
CREATE MACRO task_category(name, core) AS CASE
  WHEN core IN ('HCCL', 'COMMUNICATION') OR name ILIKE 'hcom%' THEN 'communication' ELSE 'compute' END;
"""
_UNITS = {"(us)": "_us", "(gb/s)": "_gb_per_s", "(%)": "_percent", "(kb)": "_kb", "(estimate)": ""}
_RENAMED = {"aicore_time_us": "aic_time_us", "aic_cube_ratio": "aic_mac_ratio", "aic_cube_time_us": "aic_mac_time_us"}


def create(sql: Connection) -> None:
    sql.execute(_SCHEMA)


def filled(sql: Connection, table: str) -> bool:
    return bool(sql.execute(f"FROM {table} LIMIT 1").fetchall())


def report_unread(output: Output, query: str) -> None:
    """`query` gives the `name` of each device task that was not read, and whether it `is_control`."""
    counted = f"SELECT is_control, count(*), mode(name ORDER BY name) FROM ({query}) GROUP BY ALL"
    for is_control, count, name in output.sql.execute(counted).fetchall():
        if is_control:
            message = f"Signals, waits and the steps of collectives, such as {name}, do not count as kernels."
            output.note("control_tasks", message, count)
        else:
            message = f"{count:,} device tasks, such as {name}, are not listed as kernels. Their time counts as idle."
            output.warn("unread_events", message, count)


def counter_name(heading: str) -> str:
    """One spelling for text exports, databases and `msprof op`. Parts with one kind of core write no prefix."""
    name = heading.strip().lower()
    for unit, suffix in _UNITS.items():
        name = name.replace(unit, suffix)
    name = re.sub(r"\W+", "_", name).strip("_")
    name = re.sub(r"^(?=(mac|vec|scalar|mte\d|fixpipe|icache|total_cycles))", "aic_", name)
    return _RENAMED.get(name, name).replace("aic_cube_fp16", "aic_mac_fp16").replace("aic_cube_int8", "aic_mac_int8")
