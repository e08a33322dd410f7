"""Show all ranks on one clock, from the whole capture down to one kernel, or export a window for Perfetto."""

from capplan.kind import PROFILE, Kind
from core.spec.setting import Setting

KIND = Kind(
    package=__name__,
    label="Timeline",
    command="timeline",
    help=__doc__,
    function="job_timeline",
    subjects=(PROFILE,),
    settings={
        "start_us": Setting("window", "From (µs)", float, "Microseconds from the first event of any rank"),
        "end_us": Setting("window", "To (µs)", float, "Microseconds from the first event of any rank"),
        "step": Setting("window", "Step", int, "Show this step", least=0, most=2**53),
        "ranks": Setting("lanes", "Ranks", str, "Such as 0,2,8-11 (default: all)"),
        "streams": Setting("lanes", "Each stream and thread", bool, "A lane for each stream and each thread"),
        "critical_path": Setting("lanes", "Critical path", bool, "Add a lane that shows where the path runs"),
    },
    slow=True,
    view="timelines",
)
