"""Rank an Ascend capture's kernels by their AI Core counters: Cube and Vector use, stalls, L2 hits and the bound."""

from capplan.kind import PROFILE, Kind
from core.spec.setting import Setting

ORDERS = {
    "duration": "Most time",
    "headroom": "Most headroom",
    "cube_util": "Lowest Cube use",
    "vector_util": "Lowest Vector use",
    "l2_hit": "Fewest L2 hits",
    "stall_rate": "Most stalls",
    "name": "By name",
}
GRADES = ("all", "critical", "high", "medium", "low")
KIND = Kind(
    package=__name__,
    label="AI Core analysis",
    command="analyze-aic",
    help=__doc__,
    function="analyze_aic",
    subjects=(PROFILE._replace(help="An Ascend export, a kernel_details.csv or an OPPROF folder"),),
    settings={
        "top": Setting("kernels", "Kernels listed", int, "Default: 20, and all with -o", flags=("-n", "--top-n")),
        "sort_by": Setting(
            "kernels",
            "Order",
            str,
            "The worst comes first (default: duration)",
            tuple(ORDERS),
            flags=("-s", "--sort-by"),
        ),
        "severity": Setting("kernels", "Severity, or worse", str, "Only kernels of this grade or worse", GRADES),
    },
    slow=True,
    view="aic_analyses",
)
