"""Chrome trace JSON of any size, loaded into SQL a few megabytes at a time.

DuckDB parses each piece. Only a piece that it rejects goes through the slower `json_repair`.
"""

import io
import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from core.errors import InputError
from core.profile.profile import file_list
from core.profile.tables import literal
from ingest.profiles.frame.files import CutOff, File
from ingest.profiles.frame.json_repair import Repairs, is_event
from ingest.profiles.frame.output import Output

PIECE_BYTES = 2**21
BLOCK_BYTES = 2**17
"""Files are read and written in blocks so small that their memory is reused, and not asked for anew."""
BATCH_PIECES = 20
_LEAST_PIECES = 2
_READING_SHARE = 0.95
"""Of the progress. The rest is the parsing of the last batches."""
MAX_VALUE_BYTES = 2**27
_WORKERS = min(4, os.cpu_count() or 1)
_OPENING = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN = re.compile(rb'\}\s*,\s*(?=\{\s*")')

Run = bytes | memoryview


def load_events(
    file: File, output: Output, table: str, columns: dict[str, str], query: str, renamed: dict[str, str] | None = None
) -> dict[str, Any]:
    """Create `table` from the events of a trace, and return the trace's other keys. Repairs become warnings.

    `columns` are the keys to read, with their SQL types. `query` selects from `events`, which has those columns and
    `id`, a number that rises through the file. `renamed` respells keys at the same length, as SQL cannot tell two
    apart by letter case.
    """
    repairs, metadata = Repairs(), dict[str, Any]()
    loader = _Loader(output, table, columns, query, renamed or {})
    blocks = _Blocks(file, output, repairs)
    runs = _runs(file, iter(blocks), repairs, metadata)
    saved = (loader.save(number, first, runs) for number, first in enumerate(runs))
    with _one_thread_a_query(output), ThreadPoolExecutor(_WORKERS) as pool:
        waiting: deque[Future[Repairs]] = deque()
        while batch := list(islice(saved, blocks.batch_pieces())):
            waiting.append(pool.submit(loader.load, batch))
            if len(waiting) > _WORKERS:
                repairs.add(waiting.popleft().result())
        for result in waiting:
            repairs.add(result.result())
    output.progress(1)
    for path in output.folder.glob(f"{table}.*"):
        path.unlink()
    repairs.report(file.name, output)
    return metadata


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

    def __init__(
        self, output: Output, table: str, columns: dict[str, str], query: str, renamed: dict[str, str]
    ) -> None:
        self.output, self.table, self.query, self.renamed = output, table, query, renamed
        self._buffer = io.BytesIO()
        self.columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns.items())
        nothing = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in columns.items())
        output.sql.execute(
            f"CREATE TABLE {table} AS WITH events AS (SELECT 0::BIGINT AS id, {nothing} LIMIT 0) {query}"
        )

    def save(self, number: int, first: Run, more: Iterator[Run]) -> _Piece:
        """Takes runs until the piece is full. Writing over a finished batch's file is cheaper than a fresh one."""
        from ingest.profiles.frame.json_lines import respell, to_lines

        self._buffer.seek(0)
        self._buffer.write(first)
        while self._buffer.tell() < PIECE_BYTES and (run := next(more, None)):
            self._buffer.writelines([b",", run])
        path = self.output.folder / f"{self.table}.{number % ((_WORKERS + 1) * BATCH_PIECES)}"
        events = self._buffer.getbuffer()[: self._buffer.tell()]
        with events, path.open("r+b" if path.exists() else "wb") as file:
            for old, new in self.renamed.items():
                respell(events, old, new)
            in_lines = to_lines(events)
            file.write(b"" if in_lines else b"[")
            file.writelines(events[start : start + BLOCK_BYTES] for start in range(0, len(events), BLOCK_BYTES))
            file.write(b"" if in_lines else b"]")
            file.truncate()
        return _Piece(number, path, in_lines)

    def load(self, batch: list[_Piece]) -> Repairs:
        repairs = Repairs()
        for in_lines, alike in groupby(batch, lambda piece: piece.in_lines):
            pieces = list(alike)
            try:
                self._insert(pieces, "format = 'newline_delimited'" if in_lines else "format = 'array'")
            except duckdb.InvalidInputException:
                for piece in pieces:
                    repairs.add(self.load([piece]) if len(pieces) > 1 else self._repair(piece))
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
                  FROM read_json({file_list(paths)}, columns = {{{self.columns}}}, {options}, records = true,
                                 maximum_object_size = {limit}, hive_partitioning = false)
                ) {self.query}""")


def _runs(file: File, blocks: Iterator[bytes], repairs: Repairs, metadata: dict[str, Any]) -> Iterator[Run]:
    """Runs of whole events, with commas between them. Fills `metadata` from what stands before and after."""

    def blocks_to_add() -> Iterator[bytes]:
        """Each is at least as long as what it is added to, so that a long value is not searched again and again."""
        for block in blocks:
            yield b"".join([block, *islice(blocks, min(len(rest), MAX_VALUE_BYTES - len(rest)) // BLOCK_BYTES)])

    rest = b""
    for block in blocks_to_add():
        rest += block
        if opening := _OPENING.search(rest):
            break
        _require_small(file, rest)
    else:
        raise InputError(f"{file.name} has no list of trace events. It may be cut off before they begin.")
    metadata |= repairs.members(repairs.decode(rest[: opening.start()]).lstrip("\ufeff \t\r\n")[1:])
    first, rest = rest[opening.end() :], b""
    for block in chain([first], blocks_to_add()):
        rest += block
        if between := _last_boundary(rest):
            yield memoryview(rest)[: between.start() + 1]
            rest = rest[between.end() :]
        _require_small(file, rest)
    events, after = repairs.events(repairs.decode(rest), last=True)
    if events:
        yield ",".join(events).encode()
    if after is None:
        repairs.cut_off = True
    elif b"traceEvents" in opening[0]:
        metadata |= repairs.members(after, closed=True)


class _Blocks:
    """The file's content, and how far it has been read."""

    def __init__(self, file: File, output: Output, repairs: Repairs) -> None:
        self._file, self._output, self._repairs = file, output, repairs
        self._pieces = self._share = 0.0

    def __iter__(self) -> Iterator[bytes]:
        try:
            for number, (block, share) in enumerate(self._file.blocks(min(BLOCK_BYTES, PIECE_BYTES))):
                self._pieces, self._share = self._pieces + len(block) / PIECE_BYTES, share
                yield block
                if number % (PIECE_BYTES // BLOCK_BYTES or 1) == 0:
                    self._output.progress(_READING_SHARE * self._share)
        except CutOff:
            self._repairs.cut_off = True

    def batch_pieces(self) -> int:
        """Batches are small at first, so that parsing starts soon, and at the end, so that the workers end together."""
        left = self._pieces * (1 - self._share) / (self._share or 1)
        return min(BATCH_PIECES, _LEAST_PIECES + int(min(self._pieces, left / (2 * _WORKERS))))


def _require_small(file: File, pending: bytes) -> None:
    if len(pending) > MAX_VALUE_BYTES:
        raise InputError(f"{file.name} has more than {MAX_VALUE_BYTES // 2**20} MiB without a trace event.")


def _last_boundary(text: bytes) -> re.Match[bytes] | None:
    """The last comma that a whole event follows. Objects in an event's arguments, or after the events, have no `ph`."""
    for reach in (2**11, 2**14, len(text)):
        candidates = list(_BETWEEN.finditer(text, max(0, len(text) - reach)))
        for between in reversed(candidates):
            if is_event(text[between.end() : between.end() + 2**14]):
                return between
    return None
