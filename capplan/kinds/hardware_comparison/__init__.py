"""Compare accelerators on one workload, each with its own best layout."""

from capplan.kind import CALIBRATION, HARDWARE, MODEL, Kind
from core.spec.serving import SERVING_SETTINGS
from core.spec.setting import Setting
from core.spec.settings import SEARCH_SETTINGS

WORKLOADS = {"training": SEARCH_SETTINGS, "serving": SERVING_SETTINGS}
_WORKLOAD = Setting("step", "Workload", str, "Default: training, on 8 devices", tuple(WORKLOADS))
_SERVING = {name: each._replace(group=f"serving: {each.group}") for name, each in SERVING_SETTINGS.items()}
KIND = Kind(
    package=__name__,
    label="Hardware comparison",
    command="compare-hardware",
    help=__doc__,
    function="compare_hardware",
    subjects=(MODEL, HARDWARE._replace(many=True), CALIBRATION),
    settings={"workload": _WORKLOAD} | _SERVING | SEARCH_SETTINGS,
    labels={"seconds": "Time of a step or a token", "parts": "Accelerators, fastest first"},
    slow=True,
    starts_from=tuple(WORKLOADS),
    chooses=("tp", "pp", "ep"),
    workloads=WORKLOADS,
    view="hardware_comparisons",
)
