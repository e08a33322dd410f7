"""The settings of a simulated deployment and of its traffic, under their public names."""

from core.spec.deployment import ENGINES, ROUTERS
from core.spec.limits import MAX_SEQ_LEN
from core.spec.serving import REQUEST_MEDIA, SERVING_SETTINGS
from core.spec.setting import Setting
from core.spec.traffic import MAX_REQUESTS

MAX_REPLICAS = 4096
SHAPES = ("chat", "code", "retrieval", "agents", "reasoning")


def _as_in_kv(group: str, *names: str) -> dict[str, Setting]:
    return {name: SERVING_SETTINGS[name]._replace(group=group) for name in names}


TRAFFIC_SETTINGS = {
    "traffic": Setting("traffic", "Shape", str, "Typical lengths and shared prefixes", SHAPES),
    "input_len": Setting("traffic", "Prompt tokens", int, "The mean", most=MAX_SEQ_LEN),
    "output_len": Setting("traffic", "Output tokens", int, "The mean", most=MAX_SEQ_LEN),
    "request_rate": Setting("traffic", "Requests per second", float, "Over the deployment; a trace is scaled to it"),
    "requests": Setting("traffic", "Requests", int, "How many are sent; alone, in one burst", most=MAX_REQUESTS),
    "burstiness": Setting(
        "traffic", "Burstiness", float, "The gaps' deviation over their mean: 0 is even, 1 is Poisson", least=0
    ),
    "length_law": Setting("lengths", "Law", str, "Of both lengths", ("fixed", "uniform", "lognormal")),
    "input_spread": Setting("lengths", "Prompt spread", float, "Sigma, or half-width over mean if uniform", least=0),
    "output_spread": Setting("lengths", "Output spread", float, "Sigma, or half-width over mean if uniform", least=0),
    "prefix_len": Setting("lengths", "Shared prefix", int, "Tokens at a prompt's start", least=0, most=MAX_SEQ_LEN),
    "prefix_groups": Setting("lengths", "Prefixes", int, "How many different ones there are", most=MAX_REQUESTS),
    "seed": Setting("lengths", "Seed", int, "The same seed gives the same requests", least=0, most=2**32),
    **REQUEST_MEDIA,
    "max_ttft_ms": Setting("limits", "First token within (ms)", float, "Limit on the time to first token"),
    "max_tpot_ms": Setting("limits", "Each token within (ms)", float, "Limit on a request's time per output token"),
    "percentile": Setting("limits", "Percentile", float, "At which each limit must hold"),
}

ENGINE_SETTINGS = {
    **_as_in_kv("model", "seqlen", "weight_dtype", "kv_dtype"),
    "engine": Setting("model", "Engine", str, "Its scheduler and default limits", tuple(ENGINES)),
    "spec_tokens": Setting("speculation", "Drafted tokens", int, "For each request in a step", least=0, most=16),
    "spec_accept_len": Setting("speculation", "Tokens gained", float, "In a step, on average: from 1 to drafted + 1"),
    "draft_model": Setting("speculation", "Draft model", str, "Without one, MTP layers or an EAGLE head draft"),
    "lora_rank": Setting("speculation", "LoRA rank", int, "Of adapters on every layer's matrices", most=2**10),
    "lora_adapters": Setting("speculation", "LoRA adapters", int, "How many are loaded at once", most=2**12),
    **_as_in_kv("engine", "gpu_memory_utilization", "graph_memory_gib", "block_size", "reserve_full_length"),
    "router": Setting("engine", "Router", str, "How a request's replica is chosen", ROUTERS),
    "prefix_caching": Setting("engine", "Prefix caching", bool, "Shared prompt blocks are kept and used again"),
    "overlap_batches": Setting(
        "engine", "Overlap batches", bool, "Half a step computes while half travels; on across nodes"
    ),
}

_POOL = {
    "replicas": Setting("layout", "Replicas", int, "Copies behind the router", most=MAX_REPLICAS),
    **_as_in_kv("layout", "tp", "pp"),
    "ep": Setting("layout", "Expert (EP)", int, "It divides TP times DP attention", most=2**12),
    "dp_attention": Setting("layout", "DP attention", int, "Groups of TP devices that share the experts", most=2**12),
    **_as_in_kv("layout", "max_num_seqs", "max_num_batched_tokens"),
}
POOL_SETTINGS = tuple(_POOL)
PREFILL = "prefill_"

SIMULATION_SETTINGS = {
    **TRAFFIC_SETTINGS,
    "batchsize": SERVING_SETTINGS["batchsize"]._replace(
        group="traffic", label="Clients", help="In place of a rate: each sends again when it is answered"
    ),
    **_POOL,
    "auto_layout": SERVING_SETTINGS["auto_layout"]._replace(group="layout", help="The fewest devices that hold it"),
    "only": Setting("layout", "Time one pool", str, "As if the other were never the limit", ("prefill", "decode")),
    **{
        PREFILL + name: each._replace(
            group="prefill", label=f"Prefill: {each.label}", help="Of a separate prefill pool"
        )
        for name, each in _POOL.items()
    },
    **ENGINE_SETTINGS,
}

FLEET_SETTINGS = {
    **TRAFFIC_SETTINGS,
    "split_pools": Setting("layout", "Separate pools", bool, "For prompts and for decoding; by default both are tried"),
    **{name: each for name, each in _POOL.items() if name != "replicas"},
    **ENGINE_SETTINGS,
}
