"""Cost the making of pictures or clips."""

from dataclasses import replace
from typing import Any, cast

from capplan.catalogue.hardware import HardwareSource, load_hardware
from capplan.catalogue.models import ModelSource, load_model
from capplan.kinds.diffusion.result import Diffusion, DiffusionConfig
from capplan.reports import reported
from core.errors import InputError
from core.serving.diffusion import DEFAULTS, PartCost, Setup, device_bytes, part_costs
from core.spec.diffusion import DIFFUSION_SETTINGS
from core.spec.job import Layout
from core.spec.media import settings_for
from core.spec.setting import check_settings
from core.training import host
from core.training.confidence import GUESSED_TIME_FACTOR
from core.training.step_cost import runtime_bytes
from core.units import GIB
from ingest import seed_files
from ingest.diffusion_pipelines import pipeline_of


def diffuse(model: ModelSource, hardware: HardwareSource, **settings: Any) -> Diffusion:
    """`settings` are the flags of `capplan diffuse`, with underscores. One that is left out is the pipeline's."""
    given, loaded, named = check_settings(settings, DIFFUSION_SETTINGS), load_model(model), load_hardware(hardware)
    pipeline, part = pipeline_of(loaded.model), named.accelerator
    if "video_frames" in given and "video_frames" not in settings_for(loaded.model):
        raise InputError(f"video_frames needs a model that makes clips, and {loaded.model.name} makes pictures.")
    setup = Setup(loaded.model, part, pipeline, config := DEFAULTS | pipeline.defaults | given)
    costs = part_costs(setup, seed_files.efficiency())
    seconds, needed = (
        sum(cost["seconds"] for cost in costs),
        device_bytes(setup, costs) + runtime_bytes(Layout(cp=config["cp"])),
    )
    node, each = _node(setup, costs, needed), seconds / config["batchsize"]
    result: Diffusion = {
        "kind": "diffusion",
        "model": loaded.model.name,
        "hardware": part.id,
        "hardware_name": part.name,
        "approximate": bool(doubts := _doubts(setup)),
        "fits": not host.short(node) and (needed <= part.capacity_bytes if part.capacity_bytes else None),
        "needed_bytes": round(needed),
        "capacity_bytes": part.capacity_bytes,
        "node": node,
        "batch_seconds": seconds,
        "batch_range_seconds": [seconds / GUESSED_TIME_FACTOR, seconds * GUESSED_TIME_FACTOR],
        "each_seconds": each,
        "usd_each": part.usd_per_hour and part.usd_per_hour * config["cp"] * each / 3600,
        "latent_tokens": setup.tokens,
        "parts": costs,
        "config": cast(DiffusionConfig, config),
        "warnings": [f"Approximate: {doubt}" for doubt in doubts],
        "assumptions": _assumptions(setup),
        "input": {"model": loaded.key, "model_config": loaded.config, "hardware": named.row, "settings": given},
    }
    return reported(result)


def _node(setup: Setup, costs: list[PartCost], needed_bytes: float) -> list[host.Need]:
    """Each device's process holds a copy of its own."""
    if not setup.config["offload"]:
        return []
    ram, part = setup.config.get("host_memory_gib"), setup.part
    waiting = sum(cost["weights_bytes"] for cost in costs) * min(setup.config["cp"], part.network.host_devices)
    node = part.node._replace(memory_bytes=ram * GIB) if ram else part.node
    return [host.in_memory(replace(part, node=node), "offloaded parts", waiting, needed_bytes)]


def _doubts(setup: Setup) -> list[str]:
    sizing, shrink = setup.model.main.sizing, 2 ** (len(setup.pipeline.decoder.widths) - 1)
    other = sizing and sizing.frames > 1 and sizing.cell_pixels > 2 * shrink
    return [*setup.model.doubts, *["Its VAE is not known, and was costed as its family's usual one."] * bool(other)]


def _assumptions(setup: Setup) -> list[str]:
    pipeline = setup.pipeline
    applies = [
        (
            True,
            f"The other parts and the defaults are those of diffusers' {pipeline.name}.",
        ),
        (bool(pipeline.text_encoders), "Prompts have their full length."),
        (True, "Kernels run one after another at their measured speeds, and no step is cached or skipped."),
        (True, "Convolutions are timed as matrix products, in 16 bits. Loading and writing the file are not counted."),
        (pipeline.denoisers > 1, "It has two transformers, one for the early steps and one for the late."),
        (setup.config["cp"] > 1, "Every device holds all the weights, encodes the prompt and decodes the result."),
        (True, "The cost is that of devices kept busy, at the catalogue's price."),
    ]
    return [text for holds, text in applies if holds]
