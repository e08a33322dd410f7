"""Matrix products with weights: plain, quantised, in fp8 and with LoRA adapters."""

from math import ceil
from typing import Literal

from core.ops.flops import matmul_flops
from core.ops.graph import Op, Tensor, Weight, Work
from core.ops.tape import Tape
from core.spec.parts import Side, Table
from core.spec.precision import BYTES

_FUSED_TARGETS = {"qkv": {"q", "k", "v"}, "gate_up": {"gate", "up"}}
_MODULES = {
    **{role: (role,) for role in ("q", "k", "v", "o")},
    **dict.fromkeys(("gate", "up", "gate_up"), ("mlp_up",)),
    "qkv": ("q", "k", "v"),
    "down": ("mlp_down",),
}


def linear(
    tape: Tape,
    name: str,
    x: Tensor,
    *,
    out: int,
    role: str,
    bias: bool = False,
    split: float = 1,
    side: Literal["column", "row"] = "column",
) -> Tensor:
    """This rank's [T, D] @ [D, F]. `split` ranks divide its columns or its rows; a row split copies the bias."""
    weights = [tape.weight(role, (x.width, out), split)]
    if bias:
        weights.append(tape.weight("bias", (out,), split if side == "column" else 1))
    y = product(tape, name, x, tuple(weights))
    adapter = tape.run.adapter
    if adapter and tape.trains_adapters and adapter.targets & _FUSED_TARGETS.get(role, {role}):
        y = adapted(tape, name, x, y)
    return y


def product(
    tape: Tape, name: str, x: Tensor, weights: tuple[Weight, ...], *, dtype: str | None = None, matrices: float = 1
) -> Tensor:
    """[T, D] @ [D, F] takes 2*T*D*F FLOPs, and as many again for each of the two gradients that is needed.

    The rows are dealt to `matrices` matrices, all of which are read. Bias adds are not counted. Transformer Engine,
    which accumulates gradients in place, quantises weights once a step, and launches each expert on its own unless
    they are fused.
    """
    matrix, how = weights[0], tape.mechanisms
    rows, (width, out) = x.rows, matrix.shape[-2:]
    dtype = dtype or tape.compute
    x = tape.cast(f"{name} cast", x, dtype)
    y = Tensor(rows, out, dtype, x.needs_grad or matrix.trainable)
    packed = tape.packed(matrix.role)
    runs_in = dtype
    if packed:
        runs_in = packed.matmul or dtype
    elif tape.run.precision.matmul != tape.run.precision.compute and matrix.role in how.narrow_roles:
        runs_in = tape.run.precision.matmul

    elements = width * out * matrices
    stored_bytes = matrix.size_bytes / matrix.elements * elements
    read_bytes = stored_bytes if packed and not packed.unpacks else elements * BYTES[runs_in]
    flops = matmul_flops(rows, width, out)
    moved = rows * width * BYTES[runs_in] + read_bytes + y.size_bytes
    each = max(1, int(rows / matrices))
    in_place, fused = how.fused_accumulation, how.expert_kernel == "fused" and matrix.role == "expert"
    launches = matrices if how.expert_kernel == "loop" or (in_place and not fused) else 1
    by_block = runs_in != dtype and (packed.group > 1 and runs_in == "fp8" if packed else how.fp8_scaling == "block")
    forward = Work("matmul", flops, moved, launches, runs_in, (each, width, out), flops, None, matrices, by_block)
    op = Op(name, (x,), (y,), (forward,), weights=weights, modules=_MODULES.get(matrix.role, ()))
    if x.needs_grad:
        op.backward += (forward._replace(dims=(each, out, width)),)
    if matrix.trainable:
        written = elements * (4 if in_place and how.fp32_gradients else BYTES[dtype])
        moved += written - read_bytes
        op.backward += (forward._replace(moved_bytes=moved, dims=(width, each, out), deferrable=True),)
        op.backward += (Work("elementwise", 0, 2 * written, 0),) * in_place
        op.saves = (x,)
    if runs_in != dtype and not tape.run.fused_with_neighbours:
        weight_bytes = 0 if packed or in_place else stored_bytes
        _narrow_operands(tape, op, runs_in, weight_bytes=weight_bytes, matrices=launches, fused=fused)
    elif runs_in == dtype and read_bytes != stored_bytes:
        _convert_weight(tape, op, stored_bytes, read_bytes, kept=not packed)
    if packed and how.lingering_inputs:
        op.saves += (x, tape.earlier.setdefault(x, x.like()))
    return tape.record(op)


def _narrow_operands(tape: Tape, op: Op, dtype: str, *, weight_bytes: float, matrices: float, fused: bool) -> None:
    """8-bit products read each operand and write it at half the size; training also writes its transpose.

    One scale for a whole tensor takes a pass of its own to find. Fused experts write 8 bits from the kernel before.
    """
    x, y = op.inputs[0], op.outputs[0]
    passes = 1.5 if not tape.run.training else 1 if fused else 3 if tape.mechanisms.fp8_scaling == "tensor" else 2
    kernels = 4 if weight_bytes else matrices * (1 + tape.run.training)
    op.forward += (Work("elementwise", 0, passes * (x.size_bytes + weight_bytes), kernels),)
    op.backward += (Work("elementwise", 0, passes * y.size_bytes, 2 * matrices),)
    op.scratch_bytes = x.size_bytes / 2 + weight_bytes / 2
    op.backward_scratch_bytes = y.size_bytes / 2 + weight_bytes / 2
    if op.saves:
        op.saves = (x.narrowed(dtype),)


def _convert_weight(tape: Tape, op: Op, stored_bytes: float, read_bytes: float, *, kept: bool) -> None:
    """Autocast keeps its copy of the weight for backward; a quantised weight is unpacked again there."""
    chained = not kept and tape.run.adapter is not None and not tape.run.adapter.fused_unpacking
    convert = Work("unpack" if chained else "elementwise", 0, stored_bytes + read_bytes, 1 if kept else 3)
    op.forward += (convert,)
    op.backward += (convert,)
    op.backward_scratch_bytes = read_bytes
    if kept and op.inputs[0].needs_grad:
        op.saves += (Tensor(1, int(read_bytes), "bool"),)
    else:
        op.scratch_bytes = read_bytes


def adapted(tape: Tape, name: str, x: Tensor, y: Tensor, experts: tuple[int, float] | None = None) -> Tensor:
    """y + B(A(x)). With fp32 adapters each one casts, and so saves, its own copy of x.

    `experts` are those that this rank holds, each with an adapter of its own, and how many of them are read.
    """
    assert tape.run.adapter
    precision, rank, dropout = tape.run.precision, tape.run.adapter.rank, tape.run.adapter.dropout
    (held, read), role = experts or (1, 1), "expert adapter" if experts else "adapter"
    fp32 = tape.mechanisms.fp32_adapters
    stored = "fp32" if fp32 else precision.weights
    dtype = "fp32" if fp32 and not precision.master_weights and not precision.autocast else tape.compute
    x = tape.cast(f"{name} LoRA upcast", x, stored)
    if dropout:
        x = tape.dropout(f"{name} LoRA dropout", x)
    for step, out in (("A", rank), ("B", y.width)):
        elements, shape = held * x.width * out * tape.weight_sets, (held,) * bool(experts) + (x.width, out)
        weight = Weight(role, elements, int(elements * BYTES[stored]), True, shape, tape.run.ep if experts else 1)
        x = product(tape, f"{name} LoRA {step}", x, (weight,), dtype=dtype, matrices=read)
    return tape.pointwise(f"{name} LoRA add", (y, x), y.like(), kernels=2, passes=(1.7, 0.7))


def side_parts(tape: Tape, prefix: str, parts: tuple[Side, ...], source: Tensor) -> None:
    """Weights beside the main path. They are not split across ranks, and their inputs are not traced."""
    flowing = source.needs_grad
    for part in parts:
        name = f"{prefix} {part.name}".strip()
        if isinstance(part, Table):
            weight = tape.weight("table", (part.elements,))
            tape.record(Op(name, (), (Tensor(0, 0, tape.compute, weight.trainable),), (), weights=(weight,)))
            continue
        rows = {"token": source.rows, "sequence": tape.run.batch, "context": tape.run.batch * tape.context_tokens}
        x = Tensor(
            ceil(rows[part.per] / part.tokens_merged), part.inputs, tape.compute, flowing and not part.reads_data
        )
        same = (x.rows, x.width) == (source.rows, source.width) and not part.reads_data
        y = linear(tape, name, source if same else x, out=part.outputs, role="side", bias=part.bias)
        if part.activated:
            tape.pointwise(f"{name} activation", (y,), y.like(), saves=(y,))
        flowing = flowing or y.needs_grad
