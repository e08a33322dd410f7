"""The description of a kind of analysis, and the scan of `capplan/kinds/` that finds them all.

A kind is a folder. Its `__init__.py` holds `KIND`, and imports nothing slow. The rest is imported only when used:

run.py        the function that `KIND` names. `again(saved, arguments)` may adjust the arguments of a rerun
result.py     the TypedDict that the function returns
document.py   `document(result)`, which every form of report and every page draws
columns.txt   its SQL view's columns, one a line: `name TYPE source | meaning`. The source is a path in the result or
              the input, or SQL with paths or earlier columns in braces; left out, it is result.<name>. They are also
              the main figures of a comparison. A released column is never renamed or removed
charts.py     its Altair charts, if it has any
command.py    flags that only its command has, if any: see `capplan/cli/kind_command.py`
"""

import pkgutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

from capplan.progress import Progress, quietly
from core.spec.setting import Setting
from core.store.typed_columns import Column, KindView


class Subject(NamedTuple):
    """An argument that names something to be looked up. A command, a route and a rerun each do so in their own way."""

    name: str
    sort: Literal["model", "hardware", "calibration", "profile", "capture", "analysis", "job", "files", "plan", "trace"]
    """A capture is a profile, a probe's report or a log. An analysis is a saved one, and files are a run's own."""
    help: str
    required: bool = True
    many: bool = False
    flag: bool = False
    """A command takes it as a flag, and not by its position."""


MODEL = Subject(
    "model", "model", "A built-in name, a Hugging Face id, a config.json or its folder, or layers=32,hidden=4096,..."
)
HARDWARE = Subject("hardware", "hardware", "An id, alias or cluster from `capplan hardware`")
CALIBRATION = Subject(
    "calibration", "calibration", "Use the efficiencies that `capplan calibrate` fitted", required=False, flag=True
)
TRACE = Subject("trace", "trace", "Recorded requests: a table of arrival times and lengths", required=False, flag=True)
PROFILE = Subject(
    "source", "profile", "A profiler export (a file, a folder, a zip or a tarball), or a stored profile's id or name"
)
RUN = {"run": Setting("runs", "Run", int, "Which of several runs, counted from 1")}


def measured_job(help: str) -> tuple[Subject, ...]:
    """The subjects of a kind that explains a run from its files, which `help` describes."""
    stated = "Left out, it is taken from the files"
    optional = (each._replace(help=stated, required=False, flag=True) for each in (MODEL, HARDWARE))
    return Subject("files", "files", help, many=True), *optional, CALIBRATION


@dataclass(frozen=True, kw_only=True)
class Kind:
    package: str
    """The folder's `__name__`. Its last part is the `kind` of each result."""
    label: str
    command: str
    """Also its route, under /api/."""
    help: str
    function: str
    """In run.py. It is public as `capplan.<function>`, and takes the subjects and settings as keywords."""
    subjects: Sequence[Subject]
    settings: Mapping[str, Setting] = field(default_factory=dict)
    view: str
    """Its SQL view, which also has id, name, model, hardware, author, created_at, tags, note and cluster."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """For keys of its own that `capplan.render.labels` would word badly."""
    slow: bool = False
    """The function takes `progress`, and a server runs it in a worker."""
    local: bool = False
    """It acts on the machine that runs it, so it has no route and is not run again."""
    advised: bool = False
    """The advisor can be asked about its results."""
    starts_from: tuple[str, ...] = ()
    """The workloads whose configs and logs can fill it in, with `--from` and over REST."""
    chooses: Collection[str] = ()
    """The settings that it searches over unless they are given, and so does not take from those files."""
    workloads: Mapping[str, Mapping[str, Setting]] = field(default_factory=dict)
    """Where it has a setting `workload`: the settings that apply to each."""
    drawn_as: str | None = None
    """Another kind whose shape its results have."""

    @property
    def name(self) -> str:
        return self.package.rpartition(".")[2]

    @property
    def reads_profiles(self) -> bool:
        return any(subject.sort in ("profile", "capture") for subject in self.subjects)

    @property
    def own_labels(self) -> dict[str, str]:
        return {name: setting.label for name, setting in self.settings.items()} | dict(self.labels)

    @cached_property
    def sql(self) -> KindView:
        lines = Path(import_module(self.package).__path__[0], "columns.txt").read_text(encoding="utf-8").splitlines()
        return KindView(self.name, self.view, [_column(line) for line in lines])

    def module(self, name: str) -> ModuleType:
        return import_module(f"{self.package}.{name}")

    def run(self, arguments: Mapping[str, object], progress: Progress = quietly) -> dict[str, Any]:
        function: Callable[..., dict[str, Any]] = getattr(self.module("run"), self.function)
        return function(**arguments, **({"progress": progress} if self.slow else {}))

    def answer(self, arguments: Mapping[str, object], progress: Progress = quietly) -> dict[str, Any]:
        """As commands, routes and pages give it: with what run.py's `extras(result)` adds, if it has that."""
        result = self.run(arguments, progress)
        if extras := getattr(self.module("run"), "extras", None):
            result.update(extras(result))
        return result


def _column(line: str) -> Column:
    definition, _, meaning = line.partition(" | ")
    name, type, *source = definition.split(maxsplit=2)
    return Column(name, type, source[0] if source else f"result.{name}", meaning)


@cache
def kinds() -> dict[str, Kind]:
    return {name: _kind(name) for name in _folders()}


def by_command(only: str | None = None) -> dict[str, Kind]:
    """All the kinds, or just the one whose command is `only` if that is in its folder's name, which starts sooner."""
    for name in _folders():
        if only and only in name and (kind := _kind(name)).command == only:
            return {only: kind}
    return {kind.command: kind for kind in kinds().values()}


def _folders() -> list[str]:
    return [each.name for each in pkgutil.iter_modules(import_module("capplan.kinds").__path__) if each.ispkg]


def _kind(folder: str) -> Kind:
    kind: Kind = import_module(f"capplan.kinds.{folder}").KIND
    return kind


def label(kind: str) -> str:
    """One that this release does not know is called by its name."""
    return kinds()[kind].label if kind in kinds() else kind
