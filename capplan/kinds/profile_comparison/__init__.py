"""Compare two profiles: whether the step changed, and which kernels, collectives or gaps changed it."""

from capplan.kind import PROFILE, Kind
from core.spec.setting import Setting

KIND = Kind(
    package=__name__,
    label="Profile comparison",
    command="compare",
    help=__doc__,
    function="compare_profiles",
    subjects=(PROFILE._replace(name="before"), PROFILE._replace(name="after", help="The same")),
    settings={
        "force": Setting("comparison", "Compare anyway", bool, "Go on if hardware, ranks, operators or shapes differ"),
        "label_a": Setting("comparison", "Name before", str, "What to call BEFORE"),
        "label_b": Setting("comparison", "Name after", str, "What to call AFTER"),
        "top": Setting("comparison", "Kernels listed", int, "Kernels in each list (default: 20)", most=10**4),
    },
    slow=True,
    advised=True,
    view="profile_comparisons",
)
