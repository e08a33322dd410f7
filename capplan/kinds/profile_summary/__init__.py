"""Summarise a profile: compute, communication and idle time by rank and step, top kernels and peak memory."""

from capplan.kind import PROFILE, Kind
from core.spec.setting import Setting

KIND = Kind(
    package=__name__,
    label="Profile summary",
    command="summary",
    help=__doc__,
    function="summarize_profile",
    subjects=(PROFILE,),
    settings={
        "max_steps": Setting(
            "summary", "First steps", int, "Steps and kernels of each rank's first N steps only", most=2**31
        ),
        "top": Setting("summary", "Kernels listed", int, "How many kernels to list (default: 20)", most=10**4),
    },
    slow=True,
    view="profile_summaries",
)
