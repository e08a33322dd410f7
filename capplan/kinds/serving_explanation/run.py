"""Explain the gap between a serving engine's measured steps and the serving model's."""

from collections.abc import Iterator, Sequence
from typing import Any

from capplan.catalogue import calibrations
from capplan.catalogue.calibrations import CalibrationSource
from capplan.catalogue.hardware import HardwareSource, load_hardware
from capplan.catalogue.models import ModelSource, load_model
from capplan.kinds.serving_explanation import KIND
from capplan.kinds.serving_explanation.result import ServingExplanation
from capplan.profiles.examining import examine
from capplan.profiles.stored import Source
from capplan.progress import Progress, quietly
from capplan.reports import reported
from core import units
from core.errors import InputError
from core.profile import summary
from core.profile.evidence import Evidence
from core.reality import waterfall, wording
from core.reality.engine_steps import BatchGap, Model, batch_gaps, mean_gaps, other_layer_count
from core.serving.layouts import checked_split
from core.serving.scenario import resolve
from core.spec.setting import check_settings
from ingest import serving_seeds

_OTHER_MODEL = (
    "The capture may be of another model: this one has {layers} layers, but no kernel runs a multiple of {layers} "
    "times in a step. The longest runs {calls} times."
)
_NO_STEPS = (
    "The capture has no step of a serving engine whose mark gives its batch. Profile vLLM, SGLang or TensorRT-LLM with "
    "the CPU activity as well, or use `capplan explain` for a training step."
)


def explain_serving(
    source: Source,
    model: ModelSource,
    hardware: HardwareSource | None = None,
    *,
    calibration: CalibrationSource = None,
    progress: Progress = quietly,
    **settings: Any,
) -> ServingExplanation:
    """`batches` has each phase and size, and `gaps` add up to `measured_step_seconds` less `predicted_step_seconds`.

    The accelerator and `tp` come from the capture when they are left out.
    """
    given, fitted, loaded = check_settings(settings, KIND.settings), calibrations.chosen(calibration), load_model(model)
    with examine(source, progress=progress) as evidence:
        if not (hardware := hardware or evidence.part.id):
            raise InputError("The capture does not settle which hardware ran. Name it.")
        part, info = load_hardware(hardware), summary.info(evidence.tables)
        devices = evidence.world_size or len(evidence.ranks)
        split = checked_split(loaded.model, {"tp": max(1, devices // given.get("pp", 1))} | given)
        service = resolve(loaded.model, part.accelerator, given)
        if why := part.accelerator.why_untimed(service.precision.compute):
            raise InputError(f"{why} Add the figure to the catalogue.")
        efficiency = serving_seeds.served(calibrations.efficiency_for(fitted, part.accelerator))
        steps = Model(service, split, serving_seeds.constants()._replace(efficiency=efficiency))
        rank, _ = waterfall.followed_rank(evidence, given.get("rank", evidence.ranks[0]["rank"]))
        batches = batch_gaps(evidence.tables, rank["unit"], steps, given.get("seqlen"))
        warnings = [*_warnings(evidence, part.accelerator.id, batches), *info["warnings"]]
        layers = loaded.model.main.layer_count
        if split.pp == 1 and (calls := other_layer_count(evidence.tables, rank["unit"], layers)):
            warnings.insert(0, _OTHER_MODEL.format(layers=layers, calls=calls))
    if not (gaps := mean_gaps(batches)):
        raise InputError(_NO_STEPS)
    measured, predicted = sum(gap["measured_seconds"] for gap in gaps), sum(gap["predicted_seconds"] for gap in gaps)
    notes = [f"TP is taken to be {split.tp}, from the job's {units.counted(devices, 'device')}."] * ("tp" not in given)
    notes += ["In a pipeline, the prediction is that of the slowest stage."] * (split.pp > 1)
    result: ServingExplanation = {
        "kind": "serving_explanation",
        "profile": info["name"],
        "rank": rank["rank"],
        "model": loaded.model.name,
        "hardware": part.accelerator.id,
        "hardware_name": part.accelerator.name,
        "approximate": bool(service.doubts),
        "config": {"tp": split.tp, "pp": split.pp, "ep": split.ep},
        "calibration": fitted["name"] if fitted else None,
        "measured_step_seconds": measured,
        "predicted_step_seconds": predicted,
        "gap_seconds": measured - predicted,
        "gaps": gaps,
        "mfu": None,
        "batches": batches,
        "warnings": warnings + calibrations.warnings(fitted, part.accelerator.id),
        "notes": notes,
        "input": {
            "profile_id": info["profile_id"],
            "model": loaded.key,
            "model_config": loaded.config,
            "hardware": part.row,
            "settings": given,
            "calibration": fitted,
        },
    }
    return reported(result)


def _warnings(evidence: Evidence, planned: str, batches: Sequence[BatchGap]) -> Iterator[str]:
    if (ran := evidence.part.candidates) and planned not in ran:
        yield wording.mismatch({"name": "accelerator", "planned": planned, "captured": " or ".join(ran)})
    if any(row["gaps"] and not row["attention_compared"] for row in batches):
        yield (
            "The engine's marks do not give the requests' context, so attention is not compared where they decode: "
            "the prediction holds its measured time. Give the mean context in --seqlen."
        )
    if untold := sum(row["steps"] for row in batches if not row["gaps"]):
        yield f"Not predicted: {units.counted(untold, 'step')} of speculative decoding, of idling or of unstated size."
