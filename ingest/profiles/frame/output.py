"""Where a reader puts what it finds."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from core.profile.profile import Connection, file_list
from core.profile.tables import TABLES, empty, literal
from ingest.profiles.frame.files import File

Rows = str | Iterable[Mapping[str, Any]]
"""A query on `Output.sql`, or dictionaries. Columns are matched by name, and those left out are NULL."""

COMPLETED = ("device_events", "collectives", "device_totals")
"""Tables that `complete` adds to before they are stored."""
_PARQUET = (
    "FORMAT parquet, WRITE_BLOOM_FILTER false, PARQUET_VERSION V2, ROW_GROUP_SIZE 40000, DICTIONARY_SIZE_LIMIT 2000"
)
"""Ids and times never fit a dictionary, and a small limit lets the writer give up on them early."""


@dataclass
class Notices:
    rows: list[dict[str, Any]] = field(default_factory=list, kw_only=True)

    def warn(self, code: str, message: str, count: int | None = None) -> None:
        """Something was repaired, skipped or missing. A sound capture gets no warning."""
        self.rows.append({"level": "warning", "code": code, "message": message, "count": count})

    def note(self, code: str, message: str, count: int | None = None) -> None:
        """Something worth knowing of a sound capture, such as what its format cannot tell."""
        self.rows.append({"level": "note", "code": code, "message": message, "count": count})


@dataclass
class Unit(Notices):
    """One device in one capture."""

    output: "Output"
    folder: Path
    about: dict[str, Any]
    """Its row of `ranks`, which may be changed until the reader returns."""
    drafts: dict[str, str] = field(default_factory=dict)

    def write(self, table: str, rows: Rows) -> int:
        """Add rows to a table, and return how many."""
        if table not in COMPLETED:
            return self.store(table, rows)
        query = self.output.typed(table, rows)
        if table in self.drafts:
            return self.output.changed(f"INSERT INTO {self.drafts[table]} {query}")
        self.drafts[table] = self.output.fresh_name(table)
        return self.output.changed(f"CREATE TABLE {self.drafts[table]} AS {query}")

    def store(self, table: str, rows: Rows) -> int:
        if isinstance(rows, list) and not rows:
            return 0
        file = self.folder / f"{table}.{self.output.fresh_name('p')}c{len(TABLES[table])}.parquet"
        query = self.output.typed(table, rows)
        written = self.output.changed(f"COPY ({query}) TO {literal(file)} ({_PARQUET})")
        if not written:
            file.unlink(missing_ok=True)
        return written

    @contextmanager
    def meanwhile(self, write: Callable[["Unit"], None]) -> Iterator[None]:
        """Write on another thread during the block, which must write other tables. Small queries use one core."""
        with self.output.sql.cursor() as cursor, ThreadPoolExecutor(1) as thread:
            written = thread.submit(write, replace(self, output=replace(self.output, sql=cursor)))
            yield
            written.result()

    def clear(self, table: str) -> None:
        """Forget the rows of a stored table."""
        for file in self.folder.glob(f"{table}.*"):
            file.unlink()

    def has(self, table: str) -> bool:
        return table in self.drafts or any(self.folder.glob(f"{table}.*"))

    def table(self, table: str) -> str:
        """What has been written so far, for the FROM clause of a query on `Output.sql`."""
        if table in self.drafts:
            return self.drafts[table]
        files = sorted(self.folder.glob(f"{table}.*"))
        return f"read_parquet({file_list(files)}, hive_partitioning = false)" if files else f"({empty(TABLES[table])})"


@dataclass
class Output(Notices):
    """One job's workspace. Its own warnings and notes go to its first unit."""

    sql: Connection
    """A scratch database."""
    folder: Path
    """A scratch folder."""
    progress: Callable[[float], None]
    """Takes the share of the job that is done."""
    units: list[Unit] = field(default_factory=list)
    _numbers: "count[int]" = field(default_factory=count)

    def unit(self, *, rank: int | None = None, **about: Any) -> Unit:
        """`rank` only if the capture records it. The rest are columns of `ranks`; `metadata` is a dictionary."""
        _require_columns("ranks", about)
        folder = self.folder / self.fresh_name("unit")
        folder.mkdir()
        self.units.append(Unit(self, folder, {"recorded_rank": rank, **about}))
        return self.units[-1]

    def plain(self, file: File) -> Path:
        """A path to the unpacked content, for libraries that need one."""
        if not file.gzipped:
            return file.path
        path = self.folder / self.fresh_name("plain")
        with path.open("wb") as copy:
            copy.writelines(block for block, _ in file.blocks())
        return path

    def fresh_name(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers)}"

    def changed(self, statement: str) -> int:
        return int(self.sql.execute(statement).fetchall()[0][0])

    def typed(self, table: str, rows: Rows) -> str:
        """A query that gives `rows` with exactly the table's columns."""
        if not isinstance(rows, str):
            return json_rows(self.folder / self.fresh_name("rows"), table, rows)
        given = [name for name, *_ in self.sql.execute(f"DESCRIBE {rows}").fetchall()]
        _require_columns(table, given)
        columns = [
            f'"{name}"::{kind} AS "{name}"' if name in given else f'NULL::{kind} AS "{name}"'
            for name, kind in TABLES[table].items()
        ]
        return f"SELECT {', '.join(columns)} FROM ({rows})"


def json_rows(path: Path, table: str, rows: Iterable[Mapping[str, Any]]) -> str:
    """A query for rows from Python. A list or a dictionary in a text column becomes JSON text."""
    with path.open("w", encoding="utf-8", errors="replace") as lines:
        for row in rows:
            _require_columns(table, row)
            lines.write(json.dumps(row, ensure_ascii=False, default=str) + "\n")
    columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in TABLES[table].items())
    return (
        f"SELECT * FROM read_json({file_list([path])}, format = 'newline_delimited', columns = {{{columns}}}, "
        "hive_partitioning = false)"
    )


def _require_columns(table: str, names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in TABLES[table]]:
        raise KeyError(f"{table} has no column {unknown[0]}")
