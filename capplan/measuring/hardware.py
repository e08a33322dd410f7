"""Time the local device's kernels, and add it to the catalogue."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from capplan.catalogue import calibrations
from capplan.catalogue.calibrations import Calibration
from capplan.catalogue.editing import set_hardware
from capplan.catalogue.hardware import load_hardware
from capplan.measuring import require_torch
from capplan.measuring.settings import MEASURE_SETTINGS, Options
from capplan.progress import Progress, quietly
from capplan.reality.calibrating import calibrate
from core.errors import InputError
from core.spec.setting import check_settings
from ingest import local_device
from ingest.hardware_table import PEAK_COLUMNS

if TYPE_CHECKING:
    from capplan.measuring.kernels import KernelRow
    from capplan.probe import Device

_MEASURED = "Timed by capplan measure-hardware"


class HardwareMeasurement(TypedDict):
    kind: str
    hardware: str
    device: "Device"
    clock: str
    peak_flops_per_s: dict[str, float]
    memory_bytes_per_s: float
    training_dtype: str
    kernels: Sequence["KernelRow"]
    input: Mapping[str, object]
    calibration: NotRequired[Calibration]


def measure_hardware(
    name: str | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    clock: str | None = None,
    progress: Progress = quietly,
) -> HardwareMeasurement:
    """Time products by shape, attention and memory bandwidth. Store the device, and a calibration, under `name`.

    The entry's peaks are the best that were measured, so an MFU on it is not one against the vendor's peak.
    """
    options = Options.of(check_settings({"device": device, "threads": threads, "clock": clock}, MEASURE_SETTINGS))
    require_torch()
    from capplan.measuring import devices, kernels

    chosen = devices.chosen(options.device, options.clock)
    with devices.threads(options.threads):
        about = devices.describe(chosen)
        name = name or local_device.measured_id(about)
        _refuse_other_entries(name)
        rows = kernels.sweep(chosen, options.clock, progress)
    products = [row for row in rows if row["kind"] == "matmul"]
    peaks = {row["dtype"]: row["flops_per_s"] for row in sorted(products, key=lambda row: row["flops_per_s"])}
    bandwidth = max(row["bytes_per_s"] for row in rows if row["kind"] == "elementwise")
    threaded = f", with {about['threads']} threads" * bool(about["threads"])
    figures: dict[str, Any] = {PEAK_COLUMNS[dtype]: peak / 1e12 for dtype, peak in peaks.items()} | {
        "name": f"{about['name'][:50]} ({name})"[:80],
        "memory_gb": about["memory_bytes"] and about["memory_bytes"] / 2**30,
        "mem_bw_gbs": bandwidth / 1e9,
        "achievable_bf16_tflops": peaks["bf16"] / 1e12 if "bf16" in peaks else None,
        "source": f"{_MEASURED} on the {options.clock} clock{threaded}. Peaks are the best measured, not the vendor's.",
    }
    set_hardware(name, **figures)
    row = load_hardware(name).row
    result: HardwareMeasurement = {
        "kind": "hardware_measurement",
        "hardware": row["id"],
        "device": about,
        "clock": options.clock,
        "peak_flops_per_s": peaks,
        "memory_bytes_per_s": bandwidth,
        "training_dtype": rows[-1]["dtype"],
        "kernels": rows,
        "input": {"hardware": row},
    }
    result["calibration"] = calibrate(row["id"], result, replace=True)
    return result


def _refuse_other_entries(name: str) -> None:
    """Measuring again replaces a measured entry, but never a vendor's figures or the team's own."""
    try:
        row = load_hardware(name).row
    except InputError:
        set_hardware(name, apply=False, memory_gb=1)
        if any(each["name"].lower() == name.lower() != each["hardware"] for each in calibrations.list_calibrations()):
            raise InputError(f"{name} is a calibration's name. Choose another.") from None
        return
    if row.get("cluster") or not (row["source"] or "").startswith(_MEASURED):
        raise InputError(f"{name} is already in the catalogue, and was not measured here. Choose another name.")
