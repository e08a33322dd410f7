"""Explain the gap between a plan and a measured run: a profile, a probe's file or a log."""

from capplan.kind import CALIBRATION, HARDWARE, MODEL, PROFILE, Kind, Subject
from core.spec.setting import Setting
from core.spec.settings import CHECKPOINTING, SETTINGS

_CAPTURE = {
    "rank": Setting("capture", "Rank to follow", int, "Default: one of the busiest stage", least=0),
    "steps": Setting("capture", "Steps", int, "How many are in a capture that does not mark them"),
    "run": Setting("capture", "Run", int, "Which of a log's several runs, counted from 1"),
}
KIND = Kind(
    package=__name__,
    label="Explanation",
    command="explain",
    help=__doc__,
    function="explain",
    subjects=(
        Subject("capture", "capture", f"{PROFILE.help}; or a probe's file, or a log"),
        MODEL._replace(help="As for `estimate`; left out or -, it is taken from the capture", required=False),
        HARDWARE._replace(required=False),
        Subject("plan", "analysis", "A saved estimate; other settings go over it", required=False, flag=True),
        CALIBRATION,
    ),
    settings=_CAPTURE | SETTINGS | CHECKPOINTING,
    slow=True,
    view="explanations",
)
