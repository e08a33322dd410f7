"""The operators that an engine runs in one step, dealt to pipeline stages."""

from dataclasses import replace
from functools import lru_cache

from core.ops.attention import CONTEXT
from core.ops.blocks import Runs, expand
from core.ops.graph import Op
from core.ops.tape import Pass
from core.spec.model import Model
from core.spec.recipe import Mechanisms
from core.spec.serving import Service, Split
from core.timing.pipeline import chunk_layers, deal

_KERNELS = Mechanisms(
    attention="flash",
    tuned_attention=True,
    fused_norm=True,
    fused_pointwise=True,
    fused_projections=True,
    fp8_dispatch=True,
)


def engine_pass(service: Service, split: Split, *, batch: int = 1, tokens: int = 1, past_tokens: int = 0) -> Pass:
    """Data-parallel ranks send their tokens to the experts, or gather them all where every expert is sliced."""
    spread = split.dp_attention > 1
    return Pass(
        batch=batch,
        tokens=tokens,
        past_tokens=past_tokens,
        image_tokens=service.media.patches,
        tower_tiles=service.media.tiles,
        training=False,
        precision=service.precision,
        mechanisms=_KERNELS,
        weight_format=service.weight_format,
        cache_dtype=service.cache_dtype,
        tp=split.tp,
        ep=split.ep,
        etp=split.tp * split.dp_attention // split.ep if spread else None,
        sequence_parallel=spread and split.tp > 1,
        dispatcher="deepep",
        fused_with_neighbours=True,
        experts_within_tp=not spread,
        adapter=service.adapter,
    )


@lru_cache(maxsize=1024)
def decoder_stages(model: Model, run: Pass, pp: int = 1) -> list[Runs]:
    """The language model alone: no vision tower, and no encoder."""
    runs = expand(replace(model, stacks=(model.main,)), run)
    if pp == 1:
        return [runs]
    order = tuple((index, count) for index, (_, count) in enumerate(runs))
    dealt = deal(order, [block.role == "layer" for block, _ in runs], chunk_layers(model.main.layer_count, pp))
    return [[(runs[index][0], count) for index, count in stage] for stage in dealt]


def once_a_request(service: Service, split: Split) -> list[tuple[Op, int]]:
    """The tower or the encoder on a request's pictures or sound, and cross-attention's keys and values of them."""
    run = engine_pass(service, split)
    before = [(op, count) for block, count in tower_blocks(service.model, run) if not block.idle for op in block.ops]
    (blocks,) = decoder_stages(service.model, run)
    return before + [(op, count) for block, count in blocks for op in block.ops if CONTEXT in op.modules]


def tower_blocks(model: Model, run: Pass) -> Runs:
    """What comes before the language model. Checkpoints leave it unquantised."""
    return expand(replace(model, stacks=model.stacks[:-1]), replace(run, weight_format=None, batch=1, tokens=1))
