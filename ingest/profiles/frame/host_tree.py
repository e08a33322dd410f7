"""The host's call tree: each span's parent, its operator and its phase."""

import numpy as np

from core.profile import intervals
from ingest.profiles.frame import names
from ingest.profiles.frame.output import Unit


def write(unit: Unit) -> None:
    """Of events with equal times, the outer is taken to be a Python frame, then an annotation, then an operator."""
    sql = unit.output.sql
    columns = sql.execute(f"""
        SELECT id, (hash(thread) >> 33)::INTEGER AS lane, end_ns, category IS NOT DISTINCT FROM 'op' AS is_op,
               {names.PHASE_SQL} AS phase
        FROM {unit.table("host_ops")} WHERE id IS NOT NULL AND start_ns <= end_ns
        ORDER BY lane, start_ns, end_ns DESC,
                 CASE category WHEN 'python' THEN 0 WHEN 'annotation' THEN 1 WHEN 'op' THEN 2 ELSE 3 END::TINYINT, id
    """).fetchnumpy()
    ids = np.asarray(columns["id"])
    parent = intervals.parents(np.asarray(columns.pop("lane")), np.asarray(columns.pop("end_ns")))
    op = intervals.nearest(parent, np.asarray(columns["is_op"]))
    padded = np.append(ids, -1)
    marked = np.asarray(columns["phase"])
    phase = np.append(marked, marked.dtype.type(0))[intervals.nearest(parent, marked > 0)]
    sql.register("tree", {"id": ids, "parent_id": padded[parent], "op_id": padded[op], "phase": phase})
    unit.store(
        "host_tree",
        f"""SELECT id, nullif(parent_id, -1) AS parent_id, nullif(op_id, -1) AS op_id,
                   {list(names.PHASES)}[phase + 1] AS phase FROM tree""",
    )
    sql.unregister("tree")
