"""What serving adds to training's efficiencies. Both reach the core as data."""

from dataclasses import dataclass
from typing import NamedTuple

from core.timing.efficiency import Efficiency


@dataclass(frozen=True, kw_only=True)
class Engine:
    """`ingest/seeds/serving_constants.csv` gives each one's value, prior, bounds and meaning."""

    runtime_gib: float
    tensor_parallel_gib: float
    sampler_bytes: float
    graph_kernel_us: float
    graph_collective_us: float
    widening_slowdown: float
    router_skew: float
    sequence_us: float
    layer_host_us: float
    eager_kernel_us: float
    compiled_kernel_us: float
    first_use_steps: float
    graph_network_us: float
    draft_host_us: float
    routing_us: float
    block_scaling: float
    intake_us: float
    pcie_pair_share: float
    handover_ms: float
    draft_acceptance: float


class Constants(NamedTuple):
    efficiency: Efficiency
    engine: Engine
    link_gain: float = 1.0
    """The timed speed of a fast link, which an engine reaches, over what a training run does."""
