"""A Chrome trace's JSON, cut between events into pieces of a few megabytes."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

from core.errors import InputError
from ingest.profiles.frame.files import CutOff, File
from ingest.profiles.frame.json_repair import Repairs, is_event

PIECE_BYTES = 2**21
BLOCK_BYTES = 2**17
"""Files are read and written in blocks so small that their memory is reused, and not asked for anew."""
MAX_VALUE_BYTES = 2**27
_OPENING = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN = re.compile(rb'\}\s*,\s*(?=\{\s*")')


class Pieces:
    """Each holds whole events with commas between them, and is overwritten by the next."""

    def __init__(self, file: File, repairs: Repairs, progress: Callable[[float], None]) -> None:
        self.metadata: dict[str, Any] = {}
        """What stands before and after the events."""
        self.share = 0.0
        """Of the file, read so far."""
        self._file, self._repairs, self._progress = file, repairs, progress
        self._buffer, self._blocks = io.BytesIO(), self._read()

    def __iter__(self) -> Iterator[memoryview]:
        repairs, (opening, rest), more = self._repairs, self._open(), True
        while more:
            self._buffer.seek(0)
            self._buffer.write(rest)
            more = self._fill(PIECE_BYTES)
            with self._buffer.getbuffer()[: self._buffer.tell()] as text:
                between = _last_boundary(text)
                rest = bytes(text[between.end() if between else 0 :])
                if between:
                    with text[: between.start() + 1] as piece:
                        yield piece
        events, after = repairs.events(repairs.decode(rest), last=True)
        if events:
            yield memoryview(bytearray(",".join(events).encode()))
        if after is None:
            repairs.cut_off = True
        elif b"traceEvents" in opening:
            self.metadata |= repairs.members(after, closed=True)

    def _open(self) -> tuple[bytes, bytes]:
        """The text that opens the list of events, and what has been read past it."""
        while self._fill(0):
            if opening := _OPENING.search(head := self._buffer.getvalue()):
                before = self._repairs.decode(head[: opening.start()])
                self.metadata |= self._repairs.members(before.lstrip("\ufeff \t\r\n")[1:])
                return opening[0], head[opening.end() :]
        raise InputError(f"{self._file.name} has no list of trace events. It may be cut off before they begin.")

    def _fill(self, size_bytes: int) -> bool:
        """Whether there was more to read. The buffer at least doubles, so a long value is searched only a few times."""
        held = self._buffer.tell()
        if held > MAX_VALUE_BYTES:
            raise InputError(f"{self._file.name} has more than {MAX_VALUE_BYTES // 2**20} MiB without a trace event.")
        for block in self._blocks:
            self._buffer.write(block)
            if self._buffer.tell() >= max(size_bytes, min(2 * held, MAX_VALUE_BYTES)):
                break
        self._progress(self.share)
        return self._buffer.tell() > held

    def _read(self) -> Iterator[bytes]:
        try:
            for block, share in self._file.blocks(min(BLOCK_BYTES, PIECE_BYTES)):
                self.share = share
                yield block
        except CutOff:
            self._repairs.cut_off = True


def _last_boundary(text: memoryview) -> re.Match[bytes] | None:
    """The last comma that a whole event follows. Objects in an event's arguments, or after the events, have no `ph`."""
    for reach in (2**11, 2**14, len(text)):
        candidates = list(_BETWEEN.finditer(text, max(0, len(text) - reach)))
        for between in reversed(candidates):
            if is_event(bytes(text[between.end() : between.end() + 2**14])):
                return between
    return None
