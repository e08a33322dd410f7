"""Run real training steps of a model with random weights on this machine, and set them beside the estimate."""

from capplan.kind import CALIBRATION, HARDWARE, MODEL, Kind
from capplan.measuring.settings import MEASURE_SETTINGS
from core.spec.setting import Setting

_FILES = {
    "probe_file": Setting("files", "Probe file", str, "Write the probe's JSON, which `explain` reads"),
    "trace": Setting("files", "Trace", str, "Write a profiler trace, with shapes, of two more steps"),
}
KIND = Kind(
    package=__name__,
    label="Measured step",
    command="measure",
    help=__doc__,
    function="measure",
    subjects=(
        MODEL._replace(help="As for `estimate`; it may be in --config instead", required=False),
        HARDWARE._replace(help="This device in the catalogue (default: recognised)", required=False, flag=True),
        CALIBRATION,
    ),
    settings=MEASURE_SETTINGS | _FILES,
    slow=True,
    local=True,
    drawn_as="explanation",
    view="measurements",
)
