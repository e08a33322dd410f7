"""Lay one step before and one after side by side, aligned, with the kernels and gaps that changed marked."""

from capplan.kind import PROFILE, Kind
from core.spec.setting import Setting

_WHICH = "Its number (default: the one of median length)"
_WHEN = "Microseconds from the start of the step after"
KIND = Kind(
    package=__name__,
    label="Step comparison",
    command="compare-steps",
    help=__doc__,
    function="compare_steps",
    subjects=(PROFILE._replace(name="before"), PROFILE._replace(name="after", help="The same")),
    settings={
        "rank": Setting("steps", "Rank", int, "Whose steps (default: the rank that changed most)", least=0),
        "before_step": Setting("steps", "Step before", int, _WHICH, least=0, most=2**53),
        "after_step": Setting("steps", "Step after", int, _WHICH, least=0, most=2**53),
        "start_us": Setting("window", "From (µs)", float, _WHEN),
        "end_us": Setting("window", "To (µs)", float, _WHEN),
    },
    slow=True,
    view="step_comparisons",
)
