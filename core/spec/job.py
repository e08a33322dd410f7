"""A training job: what is trained, on what, and how it is spread over devices."""

from dataclasses import dataclass
from typing import NamedTuple

from core.errors import InputError, require_count
from core.spec.hardware import Accelerator
from core.spec.limits import MAX_SEQ_LEN
from core.spec.model import Model
from core.spec.recipe import Recipe

RECOMPUTE_KINDS = ("none", "attention", "modules", "per-op", "all-but", "partial", "full")
DISPATCHERS = ("alltoall", "allgather", "deepep", "hybridep")
SCHEDULES = ("1f1b", "gpipe", "zero-bubble", "zero-bubble-v", "v-half", "v-min", "dualpipe", "dualpipe-v")


class Policy(NamedTuple):
    """What is recomputed: the three fields of a layout that say so."""

    recompute: str = "none"
    recompute_layers: int = 0
    recompute_modules: tuple[str, ...] = ()


class Layout(NamedTuple):
    """The choices that a search ranges over. `core.training.layouts` holds the rules they must meet.

    Build and read it by name only. It is a tuple because a search makes many thousands.
    """

    micro_batch: int = 1
    accumulation: int = 1
    """Micro-batches that each data-parallel replica runs in a step."""
    dp: int = 1
    tp: int = 1
    pp: int = 1
    vpp: int = 1
    cp: int = 1
    ep: int = 1
    etp: int | None = None
    """Tensor parallelism inside the routed experts, where it is not `tp`."""
    dispatcher: str = "alltoall"
    expert_overlap: bool = False
    """One micro-batch's forward runs beside another's backward, and each hides the other's expert exchange."""
    schedule: str = "1f1b"
    flush_every: int | None = None
    """The pipeline drains after this many micro-batches, and not only at the step's end."""
    zero: int = 0
    recompute: str = "none"
    recompute_layers: int = 0
    """Layers recomputed on each stage, when `recompute` is "partial"."""
    recompute_modules: tuple[str, ...] = ()
    """Those recomputed, under "modules", or those whose outputs are stored, under "all-but"."""
    shard_group: int | None = None
    """Hybrid sharding: state is sharded within groups of this many ranks and copied across groups."""
    stage_layers: tuple[int, ...] | None = None

    @property
    def devices(self) -> int:
        return self.dp * self.tp * self.pp * self.cp

    @property
    def expert_tp(self) -> int:
        return self.etp or self.tp

    @property
    def policy(self) -> Policy:
        return Policy(self.recompute, self.recompute_layers, self.recompute_modules)

    @property
    def global_batch(self) -> int:
        return self.micro_batch * self.accumulation * self.dp


@dataclass(frozen=True, kw_only=True)
class Job:
    """Everything about a training step but its layout."""

    model: Model
    accelerator: Accelerator
    recipe: Recipe
    seq_len: int
    image_tokens: int = 0
    tower_tiles: int = 1
    """A sequence gives its tower so many tiles of that many patches. With no patches, it is held but not trained."""
    frozen: frozenset[str] = frozenset()
    """Among the model's `part_names`."""
    document_tokens: int | None = None
    """In a packed sequence, the length of the document that the average token is in. It attends to no other."""

    def __post_init__(self) -> None:
        require_count("seqlen", self.seq_len, most=MAX_SEQ_LEN)
        require_count("image tokens", self.image_tokens, least=0, most=MAX_SEQ_LEN)
        if self.recipe.mtp_layers and not self.model.main.head.vocab:
            raise InputError(f"mtp_layers needs a model that predicts tokens, and {self.model.name} does not.")
        if self.frozen:
            self._require_a_trained_part()
        self.accelerator.require_support(self.recipe.precision.compute)
        self.accelerator.require_support(self.recipe.precision.matmul)

    def _require_a_trained_part(self) -> None:
        parts = self.model.part_names
        for name in sorted(self.frozen.difference(parts)):
            raise InputError(f"freeze names {name!r}, but the parts of {self.model.name} are {', '.join(parts)}.")
        running = [stack for stack in self.model.stacks if self.image_tokens or not stack.is_tower]
        if self.frozen.issuperset(name for stack in running for name in stack.part_names):
            raise InputError("freeze leaves nothing to train.")
