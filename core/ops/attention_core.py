"""softmax(Q K^T) V, as one fused kernel or with the scores written out."""

from typing import NamedTuple

from core.ops.collectives import message
from core.ops.flops import FUSED_ATTENTION_BACKWARD, attention_flops, causal_keys, matmul_flops
from core.ops.graph import Cache, Collective, Op, Tensor, Work
from core.ops.tape import Tape
from core.spec.parts import Attention
from core.spec.precision import BYTES

_INDEX_SCALE_BYTES = 4


class Heads(NamedTuple):
    """This rank's share."""

    query: int
    kv: int


def attention_kernel(part: Attention, asked: str) -> str:
    """PyTorch's sdpa has no soft cap and no sinks, so models with either run eager attention in its place."""
    return "eager" if asked == "sdpa" and (part.softcap or part.sinks) else asked


def attend(tape: Tape, name: str, qkv: tuple[Tensor, Tensor, Tensor], part: Attention, heads: Heads) -> Tensor:
    first = len(tape.ops)
    keys = tape.context_tokens if part.cross else tape.run.past_tokens + tape.tokens
    if part.indexer and not part.indexer.reused:
        _index(tape, name, qkv[0], part, keys)
    kernel = attention_kernel(part, tape.mechanisms.attention)
    eager = kernel == "eager" or (kernel == "sdpa" and part.dropout and tape.mechanisms.unfused_dropout)
    y = (_materialised if eager else _fused)(tape, name, qkv, part, heads, keys)
    tape.mark(first, "core_attn")
    last = tape.ops[-1]
    last.cache = _cache(tape, part, heads)
    if tape.run.cp > 1 and not tape.run.cp_all_to_all:
        ring = Collective("all_gather", "cp", True)
        size = (qkv[1].size_bytes + qkv[2].size_bytes) * tape.run.cp
        last.forward += (message(ring, size),)
        last.backward += (message(ring, 2 * size),) if last.backward else ()
        last.scratch_bytes += 2 * size / tape.run.cp
        last.backward_scratch_bytes += 4 * size / tape.run.cp
    return y


def visible_keys(part: Attention, past: int, tokens: int, keys: int) -> float:
    """The mean number of keys that a query may see, for `tokens` queries after `past` earlier tokens."""
    if not part.causal or part.cross:
        return min(keys, part.window or keys)
    selected = part.indexer.top_k if part.indexer else keys
    if part.compression:
        pooled = min(selected, causal_keys(tokens, past=past) / part.compression)
        return causal_keys(tokens, past=past, window=part.window or 1) + pooled
    return causal_keys(tokens, past=past, window=min(part.window or keys, selected), chunked=part.chunked)


def _span(tape: Tape, part: Attention) -> int:
    """The queries that belong together: a packed document's, or the whole sequence's."""
    return min(tape.tokens, tape.run.document_tokens or tape.tokens) if part.causal and not part.cross else tape.tokens


def _visible(tape: Tape, part: Attention, keys: int) -> float:
    span = _span(tape, part)
    return visible_keys(part, tape.run.past_tokens, span, keys - tape.tokens + span)


def _cache(tape: Tape, part: Attention, heads: Heads) -> Cache | None:
    """An MLA latent is whole on every rank. An indexer keeps an fp8 key and its scale for each token.

    Pooled keys, which are also the values, outlast the window. So does the indexer's key.
    """
    if not part.causal and not part.cross:
        return None
    elements = part.latent.rank + part.latent.rope_dim if part.latent else heads.kv * (part.head_dim + part.value_dim)
    if part.cross and tape.fixed_context:
        size = tape.context_tokens * elements * BYTES[tape.run.cache_dtype or tape.compute]
        return Cache(part.mechanism, state_bytes=int(size), in_blocks=True)
    lasting: float = part.indexer.head_dim + _INDEX_SCALE_BYTES if part.indexer and not part.indexer.reused else 0
    if part.compression:
        elements = heads.kv * part.head_dim
        lasting = (lasting + elements * BYTES[tape.run.cache_dtype or tape.compute]) / part.compression
    window = part.window if part.evicts else None
    return Cache(part.mechanism, 0 if part.projections == "borrowed" else elements, lasting, window)


def _index(tape: Tape, name: str, q: Tensor, part: Attention, keys: int) -> None:
    """The indexer scores every earlier token. Its choice has no gradient."""
    assert part.indexer
    scored = causal_keys(tape.tokens, past=keys - tape.tokens) / (part.compression or 1)
    flops = matmul_flops(q.rows * part.indexer.heads, part.indexer.head_dim, scored)
    moved = tape.run.batch * scored * (part.indexer.head_dim + _INDEX_SCALE_BYTES)
    work = Work("attention", flops, moved, 2, tape.compute, (tape.tokens, part.indexer.head_dim, keys), flops)
    tape.record(Op(f"{name} indexer", (), (Tensor(q.rows, min(keys, part.indexer.top_k), "fp32"),), (work,)))


def _repeated(tape: Tape, name: str, x: Tensor, copies: int) -> Tensor:
    return tape.pointwise(f"{name} KV repeat", (x,), Tensor(x.rows, x.width * copies, x.dtype), passes=(1, 1))


def _fused(
    tape: Tape, name: str, qkv: tuple[Tensor, Tensor, Tensor], part: Attention, heads: Heads, keys: int
) -> Tensor:
    """One kernel, which visits only the keys that a query may see. Decoding with MLA attends to the latent itself.

    sdpa has no window and no packing, so for either it takes a mask: every key is visited and KV heads are repeated.
    """
    run, (q, k, v) = tape.run, qkv
    visible, span = _visible(tape, part, keys), _span(tape, part)
    key_dim, value_dim = part.head_dim, part.value_dim
    masked = tape.mechanisms.attention == "sdpa" and bool(
        part.indexer or span < tape.tokens or keys >= (part.window or keys + 1)
    )
    saves: tuple[Tensor, ...] = (Tensor(q.rows, keys, tape.compute),) if masked else ()
    if masked and 1 < heads.kv < heads.query:
        k, v = (_repeated(tape, name, tensor, heads.query // heads.kv) for tensor in (k, v))
    y = Tensor(q.rows, heads.query * part.value_dim, tape.compute, q.needs_grad or k.needs_grad or v.needs_grad)
    moved: float = q.size_bytes + k.size_bytes + v.size_bytes + y.size_bytes
    if run.past_tokens and not part.cross and (cache := _cache(tape, part, heads)):
        elements = cache.elements_per_token or heads.kv * (part.head_dim + part.value_dim)
        moved += run.batch * min(run.past_tokens, visible) * elements * BYTES[run.cache_dtype or tape.compute]
        if part.latent and tape.tokens == 1:
            key_dim, value_dim = part.latent.rank + part.latent.rope_dim, part.latent.rank
    visited = keys if masked else visible
    useful = attention_flops(queries=q.rows * heads.query, keys=visible, key_dim=key_dim, value_dim=value_dim)
    flops = attention_flops(queries=q.rows * heads.query, keys=visited, key_dim=key_dim, value_dim=value_dim)
    queries = tape.tokens if masked else span
    dims, groups = (queries, part.head_dim, int(visited)), run.batch * heads.query * tape.tokens / queries
    kernels = 1 if run.cp_all_to_all else run.cp
    narrow = tape.mechanisms.fp8_attention and run.precision.matmul == "fp8"
    decodes_narrow = tape.tokens == 1 and run.cache_dtype == "fp8"  # A prompt's kernels widen the cache first.
    dtype = "fp8" if narrow or decodes_narrow else tape.compute
    forward = Work("attention", flops, moved, kernels, dtype, dims, useful, groups=groups)
    forward = forward._replace(heads_per_key=heads.query if part.latent else heads.query / heads.kv)
    again = FUSED_ATTENTION_BACKWARD
    backward = forward._replace(
        flops=again * flops, moved_bytes=again * moved, kernels=3 * kernels, useful_flops=2 * useful
    )
    operands = tuple(tensor.narrowed("fp8") for tensor in (q, k, v)) if narrow else (q, k, v)
    saves += (*operands, y, Tensor(q.rows, heads.query, "fp32"))
    casts = (Work("elementwise", 0, 1.5 * moved, 3),) * narrow
    return tape.record(Op(f"{name} core", (q, k, v), (y,), (forward, *casts), (backward, *casts), saves))


def _materialised(
    tape: Tape, name: str, qkv: tuple[Tensor, Tensor, Tensor], part: Attention, heads: Heads, keys: int
) -> Tensor:
    """Two batched products over the full square of scores, which are kept for backward."""
    q, k, v = qkv
    copies = heads.query // heads.kv
    if copies > 1 and (heads.kv > 1 or tape.run.batch > 1):
        k, v = _repeated(tape, name, k, copies), _repeated(tape, name, v, copies)
    elif tape.run.batch > 1:
        q, k, v = (_contiguous(tape, name, tensor) for tensor in qkv)
    useful = _visible(tape, part, keys) / keys

    def batched(step: str, a: Tensor, b: Tensor, out: Tensor, dims: tuple[int, int, int]) -> Tensor:
        out.needs_grad = a.needs_grad or b.needs_grad
        flops = matmul_flops(q.rows * heads.query, dims[1], dims[2])
        moved = a.size_bytes + b.size_bytes + out.size_bytes
        work = Work("matmul", flops, moved, 1, tape.compute, dims, flops * useful)
        saves = tuple(kept for kept, other in ((a, b), (b, a)) if other.needs_grad)
        return tape.record(Op(f"{name} {step}", (a, b), (out,), (work,), (work,) * len(saves), saves))

    scores = Tensor(q.rows * heads.query, keys, tape.compute)
    scores = batched("scores", q, k, scores, (tape.tokens, part.head_dim, keys))
    weights = _softmax(tape, name, scores, part)
    y = Tensor(q.rows, heads.query * part.value_dim, tape.compute)
    return batched("weighted sum", weights, v, y, (tape.tokens, keys, part.value_dim))


def _contiguous(tape: Tape, name: str, x: Tensor) -> Tensor:
    return x if x.storage is x else tape.pointwise(f"{name} copy", (x,), x.like(), passes=(1, 1))


def _softmax(tape: Tape, name: str, scores: Tensor, part: Attention) -> Tensor:
    fused = tape.mechanisms.fused_pointwise
    if not fused:
        scores = tape.pointwise(f"{name} scale and mask", (scores,), scores.like(), kernels=2, passes=(2, 1))
    if part.softcap:
        capped = (scores.like(),)
        scores = tape.pointwise(f"{name} soft cap", (scores,), scores.like(), saves=capped, kernels=3, passes=(3, 3.5))
    weights = scores.like("fp32" if part.softmax_fp32 and not fused else None)
    weights = tape.pointwise(f"{name} softmax", (scores,), weights, saves=(weights,))
    if weights.dtype != scores.dtype:
        tape.ops[-1].scratch_bytes = tape.ops[-1].backward_scratch_bytes = weights.size_bytes - scores.size_bytes
    weights = tape.cast(f"{name} softmax cast", weights, tape.compute)
    return tape.dropout(f"{name} dropout", weights) if part.dropout else weights
