"""Published timings of single kernels, as the work that the operator list would give for each."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from core.ops.flops import attention_flops, causal_keys, matmul_flops
from core.ops.graph import Work
from core.reality.least_squares import Vector
from core.spec.precision import BYTES
from core.timing.kernel_curves import Kernel

PARTS = {"mi300x-class": "mi300x", "mi355x-class": "mi355x", "ascend-910b": "ascend-910b3"}
"""The catalogue's entry for a device whose variant the tables do not state."""
UNLICENSED = "aic_npu"
"""Checked against, and never fitted to."""
SIBLING = "h800-sxm"
"""Only its links differ from the H100's, so its few rows check how well curves carry over."""
WHOLE_LAYERS = "aiconfigurator"
"""Its narrow products include quantising the input."""
LATENT, ROPE, MLA_KEY, MLA_VALUE = 512, 64, 192, 128
"""DeepSeek-V3's, which every MLA row has."""
_LEAST_EAGER_ROWS = 16384
"""DeepEP's prefill rows ran without a graph: with fewer rows than this on a device, they time the host."""
_UNSPLIT_MLA = "trtllm 1.0.0"
"""Its MLA decoding gives a whole sequence to one thread block, and takes as long for 1 request as for 64."""
_DRAWS = 64


class Format(NamedTuple):
    runs_in: str
    weight_bits: float
    block_scaled: bool = False

    @property
    def name(self) -> str:
        widened = self.weight_bits < 8 * BYTES[self.runs_in]
        return "4-bit weights" if widened else self.runs_in + "_block" * self.block_scaled


FORMATS = {
    name: each
    for names, each in {
        "bf16 w_bf16_a_bf16": Format("bf16", 16),
        "fp8 w_fp8_a_fp8": Format("fp8", 8),
        "fp8_block": Format("fp8", 8, block_scaled=True),
        "int8": Format("int8", 8),
        "nvfp4": Format("fp4", 4.5),
        "mxfp4 w_fp4_a_fp4": Format("fp4", 4.25),
        "w4a16_mxfp4 w_fp4_a_bf16 w_int4_a_bf16": Format("bf16", 4.25),
        "w4a8_mxfp4_mxfp8 w_fp4_a_fp8": Format("fp8", 4.25),
    }.items()
    for name in names.split()
}


class Timings(NamedTuple):
    """Rows of one table that share a device, a type and a benchmark. The figures of their `works` are arrays."""

    part: str
    kernel: Kernel
    label: str
    source_ids: frozenset[int]
    seconds: Vector
    fitted: Vector
    """1 for a row that the curves are fitted to, and 0 for one that they are only checked against."""
    works: tuple[Work, ...]
    """The matrix kernels."""
    beside: tuple[Work, ...] = ()
    """The pointwise kernels that were timed with them."""
    quantised_rows: Vector | None = None
    """Of an input that the benchmark quantised with a kernel of its own."""


def read(folder: Path) -> list[Timings]:
    def table(name: str, *keys: str) -> Iterator[pd.DataFrame]:
        rows = pd.read_csv(folder / f"{name}.csv.gz")
        rows = rows[~rows.flag.isin(["copy_of_h100", "eager"])]
        # Without a flag to say so, nearly all of the GB300's SGLang 0.5.14 rows repeat the B300's digit for digit.
        repeated = rows.drop(columns=["device", "source_id"]).duplicated(keep=False)
        rows = rows[~(repeated & (rows.device == "gb300") & (rows.software == "sglang 0.5.14"))]
        return (own for _, own in rows.groupby(["device", "dtype", *keys]))

    return [
        *(_products(rows) for rows in table("gemm")),
        *(_experts(rows) for rows in table("moe", "scope")),
        *(_attention(rows, "prefill") for rows in table("attention_prefill", "kind", "kv_dtype")),
        *(_attention(rows, "decode") for rows in table("attention_decode", "kind", "kv_dtype")),
    ]


def _columns(rows: pd.DataFrame, *names: str) -> list[Any]:
    return [rows[name].to_numpy(float) for name in names]


def _timings(rows: pd.DataFrame, kernel: Kernel, label: str, works: tuple[Work, ...]) -> Timings:
    device = rows.device.iloc[0]
    fitted = np.asarray(rows.source_group != UNLICENSED, float) * (device != SIBLING)
    seconds = rows.ms.to_numpy(float) / 1000
    return Timings(PARTS.get(device, device), kernel, label, frozenset(rows.source_id), seconds, fitted, works)


def _fastest(rows: pd.DataFrame) -> Vector:
    """1 where no other engine ran the same problem faster. For experts and MLA they differ severalfold."""
    problem = rows.columns[: list(rows.columns).index("ms")].tolist()
    return np.asarray(rows.ms == rows.groupby(problem, dropna=False).ms.transform("min"), float)


def _product(stored: Format, rows: Any, depth: Any, columns: Any, groups: Any = 1) -> Work:
    moved = rows * depth * BYTES[stored.runs_in] + groups * depth * columns * stored.weight_bits / 8
    moved += rows * columns * BYTES["bf16"]
    flops, dims = matmul_flops(rows, depth, columns), (rows / groups, depth, columns)
    return Work("matmul", flops, moved, 1, stored.runs_in, dims, groups=groups, block_scaled=stored.block_scaled)


def _quantising(rows: Any, width: Any) -> Work:
    return Work("elementwise", 0, 1.5 * rows * width * BYTES["bf16"])


def _products(rows: pd.DataFrame) -> Timings:
    stored, (m, k, n) = FORMATS[rows.dtype.iloc[0]], _columns(rows, "m", "k", "n")
    found = _timings(rows, "product", stored.name, (_product(stored, m, k, n),))
    if rows.source_group.iloc[0] == WHOLE_LAYERS and stored.runs_in != "bf16":
        return found._replace(beside=(_quantising(m, k),), quantised_rows=m)
    return found


@cache
def _busiest_rank(routing: str, tokens: int, experts: int, choices: int, ranks: int) -> tuple[float, float]:
    """Its mean (rows, experts with any row). The benchmark draws each expert's load from a bounded power law."""
    held, routed = max(1, experts // ranks), tokens * choices
    if routing == "balanced":
        return max(1, routed / ranks), max(1, min(held, routed / ranks))
    if not routing.startswith("power_law"):
        return max(1, routed / ranks), max(1, held * (1 - (1 - choices / experts) ** tokens))
    power = 1 - float(routing.rpartition("_")[2])
    low, high = np.array((1, 0.8 * tokens) if routed > experts else (0.01, 2)) ** power
    loads = np.random.default_rng(0).uniform(min(low, high), max(low, high), (_DRAWS, ranks, held)) ** (1 / power)
    loads = np.minimum(tokens, np.round(loads * routed / loads.sum((1, 2), keepdims=True)))
    loads += np.maximum(0, routed - loads.sum((1, 2), keepdims=True)) / (ranks * held)
    busiest = loads[np.arange(_DRAWS), loads.sum(2).argmax(1)]
    return max(1, busiest.sum(1).mean()), max(1, np.minimum(1, busiest).sum(1).mean())


def _experts(rows: pd.DataFrame) -> Timings:
    """A gated MLP for each expert. A whole layer also sorts the tokens, activates and combines."""
    stored, scope = FORMATS[rows.dtype.iloc[0]], rows.scope.iloc[0]
    rows = rows.fillna({"tp": 1, "ep": 1, "routing": "uniform"}).astype({"ep": int})
    if scope.startswith("two_gemms"):
        rows = rows.assign(tokens=rows.tokens * rows.ep)
    keys = rows[["routing", "tokens", "experts", "topk", "ep"]].itertuples(index=False)
    routed, touched = np.transpose([_busiest_rank(*key) for key in keys])
    hidden, inner, tp, tokens = _columns(rows, "hidden", "expert_hidden", "tp", "tokens")
    inner = inner / tp
    works = _product(stored, routed, hidden, 2 * inner, touched), _product(stored, routed, inner, hidden, touched)
    found = _timings(rows, "grouped", stored.name, works)
    found = found._replace(fitted=found.fitted * _fastest(rows) * (stored.name != "4-bit weights"))
    if scope == "deepep_prefill":
        found = found._replace(fitted=found.fitted * (routed >= _LEAST_EAGER_ROWS))
    if scope.startswith("two_gemms"):
        return found
    beside = [Work("elementwise", 0, 3 * routed * inner * BYTES["bf16"])]
    if scope != "deepep_decode":
        held_tokens = np.minimum(tokens, routed) if scope == "deepep_prefill" else tokens
        beside.append(Work("elementwise", 0, 2.5 * (held_tokens + routed) * hidden * BYTES["bf16"], 5))
    if stored.runs_in != "bf16":
        beside += [_quantising(routed, hidden), _quantising(routed, inner)]
    return found._replace(beside=tuple(beside))


def _attention(rows: pd.DataFrame, kernel: Kernel) -> Timings:
    """Causal. MLA expands its latent into heads to read a prompt, and attends to the latent itself to decode."""
    kind, dtype, cached = (rows[name].iloc[0] for name in ("kind", "dtype", "kv_dtype"))
    heads, kv_heads, size, batch, new, past = _columns(
        rows, "heads", "kv_heads", "head_dim", "batch", "new_tokens", "past_tokens"
    )
    spans = rows[["new_tokens", "past_tokens", "window"]].itertuples(index=False)
    keys = np.array([causal_keys(tokens, past=before, window=window) for tokens, before, window in spans])
    key_dim, value_dim, kept, sharing = size, size, 2 * kv_heads * size, heads / kv_heads
    if kind == "mla":
        size, kv_heads, kept, sharing = np.full(len(rows), MLA_KEY), heads, LATENT + ROPE, heads
        key_dim, value_dim = MLA_KEY, MLA_VALUE
    moved = batch * new * (heads + kv_heads) * (key_dim + value_dim) * BYTES["bf16"]
    moved += batch * np.minimum(past, keys) * kept * BYTES[cached]
    if kind == "mla" and kernel == "decode":
        key_dim, value_dim = LATENT + ROPE, LATENT
    flops = attention_flops(queries=batch * new * heads, keys=keys, key_dim=key_dim, value_dim=value_dim)  # type: ignore[arg-type]
    runs_in = cached if kernel == "decode" else dtype
    work = Work("attention", flops, moved, 1, runs_in, (new, size, keys), heads_per_key=sharing)  # type: ignore[arg-type]
    found = _timings(rows, kernel, f"{kind} {dtype}" + " with fp8 cache" * (cached != dtype), (work,))
    if kind == "mla":
        unsplit = (rows.software == _UNSPLIT_MLA).to_numpy() & (kernel == "decode")
        return found._replace(fitted=found.fitted * _fastest(rows) * ~unsplit)
    return found
