"""Diagnose a profile: ranked findings, each with its evidence, its cost and what to try."""

from capplan.kind import HARDWARE, PROFILE, Kind
from core.spec.setting import Setting

_PART = HARDWARE._replace(
    help="The accelerator that ran, where the capture does not name it", required=False, flag=True
)
_CORRELATION = Setting(
    "diagnosis", "Host correlation", bool, "Tie kernels to host operators and lines of code (default)"
)
KIND = Kind(
    package=__name__,
    label="Diagnosis",
    command="analyze",
    help=__doc__,
    function="analyze_profile",
    subjects=(PROFILE, _PART),
    settings={"host_device_correlation": _CORRELATION},
    slow=True,
    advised=True,
    view="diagnoses",
)
