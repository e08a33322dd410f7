"""A stored profile, and SQL over it."""

import glob
import re
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import duckdb

from core.profile.tables import KEYS, TABLES, empty, literal

Row = dict[str, Any]
Connection = duckdb.DuckDBPyConnection


@dataclass(frozen=True, kw_only=True)
class Profile:
    id: str
    name: str
    size_bytes: int
    folder: Path
    """Holds `unit=U/rank=R/TABLE.<part>c<columns>.parquet`."""

    def files(self, table: str) -> list[Path]:
        return sorted(self.folder.glob(f"unit=*/rank=*/{table}.*.parquet"))


def connect(spill_folder: Path, *, memory_mb: int = 450) -> Connection:
    """An in-memory database that spills to disk rather than grow with the trace. DuckDB makes the folder."""
    settings: dict[str, Any] = {
        "memory_limit": f"{memory_mb}MB",
        "temp_directory": str(spill_folder),
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "preserve_insertion_order": False,
        "allocator_bulk_deallocation_flush_threshold": "64MB",  # A dropped table's memory goes back at once.
        "checkpoint_threshold": "1TB",  # A checkpoint would compress tables that are about to be dropped.
    }
    connection = duckdb.connect(config=settings)
    connection.execute("SET enable_progress_bar = false")
    return connection


def release_memory(connection: Connection) -> None:
    """Give freed memory back now, and not a second later. Setting the limit does so."""
    connection.execute("SET memory_limit = current_setting('memory_limit')")


def fetch(connection: Connection, query: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> list[Row]:
    result = connection.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def file_list(files: Iterable[Path]) -> str:
    return "[" + ", ".join(literal(glob.escape(str(file))) for file in files) + "]"


@cache
def views() -> dict[str, str]:
    """The query of each view, by name. A view is one file in `views/`."""
    return {file.stem: file.read_text(encoding="utf-8") for file in Path(__file__).with_name("views").glob("*.sql")}


def table_query(table: str, profiles: Sequence[Profile]) -> str:
    """The rows of a table in all of `profiles`. A column that an older reader did not write is NULL."""
    parts = [empty(KEYS | TABLES[table])]
    for profile in profiles:
        if files := profile.files(table):
            parts.append(
                f"SELECT {literal(profile.id)} AS profile_id, unit, rank, {', '.join(_stored(table, files[0]))} "
                f"FROM read_parquet({file_list(files)}, hive_types = {{unit: INTEGER, rank: INTEGER}})"
            )
    return parts[1] if len(parts) == 2 else " UNION ALL BY NAME ".join(parts)


def _stored(table: str, file: Path) -> list[str]:
    """A file's name tells how many of the table's columns existed when it was written."""
    written = int(file.suffixes[-2].rpartition("c")[2])
    return [
        f'"{name}"' if index < written else f'NULL::{kind} AS "{name}"'
        for index, (name, kind) in enumerate(TABLES[table].items())
    ]


class Tables:
    """SQL over the tables and views of some profiles. Each is defined when a query first names it."""

    def __init__(self, *profiles: Profile, scratch: Connection | None = None) -> None:
        """`scratch` is an empty database to use, since a new one takes longer to start than most queries run."""
        self.profiles = profiles
        spill_folder = Path(tempfile.gettempdir()) / f"capplan-{uuid.uuid4().hex}"
        self.connection = scratch.cursor() if scratch else connect(spill_folder, memory_mb=600)
        self._defined: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def rows(self, query: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> list[Row]:
        self.define(query)
        return fetch(self.connection, query, parameters)

    def execute(self, query: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> Connection:
        self.define(query)
        return self.connection.execute(query, parameters)

    def has(self, table: str) -> bool:
        """Whether any unit has a row in this table."""
        return any(profile.files(table) for profile in self.profiles)

    def define(self, query: str) -> None:
        for name in dict.fromkeys(re.findall(r"\w+", re.sub(r"--.*", "", query).lower())):
            if name not in self._defined and (name in TABLES or name in views()):
                self._defined.add(name)
                if name in TABLES:
                    body = table_query(name, self.profiles)
                else:
                    body = views()[name]
                    self.define(body)
                self.connection.execute(f"CREATE VIEW {name} AS {body}")
