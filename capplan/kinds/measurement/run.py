"""Train a model from random weights on this machine, and explain its steps."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from capplan.catalogue import calibrations
from capplan.catalogue.calibrations import CalibrationSource
from capplan.catalogue.hardware import HardwareSource, list_hardware, load_hardware
from capplan.catalogue.models import ModelSource, load_model, uploaded_model
from capplan.kinds.estimate.run import estimate
from capplan.kinds.explanation.result import Explanation
from capplan.kinds.explanation.run import explain
from capplan.measuring import require_torch
from capplan.measuring.hardware import measure_hardware
from capplan.measuring.settings import MEASURE_SETTINGS, Options, job_settings
from capplan.progress import Progress, quietly
from capplan.render.files import write_file
from capplan.training import wording
from core import units
from core.errors import InputError
from core.spec.setting import check_settings
from ingest import local_device

if TYPE_CHECKING:
    from capplan.probe import Device

File = str | os.PathLike[str] | None


def measure(
    model: ModelSource,
    hardware: HardwareSource | None = None,
    *,
    calibration: CalibrationSource = None,
    probe_file: File = None,
    trace: File = None,
    progress: Progress = quietly,
    **settings: object,
) -> Explanation:
    """Train `model` from random weights on random tokens, and return what `explain` makes of the steps.

    `settings` are the flags of `capplan measure`. `probe_file` is where to write the probe's report, and `trace` a
    profile of two more steps. A device that the catalogue lacks is first timed and added to it.
    """
    given = check_settings(settings, MEASURE_SETTINGS)
    require_torch()
    from capplan.measuring import devices, models, steps

    options, loaded = Options.of(given), load_model(model)
    for path in filter(None, (probe_file, trace)):
        if not Path(path).parent.is_dir() or Path(path).is_dir():
            raise InputError(f"{path} cannot be written. Name a file in a folder that exists.")
    device = devices.chosen(options.device, options.clock)
    job = job_settings(given, on_cpu=device.type == "cpu")
    config = models.configure(loaded, options.layers, job["seqlen"])
    name = loaded.model.name + f", cut to {options.layers} layers" * bool(options.layers)
    built = uploaded_model(name, json.dumps(config.to_dict(), default=str).encode())
    _check_fit(built, job, devices.free_bytes(device))
    calibrations.chosen(calibration)
    hardware, calibration, notes = _entry(hardware, calibration, given, devices.describe(device))
    stated: steps.Stated = {"model": name, "hardware": load_hardware(hardware).row["id"], "settings": job}
    with devices.threads(options.threads):
        report = steps.run(steps.Run(config, device, job, options), stated, trace, progress)
    if probe_file:
        write_file(Path(probe_file), json.dumps(report, default=str).encode())
    probed = {**report, "name": f"{name}, measured here"}
    result = cast(Explanation, explain(probed, built, hardware, calibration=calibration, **job))
    result["kind"], result["notes"] = "measurement", notes + result["notes"]
    return result


def _check_fit(model: ModelSource, job: Mapping[str, object], free_bytes: int | None) -> None:
    """Against the memory that is free now, whatever the catalogue says of the device."""
    part = {
        "id": "local",
        "name": "this device",
        "peak_unknown": "fp32 bf16",
        "memory_gb": free_bytes and free_bytes / 2**30,
    }
    planned = estimate(model, part, **job)
    if planned["fits"] is False:
        raise InputError(
            f"{planned['model']} was not run: it would need {units.size(planned['memory']['needed_bytes'])}, and "
            f"{units.size(free_bytes)} is free; {wording.peak(planned['memory'])}. Try --layers, a smaller batch or "
            "sequence, or --recompute full."
        )


def _entry(
    hardware: HardwareSource | None, calibration: CalibrationSource, given: Mapping[str, Any], device: "Device"
) -> tuple[HardwareSource, CalibrationSource, list[str]]:
    """A measured entry goes with the calibration of its name."""
    notes = []
    hardware = hardware or local_device.catalogue_id(device, list_hardware())
    if not hardware:
        hardware = measure_hardware(device=given.get("device"), threads=given.get("threads"), clock=given.get("clock"))[
            "hardware"
        ]
        notes.append(f"This device was not in the catalogue, so it was timed and added as {hardware}.")
    return hardware, calibration or calibrations.of_entry(load_hardware(hardware).row["id"]), notes
