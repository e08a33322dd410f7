"""Read profiler exports into the store, and find them again."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import IO

import duckdb

from capplan.data import database
from capplan.profiles.file_names import free_name
from capplan.profiles.scheduler import read_ranks
from capplan.progress import Progress, quietly
from core.errors import InputError
from core.profile import summary
from core.profile.profile import Profile, Tables
from core.store import profiles as store
from core.store.integrity import Damaged
from core.store.workspaces import workspace
from ingest.profiles.frame.archives import list_files
from ingest.profiles.frame.files import File
from ingest.profiles.frame.formats import reader_version
from ingest.profiles.frame.reading import READ_SHARE, Runner, read_export

Source = str | os.PathLike[str] | Profile
"""A path to a file, a folder or an archive, or the id or name of a stored profile."""
_QUICK_TO_HASH_BYTES = 2**24


def open_profile(source: Source, *, progress: Progress = quietly, runner: Runner = read_ranks) -> Profile:
    """Content that has been read before is not read again."""
    if isinstance(source, Profile):
        return source
    if not str(source).strip():
        raise InputError("Give the path of a profile, or the name of a stored one.")
    with refusing_disk_faults(source):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises on an unknown user
        if not path.exists():
            if not store.lookup(database(), str(source)):
                raise InputError(f"{source} is not a file, a folder or a stored profile.")
            return stored_profile(str(source), progress=progress)
        own = store.root(database())
        files = [
            file for file in list_files(path.resolve()) if own in path.resolve().parents or own not in file.path.parents
        ]
        stamp = _stamp(files)
        name = path.resolve().name.encode(errors="replace").decode()
        return replace(_current(stamp) or _read(files, name, stamp, progress, runner), name=name)


def stored_profile(key: str, *, progress: Progress = quietly) -> Profile:
    """By id or name, never as a path. An upload is read again if its tables are damaged, or an older reader's."""
    row = store.lookup(database(), key)
    if not row:
        raise InputError(f"No stored profile has the id or name {key!r}.")
    if profile := _current(row["id"]):
        return profile
    if (originals := store.originals(database(), row["id"])).is_dir() and not store.fault(originals):
        with refusing_disk_faults(row["name"]):
            return _read(list_files(originals), row["name"], None, progress, read_ranks, row["id"])
    profile = store.as_profile(database(), row)
    if fault := store.fault(profile.folder):
        raise Damaged(
            f"The stored tables of {row['name']} are damaged: {fault}. Read or upload its export again, or restore a "
            "backup."
        )
    return profile


def upload_profile(name: str, uploads: Iterable[tuple[str, IO[bytes]]], *, progress: Progress = quietly) -> Profile:
    """Read files that came as named streams, and keep them for later readers."""
    with refusing_disk_faults(name), workspace(database().folder) as work:
        kept = work / "originals"
        kept.mkdir()
        for index, (file_name, stream) in enumerate(uploads):
            path = kept / free_name(kept, file_name, index)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy, 2**20)
        profile = _read(list_files(kept), name, None, progress, read_ranks)
        store.keep_originals(database(), profile.id, kept)
        return replace(profile, name=name)


@contextmanager
def refusing_disk_faults(source: object) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.IOException) as error:
        raise InputError(f"{source} could not be read and stored: {error}") from error


def _current(key: str) -> Profile | None:
    row = store.lookup(database(), key)
    profile = store.as_profile(database(), row) if row and row["reader_version"] == reader_version() else None
    return profile if profile and not store.fault(profile.folder) else None


def _stamp(files: Sequence[File]) -> str:
    states = [(file.path, file.name, file.path.stat()) for file in files]
    marks = [(str(path), name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for path, name, state in states]
    return hashlib.blake2b(ascii(marks).encode(), digest_size=20).hexdigest()


def _content_id(files: Sequence[File]) -> str:
    """Names count only among several files, where they tell which belong together."""
    whole = hashlib.blake2b(digest_size=8)
    for file in files:
        with file.path.open("rb") as stream:
            whole.update(hashlib.file_digest(stream, "blake2b").digest())
        whole.update(ascii(file.name).encode() if len(files) > 1 else b"")
    return whole.hexdigest()


def _read(
    files: Sequence[File], name: str, stamp: str | None, progress: Progress, runner: Runner, known_id: str | None = None
) -> Profile:
    size_bytes = sum(file.size_bytes for file in files)
    with ThreadPoolExecutor(1) as pool, workspace(database().folder) as work:
        hashing = cache(lambda: pool.submit(lambda: known_id or _content_id(files)))

        def reading(share: float) -> None:
            progress(share)
            if share >= READ_SHARE:  # A hash that can wait gets the core that is now free.
                hashing()

        # Content of a size never seen is new, so its reading need not wait for its hash.
        may_be_known = size_bytes < _QUICK_TO_HASH_BYTES or store.has_size(database(), size_bytes)
        if may_be_known and (profile := _current(hashing().result())):
            if stamp:
                store.remember_source(database(), stamp, profile.id)
            return profile
        with read_export(files, work, reading, runner) as (folder, scratch):
            read = Profile(id=hashing().result(), name=name, size_bytes=size_bytes, folder=folder)
            with Tables(read, scratch=scratch) as tables:
                figures = summary.catalogue_row(tables)
        return store.publish(database(), read, reader_version(), figures, stamp)


def list_profiles() -> list[store.ProfileRow]:
    """The rows of the `profiles` view, newest first."""
    return store.listing(database())


def delete_profile(id_or_name: str) -> None:
    """Remove its tables and any uploaded originals. Files that were read from a path are left alone."""
    store.delete(database(), id_or_name)
