"""Chrome trace JSON of any size, loaded into SQL a few megabytes at a time.

DuckDB parses each piece. Only a piece that it rejects goes through the slower `json_repair`.
"""

import os
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from core.profile.profile import file_list
from core.profile.tables import empty, literal
from ingest.profiles.frame.files import File
from ingest.profiles.frame.json_pieces import BLOCK_BYTES, Pieces
from ingest.profiles.frame.json_repair import Repairs
from ingest.profiles.frame.output import Output

BATCH_PIECES = 32
"""DuckDB copies the rows of an insert a second time, unless they fill a row group of 122,880."""
_LEAST_PIECES = 2
_READING_SHARE = 0.95
"""Of the progress. The rest is the parsing of the last batches."""
_WORKERS = min(5, os.cpu_count() or 1)


def load_events(
    file: File,
    output: Output,
    table: str,
    columns: dict[str, str],
    query: str,
    *,
    any_case: bool = False,
    unused_phases: str = "",
) -> dict[str, Any]:
    """Create `table` from the events of a trace, and return the trace's other keys. Repairs become warnings.

    `columns` are the keys to read, with their SQL types. `query` selects from `events`, which has those columns and
    `id`, a number that rises through the file. An event's own `id` is `flow_id` there. With `any_case`, keys match in
    any letter case. Events whose `ph` is one of `unused_phases` may be left out, which saves parsing them.
    """
    repairs, loader = Repairs(), _Loader(output, table, columns, query, any_case=any_case)
    pieces = Pieces(file, repairs, lambda share: output.progress(_READING_SHARE * share))
    saved = (loader.save(number, piece, unused_phases) for number, piece in enumerate(pieces))
    done = 0
    with _one_thread_a_query(output), ThreadPoolExecutor(_WORKERS) as pool:
        running: set[Future[Repairs]] = set()
        while (batch := list(islice(saved, _batch_size(done, pieces.share)))) or running:
            if batch:
                running.add(pool.submit(loader.load, batch))
                done += len(batch)
            else:
                loader.remove_spare_files()
            if len(running) == _WORKERS or not batch:  # Saving a batch takes a core, too.
                ended, running = wait(running, return_when=FIRST_COMPLETED)
                for result in ended:
                    repairs.add(result.result())
    loader.remove_spare_files()
    output.progress(1)
    repairs.report(file.name, output)
    return pieces.metadata


def _batch_size(done: int, share: float) -> int:
    """Batches are small at first, so that parsing starts soon, and at the end, so that the workers end together."""
    left = done * (1 - share) / (share or 1)
    return min(BATCH_PIECES, _LEAST_PIECES + int(min(1.5 * done, 0.6 * left / _WORKERS)))


@contextmanager
def _one_thread_a_query(output: Output) -> Iterator[None]:
    """The batches are already parallel. A caller whose query runs on another thread would spin while it waits."""
    ((threads,),) = output.sql.execute("SELECT current_setting('threads')").fetchall()
    output.sql.execute("SET threads = 1")
    yield
    output.sql.execute(f"SET threads = {threads}")


class _Piece(NamedTuple):
    number: int
    path: Path
    in_lines: bool
    """Else its file holds an array."""


class _Loader:
    """Planning is slow enough that each query takes a batch of pieces."""

    def __init__(self, output: Output, table: str, columns: dict[str, str], query: str, *, any_case: bool) -> None:
        self.output, self.table, self.query = output, table, query
        self._spare: list[Path] = []
        types = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns.items())
        self._keys = f"columns = {{{types}}}, case_insensitive_keys = {any_case}"
        named = {"flow_id" if name == "id" else name: kind for name, kind in columns.items()}
        self._names = ", ".join(f'"{name}"' for name in named)
        nothing = empty({"id": "BIGINT"} | named)
        output.sql.execute(f"CREATE TABLE {table} AS WITH events AS ({nothing}) {query}")

    def save(self, number: int, events: memoryview, unused_phases: str) -> _Piece:
        """Writing over a finished batch's file is cheaper than a fresh one."""
        from ingest.profiles.frame.json_lines import to_lines

        path = self._spare.pop() if self._spare else self.output.folder / f"{self.table}.{number}"
        with path.open("r+b" if path.exists() else "wb") as file:
            in_lines = to_lines(events, unused_phases)
            file.write(b"" if in_lines else b"[")
            file.writelines(events[start : start + BLOCK_BYTES] for start in range(0, len(events), BLOCK_BYTES))
            file.write(b"" if in_lines else b"]")
            file.truncate()
        return _Piece(number, path, in_lines)

    def load(self, batch: list[_Piece]) -> Repairs:
        repairs = self._load(batch)
        self._spare.extend(piece.path for piece in batch)
        return repairs

    def remove_spare_files(self) -> None:
        while self._spare:
            self._spare.pop().unlink()

    def _load(self, batch: list[_Piece]) -> Repairs:
        repairs = Repairs()
        for in_lines, alike in groupby(batch, lambda piece: piece.in_lines):
            pieces = list(alike)
            try:
                self._insert(pieces, "format = 'newline_delimited'" if in_lines else "format = 'array'")
            except duckdb.InvalidInputException:
                for piece in pieces:
                    repairs.add(self._load([piece]) if len(pieces) > 1 else self._repair(piece))
        return repairs

    def _repair(self, piece: _Piece) -> Repairs:
        from ingest.profiles.frame.json_lines import from_lines

        repairs, content = Repairs(), piece.path.read_bytes()
        events, _ = repairs.events(repairs.decode(from_lines(content) if piece.in_lines else content[1:-1]))
        piece.path.write_bytes("\n".join(event.replace("\n", " ").replace("\r", " ") for event in events).encode())
        self._insert([piece], "format = 'newline_delimited', ignore_errors = true")
        return repairs

    def _insert(self, pieces: list[_Piece], options: str) -> None:
        paths = [piece.path for piece in pieces]
        limit = max(2**16, *(path.stat().st_size + 1 for path in paths))
        with self.output.sql.cursor() as cursor:
            cursor.execute(f"""
                INSERT INTO {self.table} WITH events AS (
                  SELECT {pieces[0].number << 24}::BIGINT + row_number() OVER () AS id, *
                  FROM read_json({file_list(paths)}, {self._keys}, {options}, records = true,
                                 maximum_object_size = {limit}, hive_partitioning = false) AS read({self._names})
                ) {self.query}""")
