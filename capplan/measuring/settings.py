"""What `measure` can be told, by flags or in a YAML file."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from core.errors import InputError
from core.spec.setting import Setting
from core.spec.settings import SETTINGS

_JOB = {
    name: SETTINGS[name]._replace(group="step") for name in ("batchsize", "seqlen", "grad_accum", "fused_optimizer")
} | {
    "precision": SETTINGS["precision"]._replace(
        choices=("fp32", "bf16-mixed", "bf16-pure", "bf16-autocast"), help="Default: fp32 on a CPU, else bf16-mixed"
    ),
    "attention": SETTINGS["attention"]._replace(choices=("sdpa", "eager")),
    "recompute": SETTINGS["recompute"]._replace(choices=("none", "full")),
}
MEASURE_SETTINGS = _JOB | {
    "layers": Setting("step", "Layers", int, "Measure a model cut down to this many layers", most=10_000),
    "steps": Setting("measurement", "Steps", int, "Timed steps (default: 5)", most=100_000),
    "warmup": Setting("measurement", "Warm-up", int, "Steps before them (default: 2)", most=100_000),
    "max_grad_norm": Setting("measurement", "Clipping", float, "The norm that gradients are clipped to (default: 1)"),
    "device": Setting("measurement", "Device", str, "Such as cpu, cuda:1 or npu (default: the accelerator, if any)"),
    "threads": Setting("measurement", "Threads", int, "CPU threads (default: PyTorch's)", most=4096),
    "clock": Setting("measurement", "Clock", str, "cpu is one thread's time on a busy machine", ("wall", "cpu")),
}
FILE_KEYS = ("model", "hardware", "calibration", "probe_file", "trace")


@dataclass(frozen=True, kw_only=True)
class Options:
    layers: int | None = None
    steps: int = 5
    warmup: int = 2
    max_grad_norm: float = 1.0
    device: str | None = None
    threads: int | None = None
    clock: str = "wall"

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        own = {entry.name: given[entry.name] for entry in fields(cls) if entry.name in given}
        if own.get("clock") == "cpu" and own.setdefault("threads", 1) != 1:
            raise InputError("The cpu clock adds up the time of all threads, so it needs --threads 1.")
        return cls(**own)


def job_settings(given: Mapping[str, Any], *, on_cpu: bool) -> dict[str, Any]:
    """The settings of the estimate that describes the run."""
    job = {"framework": "transformers", "batchsize": 1, "seqlen": 1024, "precision": "fp32" if on_cpu else "bf16-mixed"}
    job |= {"fused_optimizer": False} | ({"unfused_dropout": True} if on_cpu else {})
    return job | {name: value for name, value in given.items() if name in _JOB}
