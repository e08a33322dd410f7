"""Find what decides a step's length, across streams and ranks, and replay it to say what a fix would gain."""

from capplan.kind import PROFILE, Kind
from core.spec.setting import Setting

KIND = Kind(
    package=__name__,
    label="Critical path",
    command="critical-path",
    help=__doc__,
    function="critical_path",
    subjects=(PROFILE,),
    settings={
        "step": Setting("path", "Step", int, "Its number (default: the one of median length)", least=0, most=2**53),
        "rank": Setting("path", "Rank", int, "Whose step (default: the rank where it is longest)", least=0),
        "top": Setting("path", "Most listed", int, "Kernels and host operators to list (default: 20)", most=10**4),
        "faster": Setting(
            "replay", "Faster", list, "NAME=SPEED-UP, such as gemm=2. NAME is part of a kernel's or an operator's name"
        ),
        "hide": Setting("replay", "Hidden", list, "Collectives or copies to overlap wholly, such as all_reduce"),
        "host_speedup": Setting("replay", "Host speed-up", float, "Run the host's work this many times as fast"),
        "close_gaps": Setting("replay", "Close gaps", bool, "Start each launched kernel as soon as is usual"),
    },
    slow=True,
    view="critical_paths",
)
