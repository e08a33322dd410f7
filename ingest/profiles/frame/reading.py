"""Read an export into a folder of tables: share out its files, run each job, and number the units."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path
from typing import Any

import duckdb

from core.errors import InputError
from core.profile.profile import Connection, connect, release_memory
from core.profile.tables import TABLES, literal
from ingest.profiles.frame import strangers
from ingest.profiles.frame.files import File
from ingest.profiles.frame.formats import Job, formats, share_out
from ingest.profiles.frame.output import Notices, Output, json_rows

Progress = Callable[[float], None]
_PARSED_SHARE = 0.7
READ_SHARE = 0.85
"""The progress at which the work that keeps every core busy is done."""


@dataclass(frozen=True)
class Task:
    format: str
    job: Job
    folder: Path

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self.job.files) or 1


@dataclass(frozen=True)
class ReadUnit:
    folder: Path
    about: dict[str, Any]
    notices: list[dict[str, Any]]


Outcome = list[ReadUnit] | InputError
Runner = Callable[[Sequence[Task], Progress], Iterable[Outcome]]
"""Gives `run(task)` for each task, in their order. Tasks share nothing but the disk."""


def run(task: Task, progress: Progress = lambda share: None) -> Outcome:
    """A refusal is returned, not raised, so that one bad rank does not cost the others."""
    from ingest.profiles.frame.complete import complete

    task.folder.mkdir(parents=True, exist_ok=True)
    folder = task.folder / f"try{len(list(task.folder.iterdir()))}"
    folder.mkdir()
    with connect(folder / "spill") as sql:
        output = Output(sql, folder, lambda share: progress(_PARSED_SHARE * share))
        try:
            formats()[task.format].read(task.job, output)
            release_memory(sql)
            progress(READ_SHARE)
            for unit in output.units:
                complete(unit)
        except InputError as refusal:
            return refusal
        except (duckdb.DataError, duckdb.InvalidInputException) as error:
            return InputError(
                f"{task.job.files[0].name} holds a value that cannot be read: {str(error).splitlines()[0]}"
            )
        if not output.units:
            return InputError(f"{task.job.files[0].name} holds no profile data.")
        output.units[0].rows[:0] = output.rows
    about = {"format": task.format, "source": task.job.files[0].name}
    return [ReadUnit(unit.folder, about | unit.about, unit.rows) for unit in output.units]


def one_by_one(tasks: Sequence[Task], progress: Progress) -> Iterable[Outcome]:
    done, whole = 0, sum(task.size_bytes for task in tasks)

    def report(share: float) -> None:
        progress((done + share * task.size_bytes) / whole)

    for task in tasks:
        yield run(task, report)
        report(1)
        done += task.size_bytes


@contextmanager
def read_export(
    files: Sequence[File], folder: Path, progress: Progress, runner: Runner
) -> Iterator[tuple[Path, Connection]]:
    """Works in `folder`. Gives the folder of tables inside it, and a scratch database that is still open."""
    from ingest.profiles.frame.archives import unpack

    notices = Notices()
    files = unpack(files, folder / "unpacked", notices)
    jobs, left = share_out(files)
    if not jobs:
        raise InputError(strangers.refusal(files))
    tasks = [Task(name, job, folder / f"job{index}") for index, (name, job) in enumerate(jobs)]
    outcomes = list(runner(tasks, progress))
    captures = [outcome for outcome in outcomes if not isinstance(outcome, InputError)]
    refusals = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
    if not captures:
        raise refusals[0]
    for refusal in refusals:
        notices.warn("unreadable_file", f"Left out: {refusal}", 1)
    with connect(folder / "spill") as sql:
        units = _of_one_job(sql, captures, notices) if captures[1:] else captures[0]
        strangers.report(left, notices)
        numbered = _numbered(units, notices, several_files=len(files) > 1)
        yield _gather(sql, numbered, notices, folder / "tables"), sql


def _of_one_job(sql: Connection, captures: list[list[ReadUnit]], notices: Notices) -> list[ReadUnit]:
    from ingest.profiles.frame import one_job

    reasons = one_job.left_out(sql, captures)
    for reason in dict.fromkeys(reasons.values()):
        names = [captures[index][0].about["source"] for index in reasons if reasons[index] == reason]
        message = f"Left out of every figure: {', '.join(names)}, since {reason}. Open it alone, or compare the two."
        notices.warn("other_job", message, len(names))
    return [unit for index, capture in enumerate(captures) if index not in reasons for unit in capture]


def _numbered(units: list[ReadUnit], notices: Notices, *, several_files: bool) -> list[tuple[int, ReadUnit]]:
    """In rank, then device order. Units with no recorded rank take the free numbers."""
    recorded = Counter(unit.about["recorded_rank"] for unit in units)
    unknown = recorded.pop(None, 0)
    free = (rank for rank in count() if rank not in recorded)
    ranks = [next(free) if unit.about["recorded_rank"] is None else unit.about["recorded_rank"] for unit in units]
    if unknown and len(units) > 1:
        notices.note(
            "unnumbered_ranks", f"{unknown} captures record no rank, and are numbered in file and device order."
        )
    if repeated := [rank for rank, times in recorded.items() if times > 1]:
        notices.note("repeated_rank", f"Several devices or captures have rank {ranges(repeated)}. Each is kept apart.")
    world = max(unit.about.get("world_size") or 0 for unit in units)
    if recorded and not unknown and (missing := set(range(min(world or max(recorded), 2**20))) - recorded.keys()):
        of_world = f" of {world}" if world else ""
        tell = notices.warn if several_files and (world or len(recorded) > 1) else notices.note
        tell("missing_ranks", f"{len(missing):,}{of_world} ranks are missing: {ranges(missing)}.", len(missing))
    return sorted(zip(ranks, units, strict=True), key=lambda pair: (pair[0], pair[1].about.get("device") or 0))


def ranges(numbers: Iterable[int]) -> str:
    """0-3, 7"""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _gather(sql: Connection, numbered: list[tuple[int, ReadUnit]], notices: Notices, tables: Path) -> Path:
    for index, (rank, unit) in enumerate(numbered):
        target = tables / f"unit={index}" / f"rank={rank}"
        target.parent.mkdir(parents=True)
        unit.folder.rename(target)
        told = [row | {"scope": "unit"} for row in unit.notices]
        told += [row | {"scope": "profile"} for row in notices.rows if index == 0]
        for table, rows in (("ranks", [unit.about]), ("warnings", told)):
            if rows:
                file = target / f"{table}.c{len(TABLES[table])}.parquet"
                query = json_rows(tables.with_name("rows"), table, rows)
                sql.execute(f"COPY ({query}) TO {literal(file)} (FORMAT parquet)")
    return tables
