"""The toy model, served."""

from dataclasses import fields

from core.serving.constants import Constants, Engine
from core.spec.precision import PRECISIONS
from core.spec.serving import Service
from tests.formulas import toy

MODEL = toy.model(toy.ATTENTION, toy.MLP, vocab=4000)


def engine(**changes):
    """No overhead, but that every kernel takes 1 ms."""
    plain = {each.name: 0 for each in fields(Engine)} | {
        "widening_slowdown": 1,
        "pcie_pair_share": 1,
        "block_scaling": 1,
    }
    return Engine(**plain | {"graph_kernel_us": 1000} | changes)


def constants(efficiency=None, **changes):
    return Constants(toy.efficiency(**efficiency or {}), engine(**changes))


def service(model=MODEL, part=None, **changes):
    settings = {
        "precision": PRECISIONS["bf16-pure"],
        "weight_format": None,
        "cache_dtype": "bf16",
        "seq_len": 1100,
        "input_tokens": 1000,
        "output_tokens": 100,
        "requests": 1,
        "full_windows": False,
        "memory_share": 0.9,
        "block_tokens": 16,
        "step_requests": 120,
        "step_tokens": 6000,
    }
    return Service(model=model, accelerator=part or toy.accelerator(), **settings | changes)
