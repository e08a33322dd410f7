"""A serving deployment: pools of replicas behind a router, and the mechanisms of their engine."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from core.spec.serving import Service, Split

Role = Literal["both", "prefill", "decode"]
ROUTERS = ("round-robin", "least-loaded", "prefix-aware")


@dataclass(frozen=True, kw_only=True)
class Scheduling:
    """How an engine fills a step. Requests are taken in order of arrival, and the youngest is preempted."""

    release: str
    """The engine and version whose defaults these are."""
    mixes: bool = True
    """Running requests decode in the steps that read prompts. Otherwise they wait for those."""
    chunks: bool = True
    """A prompt is cut to fill a step. Otherwise it waits for a step that has room for all of it."""
    reserved_output: float = 0.0
    """The share of every request's remaining output that must have room before another is admitted."""
    aligning_steps: int = 0
    """Data-parallel ranks hold prompts back for up to so many steps, until each rank has one to read."""
    compiled: bool = False
    """A step with prompts is launched from compiled code or as fused operators, and not one by one from Python."""
    graph_tokens: int = 0
    """Up to this many tokens, even a step with prompts is replayed from graphs."""
    tunes_experts: bool = False
    """It tunes the experts' kernels when it first meets a shape, and not while it starts."""
    hides_host: bool = True
    """The device never waits between steps for the host to prepare the next."""
    drafts_ahead: bool = True
    """Drafting adds no wait for the host."""
    shares_free_memory: bool = False
    """Its memory share is of what the weights and the peak leave, and not of the whole device."""
    counts_graphs: bool = False
    """Its CUDA graphs are inside that share."""
    step_tokens: tuple[tuple[float, int], ...] = ()
    step_requests: tuple[tuple[float, int], ...] = ()
    """Default limits: (GiB of device memory from which it holds, limit), in rising order."""


ENGINES = {
    "vllm": Scheduling(
        release="vLLM 0.19",
        compiled=True,
        graph_tokens=512,
        hides_host=False,
        counts_graphs=True,
        step_tokens=((0, 2048), (70, 8192)),
        step_requests=((0, 256), (70, 1024)),
    ),
    "sglang": Scheduling(
        release="SGLang 0.5",
        mixes=False,
        reserved_output=0.3,
        tunes_experts=True,
        drafts_ahead=False,
        step_tokens=((0, 2048), (35, 4096), (60, 8192), (160, 16384)),
        step_requests=((0, 2048),),
    ),
    "tensorrt-llm": Scheduling(
        release="TensorRT-LLM 1.1",
        chunks=False,
        reserved_output=1,
        aligning_steps=50,
        compiled=True,
        tunes_experts=True,
        shares_free_memory=True,
        step_tokens=((0, 8192),),
        step_requests=((0, 2048),),
    ),
}


class Speculation(NamedTuple):
    """Each step checks `tokens` drafted tokens for every request, and gains `gained_tokens` on average."""

    tokens: int
    gained_tokens: float
    draft: Service | None = None
    """A model of its own. Without one, the draft is one more layer and the model's head, as in MTP and EAGLE."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    service: Service
    split: Split
    replicas: int = 1
    role: Role = "both"
    scheduling: Scheduling = ENGINES["vllm"]
    speculation: Speculation | None = None
    overlaps_batches: bool | None = None
    """A step may run as two halves, so that one computes while the other's tokens travel to their experts."""

    @property
    def overlapping(self) -> bool:
        """Unless it is chosen, only where the experts span several scale-up domains."""
        spans = self.split.tp * self.split.dp_attention > self.service.part.network.devices_per_node
        return self.split.dp_attention > 1 and (spans if self.overlaps_batches is None else self.overlaps_batches)

    @property
    def devices(self) -> int:
        return self.split.devices * self.replicas

    @property
    def wide(self) -> bool:
        """One of separate pools, or with data-parallel attention."""
        return self.role != "both" or self.split.dp_attention > 1


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """A request passes through `pools` in order. A lone prefill or decode pool is timed as if the other were free."""

    pools: tuple[Pool, ...]
    router: str = "least-loaded"
    prefix_caching: bool = True

    @property
    def devices(self) -> int:
        return sum(pool.devices for pool in self.pools)

    @property
    def usd_per_hour(self) -> float | None:
        costs = [(pool.service.part.usd_per_hour or 0) * pool.devices for pool in self.pools]
        return sum(costs) if all(costs) else None

    @property
    def power_watts(self) -> float | None:
        """The accelerators' rated power."""
        draws = [(pool.service.part.power_watts or 0) * pool.devices for pool in self.pools]
        return sum(draws) if all(draws) else None
