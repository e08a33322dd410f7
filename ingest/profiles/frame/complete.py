"""Fill in what follows from a reader's rows: kinds, the host's call tree, who launched what, and collectives."""

from core.profile.tables import TABLES
from ingest.profiles.frame import engine_steps, host_tree, names, steps
from ingest.profiles.frame.output import Unit

DAY_NS = 86_400 * 10**9


def complete(unit: Unit) -> None:
    sql = unit.output.sql
    if unit.has("host_ops"):
        host_tree.write(unit)
        engine_steps.mark(unit)
    if unit.has("device_events"):
        _set_aside_impossible(unit)
        _link(unit)
        _classify(unit, "device_events")
    windows = steps.assign(unit)
    if unit.has("device_totals"):
        _classify(unit, "device_totals")
    with unit.meanwhile(_store_drafts):
        steps.measure(unit, windows)
        _collectives(unit)
        _kernel_times(unit)
    for draft in unit.drafts.values():
        sql.execute(f"DROP TABLE {draft}")


def _store_drafts(unit: Unit) -> None:
    for table in ("device_events", "device_totals"):
        if unit.has(table):
            unit.store(table, f"FROM {unit.table(table)}")


def _set_aside_impossible(unit: Unit) -> None:
    events = unit.table("device_events")
    dropped = unit.output.changed(f"""
        DELETE FROM {events} WHERE start_ns IS NULL OR end_ns IS NULL OR end_ns < start_ns
        OR end_ns - start_ns > {DAY_NS}
        OR abs(start_ns - (SELECT quantile_disc(start_ns, 0.5) FROM {events})) > {DAY_NS}
    """)
    if dropped:
        message = f"Set aside {dropped:,} device events whose times are missing, negative or days from the rest."
        unit.warn("impossible_time", message, dropped)


def _link(unit: Unit) -> None:
    """Correlation ids can repeat among launches; the last launch before the event is taken."""
    if not unit.has("host_ops"):
        return
    host, events = unit.table("host_ops"), unit.table("device_events")
    # The joins run on a few narrow columns, and the wide rows stay where they are.
    unit.output.sql.execute(f"""
        CREATE TABLE ties AS
        WITH matched AS (
          SELECT e.id,
            arg_min(c.id, abs(e.start_ns - c.start_ns) + if(c.start_ns > e.start_ns, {DAY_NS}, 0)) AS launch_id
          FROM {events} e JOIN {host} c USING (correlation) WHERE e.launch_id IS NULL GROUP BY ALL
        ), launched AS (
          SELECT id, coalesce(e.launch_id, m.launch_id) AS launch_id, op_id
          FROM {events} e LEFT JOIN matched m USING (id)
        )
        SELECT e.id, e.launch_id, coalesce(l.start_ns, o.start_ns) AS launch_ns, o.id AS op_id,
               o.name AS op_name, t.phase
        FROM launched e
        LEFT JOIN {host} l ON l.id = e.launch_id
        LEFT JOIN {unit.table("host_tree")} t ON t.id = coalesce(e.launch_id, e.op_id)
        LEFT JOIN {host} o ON o.id = coalesce(t.op_id, e.op_id);

        UPDATE {events} AS e
        SET launch_id = t.launch_id, launch_ns = coalesce(e.launch_ns, t.launch_ns), op_id = t.op_id,
            op_name = coalesce(t.op_name, e.op_name), phase = coalesce(e.phase, t.phase)
        FROM ties t WHERE t.id = e.id;

        DROP TABLE ties""")


def _classify(unit: Unit, table: str) -> None:
    sql, rows = unit.output.sql, unit.table(table)
    op_name = "op_name" if "op_name" in TABLES[table] else "NULL"
    key = f"hash(name, op_type, {op_name}, category, kind)"
    distinct = sql.execute(f"SELECT DISTINCT {key}, name, op_type, {op_name}, category, kind FROM {rows}").fetchall()
    categories = [row[4] or names.category(row[1] or "") for row in distinct]
    kinds = [
        kind or {"communication": "collective", "copy": "copy"}.get(category) or names.kind(name or "", op_type, op)
        for (_, name, op_type, op, _, kind), category in zip(distinct, categories, strict=True)
    ]
    sql.execute(
        f"""UPDATE {rows} SET category = new_category, kind = new_kind
        FROM (SELECT unnest(?::UBIGINT[]) AS key, unnest(?::VARCHAR[]) AS new_category,
                     unnest(?::VARCHAR[]) AS new_kind)
        WHERE key = {key}""",
        [[row[0] for row in distinct], categories, kinds],
    )


def _collectives(unit: Unit) -> None:
    """A row for each communication event, unless the reader listed collectives that it could not tie to events."""
    if not (unit.has("collectives") or unit.has("device_events")):
        return
    listed, events = unit.table("collectives"), unit.table("device_events")
    unit.store(
        "collectives",
        f"""
        WITH every AS (
          FROM {listed} UNION ALL BY NAME
          SELECT id AS event_id FROM {events} e ANTI JOIN {listed} c ON c.event_id = e.id
          WHERE category = 'communication' AND NOT EXISTS (FROM {listed} WHERE event_id IS NULL)
        ), joined AS (
          SELECT c.* REPLACE (coalesce(c.name, e.name) AS name, coalesce(e.step, c.step) AS step,
                              coalesce(c.start_ns, e.start_ns) AS start_ns, coalesce(c.end_ns, e.end_ns) AS end_ns),
                 e.op_name
          FROM every c LEFT JOIN {events} e ON e.id = c.event_id
          WHERE c.event_id IS NULL OR e.category = 'communication'
        ), named AS (
          SELECT *, {names.operation_sql("operation", "name", "op_name")} AS known
          FROM (SELECT DISTINCT operation, name, op_name FROM joined)
        )
        SELECT j.* EXCLUDE (op_name) REPLACE (known AS operation) FROM joined j JOIN named n
        ON (j.operation, j.name, j.op_name) IS NOT DISTINCT FROM (n.operation, n.name, n.op_name)
        """,
    )


def _kernel_times(unit: Unit) -> None:
    if unit.has("device_events"):
        unit.store(
            "kernel_times",
            f"""SELECT step, name, category, kind, op_type, op_name, phase, count(*) AS calls,
            sum(end_ns - start_ns) AS total_ns, min(end_ns - start_ns) AS min_ns, max(end_ns - start_ns) AS max_ns
            FROM {unit.table("device_events")} GROUP BY ALL""",
        )
    elif unit.has("device_totals"):
        unit.store("kernel_times", f"SELECT * EXCLUDE (core) FROM {unit.table('device_totals')}")
