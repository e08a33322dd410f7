"""Inputs that only some models have: pictures, sound and frozen parts. A text model shows none of them."""

from collections.abc import Mapping
from contextlib import suppress

import streamlit as st

from capplan.catalogue.models import named_model
from core.errors import InputError
from core.serving.diffusion import DEFAULTS
from core.spec.diffusion import DIFFUSION_SETTINGS
from core.spec.media import settings_for
from core.spec.model import Model
from core.spec.setting import Setting
from ingest.diffusion_pipelines import pipeline_of
from pages.shared import settings


def described(name: str) -> Model | None:
    """None for one that cannot be read, which the page reports where its answer would be."""
    with suppress(InputError):
        return named_model(name).model
    return None


def part_settings(name: str, table: Mapping[str, Setting]) -> dict[str, object]:
    if not (model := described(name)):
        return {}
    names = [*settings_for(model), *["freeze"] * (len(model.part_names) > 1)]
    names += ["image_tokens"] * bool(model.stacks[0].image_patches)
    if not (own := {each: table[each] for each in names if each in table}):
        return {}
    if "freeze" in own:
        own["freeze"] = own["freeze"]._replace(help=f"Any of {', '.join(model.part_names)}")
    title = "Pictures and video" if "image_size" in own else "Sound" if "audio_seconds" in own else "Parts"
    with st.expander(title, expanded=True):
        return settings.grid(own, own, {"image_size": "1024x1024", "images": 0, "freeze": "none"})


def diffusion_settings(model: Model) -> dict[str, object]:
    skipped = {"video_frames"} - set(settings_for(model))
    first = [name for name, each in DIFFUSION_SETTINGS.items() if each.group == "picture" and name not in skipped]
    defaults = DEFAULTS | pipeline_of(model).defaults
    chosen = settings.grid(DIFFUSION_SETTINGS, first, defaults)
    return chosen | settings.groups(DIFFUSION_SETTINGS, {"running": "Devices and memory"}, defaults)
