"""trace_view.json and msprof's timeline: host events, and the flows that tie them to device tasks."""

from collections.abc import Sequence

from ingest.profiles.ascend import staging
from ingest.profiles.frame.files import File
from ingest.profiles.frame.output import Output
from ingest.profiles.frame.trace_json import load_events

_ARGUMENTS = {
    "lane": "name",
    "labels": "labels",
    "input_shapes": "Input Dims",
    "input_types": "Input type",
    "stack": "Call stack",
    "sequence_number": "Sequence number",
    "forward_thread": "Fwd thread id",
    "core": "Task Type",
    "task": "Task Id",
    "level": "level",
    "connection": "connection_id",
    "dtype": "data_type",
    "elements": "count",
    "algorithm": "alg_type",
    "size_bytes": "size(B)",
}
_COLUMNS = dict.fromkeys(("ph", "cat", "name", "pid", "tid", "ts", "dur", "id"), "VARCHAR") | {
    "args": "STRUCT(" + ", ".join(f'"{key}" VARCHAR' for key in _ARGUMENTS.values()) + ")"
}
_QUERY = f"""
    SELECT id, ph, cat, name, pid, tid, flow_id AS flow,
           TRY_CAST(TRY_CAST(ts AS DECIMAL(22, 3)) * 1000 AS BIGINT) AS start_ns,
           try(start_ns + (TRY_CAST(dur AS DOUBLE) * 1000)::BIGINT) AS end_ns,
           {", ".join(f'args."{key}" AS {column}' for column, key in _ARGUMENTS.items())}
    FROM events WHERE ph IN ('X', 'M') OR cat = 'async_npu'"""
_SAME_START_NS = 500
"""The CSV and the trace round one time differently."""


def read(files: Sequence[File], output: Output) -> None:
    """Kernels that are already staged from CSV keep their rows, and gain what only the trace has."""
    sql = output.sql
    names = [output.fresh_name("trace") for _ in files]
    for file, name in zip(files, names, strict=True):
        load_events(file, output, name, _COLUMNS, _QUERY)
    parts = (f"SELECT * REPLACE (id + {index << 48} AS id) FROM {name}" for index, name in enumerate(names))
    sql.execute(f"CREATE VIEW trace AS {' UNION ALL '.join(parts)}")
    sql.execute(_LANES + _HOST + _DEVICE)
    listed = staging.filled(sql, "tasks")
    sql.execute(_MERGE if listed else "INSERT INTO tasks BY NAME FROM traced")
    staging.report_unread(output, _UNREAD + _UNLISTED * listed)
    sql.execute("DROP VIEW trace; " + "".join(f"DROP TABLE {name};" for name in names))


_LANES = """
CREATE TABLE lanes AS
SELECT pid, any_value(lane) FILTER (name = 'process_name') AS process,
       device_number(any_value(labels) FILTER (name = 'process_labels')) AS device
FROM trace WHERE ph = 'M' GROUP BY pid;
"""
_HOST = """
INSERT INTO host BY NAME
SELECT id, regexp_replace(name, '^AscendCL@', '') AS name, tid AS thread, start_ns, end_ns, input_shapes, input_types,
       CASE cat WHEN 'cpu_op' THEN 'op' WHEN 'python_function' THEN 'python' ELSE 'runtime' END AS category, stack,
       TRY_CAST(sequence_number AS BIGINT) AS sequence_number, TRY_CAST(forward_thread AS BIGINT) AS forward_thread,
       if(level = 'node', TRY_CAST(connection AS BIGINT), NULL) AS correlation
FROM trace WHERE ph = 'X' AND (cat IN ('cpu_op', 'python_function') OR level IN ('acl', 'node'));
"""
# A capture without counters gives its kernels the type `Other`, so there a task's name must tell what it is.
_DEVICE = f"""
CREATE TABLE ran AS
SELECT *, regexp_full_match(core, '{staging.COMPUTE_CORES}') AS on_core,
       regexp_full_match(if(core IN ('Other', 'N/A'), name, coalesce(core, name)), '{staging.CONTROL_TASKS}')
         AND NOT coalesce(on_core, false) OR regexp_matches(name, '(?i)^h(com|ccl)') AS is_control,
       CASE WHEN process IN ('HCCL', 'Communication') THEN if(name ILIKE 'hcom%', 'communication', NULL)
            WHEN name LIKE 'MEM%_ASYNC' THEN 'copy'
            WHEN NOT is_control AND (on_core OR core IN ('Other', 'N/A') OR core IS NULL) THEN 'compute' END AS category
FROM trace LEFT JOIN lanes USING (pid)
WHERE ph = 'X' AND (core IS NOT NULL OR cat IS NULL AND process IN ('HCCL', 'Communication', 'Ascend Hardware'));

CREATE TABLE traced AS
WITH ends AS (
  SELECT ph, pid, tid, start_ns, flow FROM trace WHERE cat = 'async_npu'
), launches AS (
  SELECT f.pid, f.tid, f.start_ns, arg_min(h.id, h.end_ns) AS launch_id
  FROM ends s JOIN ends f ON s.ph = 's' AND f.ph = 'f' AND s.flow = f.flow
  JOIN host h ON h.thread = s.tid AND h.start_ns = s.start_ns AND h.category = 'op' GROUP BY ALL
)
SELECT id + {2**60} AS id, device, name, category, if(category = 'compute' AND on_core, core, NULL) AS core,
       if(category = 'communication', NULL, tid) AS stream, TRY_CAST(task AS BIGINT) AS task, start_ns, end_ns,
       end_ns - start_ns AS duration_ns, TRY_CAST(connection AS BIGINT) AS correlation, launch_id, dtype, algorithm,
       TRY_CAST(elements AS BIGINT) AS elements, TRY_CAST(size_bytes AS BIGINT) AS size_bytes
FROM ran LEFT JOIN launches USING (pid, tid, start_ns) WHERE category IS NOT NULL;
"""
_UNREAD = """
SELECT name, is_control FROM ran WHERE category IS NULL AND coalesce(process, '') NOT IN ('HCCL', 'Communication')"""
_UNLISTED = """
UNION ALL (SELECT name, false
           FROM (SELECT name FROM traced WHERE category = 'compute' EXCEPT ALL SELECT name FROM tasks)
           LIMIT greatest(0, (SELECT count(*) FROM traced) - (SELECT count(*) FROM tasks)))"""
"""Kernels that the trace has, and the CSV lacks."""
# Times that a spreadsheet spoilt are restored first, for the names that both files list equally often.
_MERGE = f"""
CREATE MACRO numbered(source) AS TABLE
SELECT id, name, start_ns, end_ns, row_number() OVER (PARTITION BY name ORDER BY start_ns, id) AS nth,
       count(*) OVER (PARTITION BY name) AS runs FROM query_table(source);
UPDATE tasks SET start_ns = m.start_ns, end_ns = m.end_ns FROM (
  SELECT k.id, t.start_ns, t.end_ns FROM numbered('tasks') k JOIN numbered('traced') t USING (name, nth, runs)
  WHERE coalesce(abs(k.start_ns - t.start_ns) BETWEEN {_SAME_START_NS} AND 100000, true)
) m WHERE m.id = tasks.id;
UPDATE tasks SET launch_id = m.launch_id, correlation = m.correlation, dtype = m.dtype, elements = m.elements,
                 algorithm = m.algorithm, stream = coalesce(tasks.stream, m.stream), core = coalesce(tasks.core, m.core)
FROM (
  SELECT t.* REPLACE (k.id AS id) FROM tasks k
  ASOF JOIN traced t ON k.name = t.name AND k.start_ns + {_SAME_START_NS} >= t.start_ns
  WHERE k.start_ns - t.start_ns <= {_SAME_START_NS}
) m WHERE m.id = tasks.id;
INSERT INTO tasks BY NAME FROM traced WHERE category = 'copy';
"""
