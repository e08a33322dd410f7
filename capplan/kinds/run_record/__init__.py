"""Read logs, configs, launch scripts, benchmarks and listings of devices: what they state, and what they measured."""

from capplan.kind import Kind, Subject
from core.spec.setting import Setting

KIND = Kind(
    package=__name__,
    label="Record of a run",
    command="read",
    help=__doc__,
    function="read_runs",
    subjects=(Subject("files", "files", "Files or folders. Those of one run are merged", many=True),),
    settings={"run": Setting("runs", "Run", int, "Only this one of several runs, counted from 1")},
    slow=True,
    view="stored_runs",
)
