"""Expand a model into blocks of operators: a stem, each distinct layer once, and a head, for every stack."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from core.ops.attention import attention
from core.ops.collectives import enter_tensor_parallel, leave_tensor_parallel
from core.ops.experts import experts
from core.ops.graph import Block, Cache, Op, Tensor, Work
from core.ops.linear import linear, side_parts
from core.ops.loss import cross_entropy, task_loss
from core.ops.mlp import mlp
from core.ops.norm import normalise
from core.ops.recurrent import recurrent
from core.ops.tape import Flow, Pass, Tape, share
from core.spec.model import Branch, Layer, Model, Stack
from core.spec.parts import Attention, Experts, Mlp, Norm, Part

Runs = list[tuple[Block, int]]
"""Blocks in running order, each with how many times it repeats there."""


def expand(model: Model, run: Pass, *, like: Runs | None = None) -> Runs:
    """`like` is the expansion of a pass that differs only in its experts. Its other blocks are used again."""
    runs: Runs = []
    earlier = False
    for stack in model.stacks:
        idle = stack.is_tower and not run.image_tokens
        body, head = (name not in run.frozen and not idle for name in stack.part_names)
        fed = earlier or stack is model.stacks[0]
        joins = earlier and not stack.reads_tower and model.stacks[0].is_tower
        flows = Flow(body, joins, fed), Flow(head, earlier or body)
        prefix = f"{stack.role} " if len(model.stacks) > 1 else ""
        own = _stack(run, stack, prefix, flows, iter(like[len(runs) :]) if like else None)
        for block, _ in own if idle else ():
            block.idle = True
        runs += own
        earlier = earlier or body or head
    return runs


def _stack(
    run: Pass, stack: Stack, prefix: str, flows: tuple[Flow, Flow], like: Iterator[tuple[Block, int]] | None
) -> Runs:
    """`flows` are its body's and its head's."""
    body, head = (partial(_tape, run, stack, flow) for flow in flows)
    runs: Runs = [next(like) if like else (_stem(body(), f"{prefix}embedding", stack), 1)]
    built: dict[int, Block] = {}
    for layer, count in stack.runs:
        same = next(like)[0] if like else None
        if same and not _has_experts(layer.parts):
            built[id(layer)] = same
        elif id(layer) not in built:
            label = f"{prefix}layer" + (f" type {len(built) + 1}" if len(stack.runs) > 1 else "")
            block = _layer(body(layer.weight_sets), label, stack, layer, same)
            unread = stack.reads_tower and not run.image_tokens and _has_cross_attention(layer)
            built[id(layer)] = _skipped(block) if unread else block
        runs.append((built[id(layer)], count))
    if run.mtp_layers and stack.head.vocab:
        runs.append((_predictor(body(), stack), run.mtp_layers))
        runs.append(next(islice(like, 1, None)) if like else (_predictor_head(head(), stack), run.mtp_layers))
    return [*runs, next(like) if like else (_head(head(), f"{prefix}head", stack), 1)]


def _tape(run: Pass, stack: Stack, flow: Flow, weight_sets: int = 1) -> Tape:
    """Each picture or window of sound is a sequence of its own to a tower."""
    tokens = stack.window_frames or run.tokens + stack.joined_tokens
    context = max(1, run.tower_tiles * run.image_tokens) if stack.reads_tower else stack.context_tokens
    if stack.is_tower:
        tokens, run = max(1, run.image_tokens) + stack.joined_tokens, replace(run, batch=run.batch * run.tower_tiles)
    return Tape(run, tokens=tokens, context_tokens=context, weight_sets=weight_sets, flow=flow)


def _has_cross_attention(layer: Layer) -> bool:
    return any(isinstance(part, Attention) and part.cross for part in layer.parts)


def _skipped(block: Block) -> Block:
    """Its weights are held and get no gradient, and the stream passes by."""
    assert block.input
    weights = tuple(weight._replace(trainable=False) for weight in block.weights)
    cache = next(Cache(op.cache.mechanism) for op in block.ops if op.cache)
    passing = block.input.view(block.input.rows, block.input.width)
    op = Op("skipped", (block.input,), (passing,), (), weights=weights, cache=cache)
    return Block(block.name, "layer", [op], block.input, passing)


def _stream(tape: Tape, stack: Stack) -> Tensor:
    """The residual stream as a block receives it."""
    run = tape.run
    rows = share(tape.rows, run.tp) if run.sequence_parallel else tape.rows
    return Tensor(rows, stack.width, run.precision.weights, tape.stream_needs_grad)


def _own_tokens(tape: Tape, stack: Stack, x: Tensor) -> Tensor:
    """Without those that are joined to them for the layers."""
    return x.view(x.rows - x.rows * stack.joined_tokens // tape.tokens, x.width) if stack.joined_tokens else x


def _stem(tape: Tape, name: str, stack: Stack) -> Block:
    stem, run = stack.stem, tape.run
    if stem.vocab:
        width = stem.table_width or stack.width
        table = tape.weight("embedding", (share(stem.vocab, run.tp), width), run.tp)._replace(tied=stem.shares_table)
        x = Tensor(tape.rows, stack.width, run.precision.weights, table.trainable)
        lookup = Work("embedding", 0, 2 * x.size_bytes)
        scatter = Work("embedding", tape.rows * width, 2 * x.size_bytes + table.size_bytes, 4)
        tape.record(Op("token embedding", (), (x,), (lookup,), (scatter,), (Tensor(tape.rows, 1, "int64"),), (table,)))
        x = leave_tensor_parallel(tape, "embedding", x)
    else:
        x = _stream(tape, stack)
        tape.record(Op("input", (), (x,), ()))
    side_parts(tape, "", stem.side, _own_tokens(tape, stack, x))
    x = normalise(tape, "embedding norm", x, stem.norm)
    if stem.dropout:
        x = tape.dropout("embedding dropout", x)
    angles = [part.head_dim for part in stack.runs[0][0].parts if isinstance(part, Attention) and part.rotary]
    if angles and run.training:
        tables = Tensor(share(tape.tokens, run.cp), 2 * angles[0], run.precision.weights)
        tape.record(Op("rotary tables", (), (Tensor(0, 0, "fp32", True),), (), saves=(tables,)))
    return Block(name, "stem", tape.ops, None, x)


def _layer(tape: Tape, name: str, stack: Stack, layer: Layer, like: Block | None) -> Block:
    """The branches that come before any experts are those of the block that it is `like`."""
    first = next((at for at, branch in enumerate(layer.branches) if _has_experts(branch.parts)), 0)
    if like and like.input and like.before_experts:
        entry, (count, x) = like.input, like.before_experts
        tape.ops += like.ops[:count]
    else:
        entry = _stream(tape, stack)
        side_parts(tape, "", layer.side, entry)
        x = _branches(tape, layer.branches[:first], entry, entry)
    shared = len(tape.ops), x
    return Block(name, "layer", tape.ops, entry, _branches(tape, layer.branches[first:], x, entry), False, shared)


def _has_experts(parts: Iterable[Part]) -> bool:
    return any(isinstance(part, Experts) for part in parts)


def _branches(tape: Tape, branches: tuple[Branch, ...], x: Tensor, entry: Tensor) -> Tensor:
    for branch in branches:
        x = _branch(tape, branch, x, entry if branch.parallel else x)
    return x


def _predictor(tape: Tape, stack: Stack) -> Block:
    """Multi-token prediction, as in DeepSeek-V3: one more layer, on the stream joined to a later token's embedding."""
    entry, tp = _stream(tape, stack), tape.run.tp
    lookup = (Work("embedding", 0, 2 * entry.size_bytes),)
    later = tape.record(Op("next token embedding", (), (entry.like(),), lookup, lookup))
    halves = tuple(normalise(tape, "join norm", half, Norm()) for half in (entry, later))
    x = tape.pointwise("join", halves, Tensor(entry.rows, 2 * stack.width, entry.dtype), passes=(1, 1))
    x = enter_tensor_parallel(tape, "join", x)
    x = linear(tape, "join projection", x.view(x.rows, x.width // tp), out=stack.width, role="mixer", split=tp)
    x, layer = leave_tensor_parallel(tape, "join", x), stack.runs[-1][0]
    side_parts(tape, "", layer.side, x)
    return Block("MTP layer", "mtp", tape.ops, entry, _branches(tape, layer.branches, x, x))


def _predictor_head(tape: Tape, stack: Stack) -> Block:
    """Each further token has its own logits and loss, from the model's own head."""
    return _head(tape, "MTP head", replace(stack, head=replace(stack.head, tied=True)))


def _label(part: Part) -> str:
    if isinstance(part, Attention):
        return "cross-attention" if part.cross else "attention"
    return "MLP" if isinstance(part, Mlp) else "experts" if isinstance(part, Experts) else part.mechanism


def _part(tape: Tape, x: Tensor, part: Part) -> Tensor:
    if isinstance(part, Attention):
        return attention(tape, x, part)
    if isinstance(part, Mlp):
        return mlp(tape, x, part)
    return experts(tape, x, part) if isinstance(part, Experts) else recurrent(tape, x, part)


def _branch(tape: Tape, branch: Branch, residual: Tensor, x: Tensor) -> Tensor:
    name, start = _label(branch.parts[0]), len(tape.ops)
    x = normalise(tape, f"{name} norm", x, branch.pre_norm)
    tape.mark(start, "layernorm")
    if branch.modulated:
        x = tape.pointwise(f"{name} scale and shift", (x,), x.like(), saves=(x,), kernels=2, passes=(2, 3))
    inside = len(tape.ops)
    y = _parts(tape, name, x, branch.parts)
    if isinstance(branch.parts[0], Mlp):
        tape.mark(inside, "mlp")
    y = normalise(tape, f"{name} output norm", y, branch.post_norm)
    if branch.modulated or branch.gated:
        y = tape.pointwise(f"{name} output gate", (y,), y.like(), saves=(y,))
    if branch.dropout:
        y = tape.dropout(f"{name} residual dropout", y)
    y = tape.add(f"{name} residual", residual, y)
    if tape.run.fused_with_neighbours:  # The norm reads the residual too, and writes the sum.
        tape.ops[-1].forward = (Work("elementwise", 0, 2 * y.size_bytes, 0),)
    y = normalise(tape, f"{name} sum norm", y, branch.sum_norm)
    if not isinstance(branch.parts[0], Mlp | Experts):
        tape.mark(start, "attn")
    return y


def _parts(tape: Tape, name: str, x: Tensor, parts: tuple[Part, ...]) -> Tensor:
    """Their sum. Under sequence parallelism experts take the rank's shard, and the other parts the whole sequence."""
    on_shard: list[Part] = [part for part in parts if isinstance(part, Experts) and tape.run.sequence_parallel]
    on_whole = [part for part in parts if part not in on_shard]
    y = None
    if on_whole:
        y = leave_tensor_parallel(tape, name, _summed(tape, enter_tensor_parallel(tape, name, x), on_whole, None))
    return _summed(tape, x, on_shard, y)


def _summed(tape: Tape, x: Tensor, parts: list[Part], y: Tensor | None) -> Tensor:
    for part in parts:
        y = tape.add(f"{_label(part)} add", y, _part(tape, x, part)) if y else _part(tape, x, part)
    assert y
    return y


def _head(tape: Tape, name: str, stack: Stack) -> Block:
    """Without training, logits are computed for each sequence's last token only."""
    head, run = stack.head, tape.run
    entry = _stream(tape, stack)
    entry.needs_grad &= tape.flow.after_trained
    x = normalise(tape, "final norm", entry, head.norm)
    side_parts(tape, "", head.side, _own_tokens(tape, stack, x))
    if not head.vocab:
        saves = (x.saved_as,) if stack.role == "encoder" and run.training else ()
        x = tape.pointwise("output", (x,), x.like(), passes=(1, 1))
        tape.ops[-1].saves = saves  # What reads an encoder's result saves it, though the encoder be frozen.
        ends = run.training and (head.task or stack.role == "denoiser")
        return Block(name, "head", tape.ops, entry, task_loss(tape, stack, x) if ends else x)
    x = enter_tensor_parallel(tape, "head", x)
    if head.table_width or not run.training:
        x = x.view(x.rows if run.training else run.batch, head.table_width or x.width)
    first = len(tape.ops)
    logits = linear(tape, "logits", x, out=share(head.vocab, run.tp), role="head", bias=head.bias, split=run.tp)
    if head.tied:
        for op in tape.ops[first:]:
            op.weights = tuple(weight._replace(tied=weight.role == "head") for weight in op.weights)
    if head.softcap and tape.mechanisms.loss != "fused-linear":
        logits = tape.pointwise(
            "logit soft cap", (logits,), logits.like(), saves=(logits.like(),), kernels=3, passes=(3, 3.5)
        )
    return Block(name, "head", tape.ops, entry, cross_entropy(tape, logits) if run.training else logits)
