"""A served model: its settings under their public names, and what they resolve to."""

from dataclasses import dataclass
from typing import NamedTuple

from core.errors import InputError, require_positive
from core.spec.hardware import Accelerator
from core.spec.limits import MAX_BATCH, MAX_SEQ_LEN
from core.spec.media import MEDIA_SETTINGS, Media
from core.spec.model import Model
from core.spec.precision import SERVED_FORMATS, Precision, WeightFormat
from core.spec.recipe import Adapter
from core.spec.setting import Setting
from core.spec.settings import SETTINGS

CACHE_DTYPES = ("bf16", "fp16", "fp8", "int8", "fp4", "fp32")
_NO_MEDIA = Media()
REQUEST_MEDIA = {
    name: SETTINGS[name]._replace(group="media", help=SETTINGS[name].help.replace("sequence", "prompt"))
    for name in MEDIA_SETTINGS
}

SERVING_SETTINGS = {
    "seqlen": Setting("cache", "Context", int, "Tokens of one request, prompt and output", most=MAX_SEQ_LEN),
    "batchsize": Setting("cache", "Requests", int, "At once; those the cache cannot hold queue", most=MAX_BATCH),
    "kv_dtype": Setting("cache", "Cache type", str, "Of keys, values and an MLA latent", CACHE_DTYPES),
    "weight_dtype": Setting(
        "cache", "Weight type", str, "Overrides the config; embeddings and head stay 16-bit", tuple(SERVED_FORMATS)
    ),
    "tp": Setting("parallelism", "Tensor (TP)", int, "Tensor-parallel size", most=2**12),
    "pp": Setting("parallelism", "Pipeline (PP)", int, "Pipeline stages", most=2**10),
    "ep": Setting("parallelism", "Expert (EP)", int, "Expert-parallel size; it divides the TP devices", most=2**12),
    "auto_layout": Setting("parallelism", "Choose a layout", bool, "Take the fewest devices that hold the requests"),
    "input_len": Setting("traffic", "Prompt tokens", int, "Of a typical request", most=MAX_SEQ_LEN),
    "output_len": Setting("traffic", "Output tokens", int, "Of a typical request", most=MAX_SEQ_LEN),
    "request_rate": Setting("traffic", "Requests per second", float, "Size a deployment for this rate"),
    "max_ttft_ms": Setting("traffic", "First token within (ms)", float, "Limit on the mean time to first token"),
    "max_tpot_ms": Setting("traffic", "Each token within (ms)", float, "Limit on the mean time per output token"),
    **REQUEST_MEDIA,
    "gpu_memory_utilization": Setting("engine", "Memory share", float, "Of each device that the engine takes, up to 1"),
    "graph_memory_gib": Setting(
        "engine", "CUDA graphs (GiB)", float, "Counted inside that share, as vLLM logs it; 0 before 0.21", least=0
    ),
    "max_num_seqs": Setting("engine", "Requests per step", int, "The most that run at once", most=2**16),
    "max_num_batched_tokens": Setting("engine", "Tokens per step", int, "Longer prompts run in chunks", most=2**20),
    "block_size": Setting("engine", "Block (tokens)", int, "The cache is handed out in blocks", most=2**12),
    "reserve_full_length": Setting("engine", "Reserve full length", bool, "Windowed layers keep every token"),
}


class Split(NamedTuple):
    """How one replica is spread over devices."""

    tp: int = 1
    pp: int = 1
    ep: int = 1
    dp_attention: int = 1
    """Groups of `tp` devices that each attend for their own requests, and share the experts."""

    @property
    def devices(self) -> int:
        return self.tp * self.pp * self.dp_attention

    @property
    def settings(self) -> dict[str, int]:
        """The sizes under their public names. Data-parallel attention is named only where there is any."""
        return {name: size for name, size in self._asdict().items() if name != "dp_attention" or size > 1}


class Traffic(NamedTuple):
    """Requests that arrive at random, and the limits on their mean latencies."""

    requests_per_s: float
    ttft_seconds: float = float("inf")
    tpot_seconds: float = float("inf")


@dataclass(frozen=True, kw_only=True)
class Service:
    """Everything about serving a model but its split. Without an accelerator only the cache's size is asked for."""

    model: Model
    accelerator: Accelerator | None
    precision: Precision
    weight_format: WeightFormat | None
    cache_dtype: str
    seq_len: int
    input_tokens: int
    output_tokens: int
    requests: int
    full_windows: bool
    memory_share: float
    graph_bytes: float = 0
    """Of that share."""
    block_tokens: int
    step_requests: int
    step_tokens: int
    """Both limits are those of one data-parallel rank."""
    media: Media = _NO_MEDIA
    """What each request brings."""
    adapter: Adapter | None = None
    adapters: int = 1
    """How many LoRA adapters of that shape are loaded."""

    def __post_init__(self) -> None:
        require_positive("gpu_memory_utilization", self.memory_share, most=1)
        if self.step_requests > self.step_tokens:
            raise InputError(
                f"max_num_batched_tokens ({self.step_tokens:,}) must be at least max_num_seqs ({self.step_requests:,})."
            )

    @property
    def part(self) -> Accelerator:
        assert self.accelerator
        return self.accelerator

    @property
    def doubts(self) -> tuple[str, ...]:
        return self.model.doubts + (self.weight_format.doubts if self.weight_format else ())
