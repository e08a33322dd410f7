"""The rules that a layout must meet, and the layout that settings describe."""

from functools import lru_cache
from math import gcd, isqrt, lcm
from typing import Any, NamedTuple

from core.errors import InputError
from core.spec.job import DISPATCHERS, Job, Layout, Policy
from core.spec.limits import MAX_DEVICES
from core.spec.model import Model
from core.spec.modules import MODULES, parse_modules
from core.spec.parts import Attention, Experts
from core.spec.stage_split import parse_split
from core.timing import schedules


class Limits(NamedTuple):
    """What a model's parallel sizes must divide. 0 is no constraint."""

    heads: int
    kv_heads: int
    experts: int
    layers: int
    vision_layers: int


@lru_cache(maxsize=256)
def limits_of(model: Model) -> Limits:
    attention = [part for part in model.parts if isinstance(part, Attention)]
    return Limits(
        gcd(*(part.heads for part in attention)),
        gcd(*(part.kv_heads for part in attention)),
        gcd(*(part.count for part in model.parts if isinstance(part, Experts))),
        sum(stack.layer_count for stack in model.stacks if not stack.is_tower),
        sum(stack.layer_count for stack in model.stacks if stack.is_tower),
    )


def divisors(number: int) -> list[int]:
    small = [n for n in range(1, isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})


def layer_count(job: Job) -> int:
    """Those that a pipeline deals out."""
    limits = limits_of(job.model)
    return limits.layers + (limits.vision_layers if job.image_tokens else 0)


def broken_rule(job: Job, layout: Layout, limits: Limits | None = None) -> str | None:
    return broken_split(job, layout, limits or limits_of(job.model)) or broken_schedule(job, layout)


def broken_split(job: Job, layout: Layout, limits: Limits) -> str | None:
    """The rules on how the devices are divided."""
    tp, cp, ep, etp, ranks = layout.tp, layout.cp, layout.ep, layout.expert_tp, layout.dp * layout.cp
    if limits.heads % tp:
        return f"The {limits.heads} attention heads are not divisible by TP {tp}."
    if limits.kv_heads % tp and tp % limits.kv_heads:
        return f"The {limits.kv_heads} KV heads can be neither split nor copied evenly over TP {tp}."
    if job.seq_len % cp:
        return f"The {job.seq_len:,} tokens of a sequence are not divisible by CP {cp}."
    if job.recipe.cp_all_to_all and limits.heads % (tp * cp):
        return f"All-to-all context parallelism needs the {limits.heads} heads divisible by TP x CP, {tp * cp}."
    if ep > 1 and not limits.experts:
        return f"EP {ep} needs a model with experts."
    if limits.experts % ep:
        return f"The {limits.experts} experts are not divisible by EP {ep}."
    if etp != tp and tp > 1 and not job.recipe.sequence_parallel:
        return f"Expert TP {etp} can differ from TP {tp} only with sequence_parallel."
    if ranks * tp % (ep * etp):
        return f"EP {ep} x expert TP {etp} must divide the {ranks * tp:,} devices of a stage (TP x CP x DP)."
    if layout.shard_group and ranks % layout.shard_group:
        return f"A shard group of {layout.shard_group} must divide the {ranks} data- and context-parallel ranks."
    if layout.pp > layer_count(job):
        return f"{layer_count(job)} layers cannot fill {layout.pp} pipeline stages (PP)."
    return None


def broken_schedule(job: Job, layout: Layout) -> str | None:
    """The rules on how the micro-batches pass through them."""
    pp, vpp, count = layout.pp, layout.vpp, min(layout.accumulation, layout.flush_every or layout.accumulation)
    if rule := schedules.why_not(layout.schedule, stages=pp, vpp=vpp, micro_batches=count):
        return rule
    layers, chunks = layer_count(job), schedules.model_chunks(layout.schedule, pp, vpp)
    if chunks > layers + 2:
        return f"{layers} layers cannot fill {chunks} pipeline chunks (PP {pp} x interleaving {chunks // pp})."
    if layout.expert_overlap and pp > 1 and (layout.schedule, vpp) in (("gpipe", 1), ("1f1b", 1)):
        return "expert_overlap pairs one chunk's forward with another's backward, so a pipeline needs vpp 2 or more."
    if job.recipe.offload_parameters and layout.zero != 3:
        return "Offloading parameters needs ZeRO stage 3."
    if job.recipe.optimizer_on_disk and layout.zero != 3:
        return "Offloading to NVMe needs ZeRO stage 3."
    if job.recipe.mechanisms.optimizer_in_backward and layout.accumulation > 1:
        return "An optimizer that steps in backward cannot accumulate gradients."
    return None


def build_layout(job: Job, config: dict[str, Any]) -> tuple[Layout, str | None]:
    """The layout that resolved settings describe, and the first rule that it breaks."""
    tp, pp, cp, ep, micro = (config[name] for name in ("tp", "pp", "cp", "ep", "batchsize"))
    etp = config.get("etp") if limits_of(job.model).experts else None
    devices = config.get("gpus") or pp * lcm(tp * cp, ep * (etp or tp))
    dp, schedule = max(1, devices // (tp * pp * cp)), config["schedule"] if pp > 1 else "1f1b"
    etp = etp or _widest_expert_tp(job, tp, ep, dp * cp * tp)
    filling = 2 * pp if schedule.startswith("dualpipe") else pp
    batch = config.get("global_batch") or micro * dp * config.get("grad_accum", filling)
    layout = Layout(
        micro_batch=micro,
        accumulation=max(1, batch // (micro * dp)),
        dp=dp,
        tp=tp,
        pp=pp,
        vpp=config["vpp"],
        cp=cp,
        ep=ep,
        etp=None if etp == tp else etp,
        dispatcher=config["dispatcher"] if ep > 1 else DISPATCHERS[0],
        expert_overlap=ep > 1 and config.get("expert_overlap", schedule.startswith("dualpipe")),
        schedule=schedule,
        flush_every=config.get("flush_every") if pp > 1 else None,
        zero=config["zero"],
        shard_group=config.get("shard_group"),
        **_policy(job, config)._asdict(),
    )
    if problem := _unfilled(layout, config, devices, batch) or broken_rule(job, layout):
        return layout, problem
    if text := config.get("stage_layers"):
        chunks = schedules.model_chunks(schedule, pp, layout.vpp)
        try:
            sizes = parse_split(text, layers=layer_count(job), mtp_layers=job.recipe.mtp_layers, chunks=chunks)
        except InputError as error:
            return layout, str(error)
        layout = layout._replace(stage_layers=sizes)
    return layout, None


def _widest_expert_tp(job: Job, tp: int, ep: int, stage_devices: int) -> int:
    """Experts are split as widely as TP, or as nearly so as leaves room for EP."""
    if stage_devices % ep or not job.recipe.sequence_parallel:
        return tp
    return gcd(tp, stage_devices // ep)


def _policy(job: Job, config: dict[str, Any]) -> Policy:
    kind = config["recompute"]
    if kind == "partial":
        return Policy(kind, config.get("recompute_layers", -(-limits_of(job.model).layers // (2 * config["pp"]))))
    if kind not in ("modules", "all-but"):
        return Policy(kind)
    if modules := parse_modules("recompute_modules", config.get("recompute_modules")):
        return Policy(kind, 0, modules)
    raise InputError(f"Recomputing {kind} needs recompute_modules to name them. Choose from {', '.join(MODULES)}.")


def _unfilled(layout: Layout, config: dict[str, Any], devices: int, batch: int) -> str | None:
    """Why the layout does not use just these devices and this batch."""
    micro, dp = layout.micro_batch, layout.dp
    if devices > MAX_DEVICES:
        return f"At most {MAX_DEVICES:,} devices are supported."
    if layout.devices != devices:
        return f"The device count, {devices:,}, is not a multiple of TP x PP x CP, {layout.devices // dp}."
    if layout.global_batch != batch:
        return f"A global batch of {batch:,} does not divide into micro-batches of {micro} on {dp:,} replicas."
    if config.get("grad_accum", layout.accumulation) != layout.accumulation:
        return (
            f"A global batch of {batch:,} needs grad_accum to be {layout.accumulation:,}, not {config['grad_accum']:,}."
        )
    return None


def settings_of(job: Job, layout: Layout) -> dict[str, Any]:
    """The settings that give this layout, less those that have no effect in it."""
    found: dict[str, Any] = {"gpus": layout.devices, "global_batch": layout.global_batch}
    found |= {"batchsize": layout.micro_batch}
    found |= {name: getattr(layout, name) for name in ("tp", "pp", "vpp", "cp", "ep", "zero", "recompute")}
    optional = {
        "etp": limits_of(job.model).experts and layout.tp * layout.expert_tp > 1 and layout.expert_tp,
        "dispatcher": layout.ep > 1 and layout.dispatcher,
        "schedule": layout.pp > 1 and layout.schedule,
        "stage_layers": ",".join(map(str, layout.stage_layers or ())),
        "recompute_layers": layout.recompute_layers,
        "recompute_modules": ",".join(layout.recompute_modules),
    }
    found |= {name: value for name, value in optional.items() if value}
    return found | ({"expert_overlap": layout.expert_overlap} if layout.ep > 1 else {})
