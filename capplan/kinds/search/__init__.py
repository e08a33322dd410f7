"""Find the fastest layouts that fit. A size that you give is held fixed."""

from capplan.kind import CALIBRATION, HARDWARE, MODEL, Kind
from core.spec.setting import Setting
from core.spec.settings import CHECKPOINTING, SEARCH_SETTINGS

_OWN = {
    "top": Setting("search", "Layouts listed", int, "How many layouts to list (default: 20)", most=1000),
    "headroom_percent": Setting("search", "Memory to keep free (%)", float, "Of each device's memory (default: 0)"),
    "exhaustive": Setting("search", "Exhaustive", bool, "Cost every layout, even those that bounds rule out"),
}
KIND = Kind(
    package=__name__,
    label="Layout search",
    command="search",
    help=__doc__,
    function="search",
    subjects=(MODEL, HARDWARE, CALIBRATION),
    settings=_OWN | SEARCH_SETTINGS | CHECKPOINTING,
    slow=True,
    starts_from=("training",),
    view="searches",
)
