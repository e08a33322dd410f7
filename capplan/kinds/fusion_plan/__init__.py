"""Find chains of kernels to fuse, and plan where in the code and with which fused operator."""

from capplan.kind import PROFILE, Kind
from core.spec.setting import Setting

KIND = Kind(
    package=__name__,
    label="Fusion plan",
    command="integrate",
    help=__doc__,
    function="fusion_candidates",
    subjects=(PROFILE,),
    settings={
        "patterns": Setting("chains", "Patterns", list, "Only chains with one of these, such as add,mul,rms_norm"),
        "time_window_us": Setting(
            "chains", "Longest gap (µs)", float, "Inside a chain, in microseconds", flags=("--time-window",)
        ),
        "limit": Setting("chains", "Most candidates", int, "The most candidates to list"),
    },
    slow=True,
    view="fusion_plans",
)
