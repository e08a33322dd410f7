"""A post-training job as a caller asked for it, looked up and checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from capplan.catalogue import calibrations
from capplan.catalogue.calibrations import Calibration
from capplan.catalogue.hardware import HardwareSource, load_hardware
from capplan.catalogue.models import ModelSource, load_model, named_model
from capplan.training.request import JobInput, checkpointed
from core.errors import InputError
from core.post_training.constants import Constants
from core.post_training.scenario import DEFAULTS, LIMITS, Wanted, library_defaults
from core.spec.post_training import ALGORITHMS, POST_TRAINING_SETTINGS, Library
from core.spec.setting import check_settings
from core.training import scenario as training
from ingest import post_training_seeds, seed_files

OTHER_MODELS = ("critic_model", "reward_model", "teacher_model")


class Request(NamedTuple):
    wanted: Wanted
    constants: Constants
    input: JobInput
    calibration: Calibration | None


def request(model: ModelSource, hardware: HardwareSource, settings: Mapping[str, Any]) -> Request:
    """On a named cluster, a job takes all its devices unless it says otherwise."""
    values, part, loaded = checkpointed(settings), load_hardware(hardware), load_model(model)
    calibration = calibrations.chosen(values.pop("calibration", None))
    if values.get("gpus") is None:
        values["gpus"] = part.row.get("cluster_devices")
    given = check_settings(values, POST_TRAINING_SETTINGS)
    library = library_of(given.get("framework"), given.get("algorithm"))
    backend = seed_files.framework(given.get("train_backend", library.defaults["train_backend"]))
    others = {name: named_model(given[name]).model for name in OTHER_MODELS if name in given}
    return Request(
        Wanted(loaded.model, part.accelerator, given, library, backend, others),
        post_training_seeds.constants(calibrations.efficiency_for(calibration, part.accelerator)),
        JobInput(
            model=loaded.key, model_config=loaded.config, hardware=part.row, settings=given, calibration=calibration
        ),
        calibration,
    )


def library_of(name: str | None, algorithm: str | None) -> Library:
    """verl for RL and TRL for the rest, unless one is named."""
    known = post_training_seeds.libraries()
    key = name or ("verl" if ALGORITHMS[algorithm or DEFAULTS["algorithm"]].generates else "trl")
    if key.casefold() not in known:
        raise InputError(f"Unknown framework {name!r}. Choose from {', '.join(known)}.")
    return known[key.casefold()]


def default_settings(framework: str | None, algorithm: str) -> dict[str, object]:
    """What a setting is when left out. Those that follow from other settings are missing."""
    library = library_of(framework, algorithm)
    trainer = seed_files.framework(library.defaults["train_backend"]).defaults
    general = training.DEFAULTS | {"samples_per_prompt": ALGORITHMS[algorithm].samples}
    found = general | trainer | library_defaults(library, ALGORITHMS[algorithm]) | {"framework": library.name}
    return {name: value for name, value in found.items() if name not in LIMITS}
