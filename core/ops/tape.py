"""The settings of one pass through a model, and the tape on which its operators are recorded."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from core.ops.graph import Kind, Op, Tensor, Weight, Work
from core.spec.precision import BYTES, PRECISIONS, Precision, WeightFormat
from core.spec.recipe import Adapter, Mechanisms


@dataclass(frozen=True, kw_only=True)
class Pass:
    """`batch` sequences each bring `tokens` new tokens. Prefill and decode are passes without `training`."""

    batch: int = 1
    tokens: int = 1
    past_tokens: int = 0
    image_tokens: int = 0
    tower_tiles: int = 1
    """Each sequence gives a tower so many tiles or windows, each of `image_tokens` patches or frames."""
    frozen: frozenset[str] = frozenset()
    """The parts of the model that are not trained, and get no adapters."""
    document_tokens: int | None = None
    """A sequence is packed from documents of this length, each of which attends only to itself."""
    training: bool = True
    precision: Precision = PRECISIONS["bf16-mixed"]
    mechanisms: Mechanisms = Mechanisms()
    adapter: Adapter | None = None
    weight_format: WeightFormat | None = None
    cache_dtype: str | None = None
    tp: int = 1
    sequence_parallel: bool = False
    cp: int = 1
    cp_all_to_all: bool = False
    ep: int = 1
    etp: int | None = None
    """Tensor parallelism inside the routed experts, where it is not `tp`."""
    dispatcher: str = "alltoall"
    mtp_layers: int = 0
    fused_with_neighbours: bool = False
    """As in a serving engine, the norm adds the residual, and the kernel before a product quantises its input."""
    experts_within_tp: bool = False
    """`ep` divides the tensor-parallel ranks, which all see the same tokens, so nothing is dispatched."""

    @property
    def expert_tp(self) -> int:
        return self.etp or self.tp

    @property
    def expert_gathers(self) -> int:
        """The ranks whose rows a split expert must gather. Without sequence parallelism, TP's already have them."""
        return self.expert_tp if self.sequence_parallel or self.tp == 1 else 1


class Flow(NamedTuple):
    """Where gradients go. A frozen part still runs backward if one before it is trained."""

    trained: bool = True
    after_trained: bool = False
    context_trained: bool = True
    """What its cross-attention reads."""


_TRAINED = Flow()


def share(total: int, ranks: int) -> int:
    """The largest share when `total` is dealt to `ranks`."""
    return -(-total // ranks)


class Tape:
    """Collects one block's operators. `tokens` is the whole sequence; `rows` is what this rank sees of the batch."""

    def __init__(
        self, run: Pass, *, tokens: int, context_tokens: int | None, weight_sets: int = 1, flow: Flow = _TRAINED
    ):
        self.run = run
        self.mechanisms = run.mechanisms
        self.compute = run.precision.compute
        self.tokens = tokens
        self.context_tokens = context_tokens or run.tokens
        self.fixed_context = bool(context_tokens)
        self.rows = run.batch * share(tokens, run.cp)
        self.weight_sets, self.flow = weight_sets, flow
        self.trains_base = run.training and run.adapter is None and flow.trained
        self.trains_adapters = run.adapter is not None and flow.trained
        self.stream_needs_grad = run.training and (flow.trained or flow.after_trained)
        self.context_needs_grad = run.training and flow.context_trained
        self.ops: list[Op] = []
        self.earlier: dict[Tensor, Tensor] = {}
        """The previous micro-batch's copy of a tensor, where that is still held."""

    def packed(self, role: str) -> WeightFormat | None:
        return self.run.weight_format.of(role) if self.run.weight_format else None

    def weight(self, role: str, shape: tuple[int, ...], split: float = 1) -> Weight:
        """A weight of the base model, quantised if the pass's format covers its role."""
        elements = prod(shape) * self.weight_sets
        packed = self.packed(role)
        each = packed.bits / 8 if packed else BYTES[self.run.precision.weights]
        return Weight(role, elements, int(elements * each), self.trains_base, shape if len(shape) > 1 else (), split)

    def record(self, op: Op) -> Tensor:
        """Append `op` and return its first output. With no gradient to compute, it saves and runs nothing for one."""
        if op.outputs[0].needs_grad:
            op.saves = tuple([tensor.saved_as for tensor in op.saves])
        else:
            op.saves, op.backward = (), ()
        self.ops.append(op)
        return op.outputs[0]

    def mark(self, start: int, module: str) -> None:
        """The operators recorded since `start` are part of `module`."""
        for op in self.ops[start:]:
            op.modules += (module,)

    def pointwise(
        self,
        name: str,
        inputs: tuple[Tensor, ...],
        output: Tensor,
        *,
        saves: tuple[Tensor, ...] = (),
        kernels: int = 1,
        passes: tuple[float, float] = (1, 1.5),
        kind: Kind = "elementwise",
    ) -> Tensor:
        """Memory-bound work. One pass reads the inputs and writes the output; `passes` is (forward, backward)."""
        once = output.size_bytes
        for tensor in inputs:
            once += tensor.size_bytes
            output.needs_grad |= tensor.needs_grad
        flops = output.rows * output.width * kernels
        forward = (Work(kind, flops, once * passes[0], kernels),)
        backward = (Work(kind, 2 * flops, once * passes[1], kernels),) if passes[1] else ()
        return self.record(Op(name, inputs, (output,), forward, backward, saves))

    def cast(self, name: str, x: Tensor, dtype: str) -> Tensor:
        return x if x.dtype == dtype else self.pointwise(name, (x,), x.like(dtype), passes=(1, 1))

    def add(self, name: str, x: Tensor, y: Tensor) -> Tensor:
        """Backward is the sum of the gradients where the two paths parted."""
        return self.pointwise(name, (x, y), (x if x.size_bytes >= y.size_bytes else y).like(), passes=(1, 1))

    def multiply(self, name: str, x: Tensor, y: Tensor) -> Tensor:
        return self.pointwise(name, (x, y), x.like(), saves=(x, y), passes=(1, 2))

    def dropout(self, name: str, x: Tensor) -> Tensor:
        """Keeps a one-byte mask, as accelerators' fused kernels do."""
        if not self.run.training:
            return x
        if self.mechanisms.unfused_dropout:
            return self.pointwise(name, (x,), x.like(), saves=(x.like(),), kernels=3, passes=(3, 1.5))
        return self.pointwise(name, (x,), x.like(), saves=(x.like("bool"),), passes=(1.25, 1.25))
