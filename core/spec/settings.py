"""Every setting of a training estimate under its one public name: the keyword, flag, URL parameter and JSON key."""

from dataclasses import dataclass, field, fields
from typing import Any

from core.spec.job import DISPATCHERS, RECOMPUTE_KINDS, SCHEDULES
from core.spec.limits import MAX_BATCH, MAX_SEQ_LEN
from core.spec.modules import GRAPHED
from core.spec.precision import PRECISIONS
from core.spec.recipe import (
    ATTENTION_KINDS,
    EXPERT_KERNELS,
    FP8_SCALINGS,
    LOADING_KINDS,
    LOSS_KINDS,
    MOMENT_BYTES,
    NVME_KINDS,
    OPTIMIZERS,
)
from core.spec.setting import Setting, check_settings


def _setting(*args: Any, **more: Any) -> Any:
    return field(default=None, metadata={"setting": Setting(*args, **more)})


def _switch(label: str, help: str, group: str = "mechanisms") -> Any:
    return _setting(group, label, bool, help)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """None takes the framework's default."""

    framework: str | None = _setting("step", "Framework", str, "A named set of defaults for the other settings")
    batchsize: int | None = _setting("step", "Micro-batch", int, "Sequences in one forward pass", most=MAX_BATCH)
    seqlen: int | None = _setting(
        "step", "Seq. length", int, "Tokens per sequence; latent tokens for diffusion", most=MAX_SEQ_LEN
    )
    precision: str | None = _setting(
        "step", "Precision", str, "Mixed keeps fp32 master weights; autocast trains fp32 weights", tuple(PRECISIONS)
    )
    optimizer: str | None = _setting("step", "Optimizer", str, "sgd has momentum", OPTIMIZERS)
    attention: str | None = _setting("step", "Attention", str, "eager writes out every score", ATTENTION_KINDS)
    recompute: str | None = _setting("step", "Recompute", str, "full is gradient checkpointing", RECOMPUTE_KINDS)

    gpus: int | None = _setting("parallelism", "Devices", int, "All the devices of the job")
    global_batch: int | None = _setting("parallelism", "Global batch", int, "Sequences per optimizer step", most=2**31)
    tp: int | None = _setting("parallelism", "Tensor (TP)", int, "Tensor-parallel size")
    pp: int | None = _setting("parallelism", "Pipeline (PP)", int, "Pipeline stages")
    cp: int | None = _setting("parallelism", "Context (CP)", int, "Context-parallel size")
    ep: int | None = _setting("parallelism", "Expert (EP)", int, "Ranks that the experts are dealt to")
    zero: int | None = _setting("parallelism", "ZeRO stage", int, "3 is FSDP", (0, 1, 2, 3))
    vpp: int | None = _setting("parallelism", "Interleaving", int, "Chunks of layers on each pipeline stage")
    grad_accum: int | None = _setting(
        "parallelism", "Accumulation", int, "Micro-batches per step, without a global batch"
    )
    shard_group: int | None = _setting("parallelism", "Shard group", int, "Hybrid sharding: ranks that share one copy")
    schedule: str | None = _setting("parallelism", "Schedule", str, "The pipeline schedule", SCHEDULES)
    stage_layers: str | None = _setting(
        "parallelism", "Layers by stage", str, "Uneven stages or chunks, such as 7,9,9,7 or Et*4|(t*4|)*14tmL"
    )
    flush_every: int | None = _setting(
        "parallelism", "Flush every", int, "Micro-batches after which the pipeline drains, if before the step ends"
    )
    sequence_parallel: bool | None = _switch(
        "Sequence parallel", "Split norms and residuals over the TP ranks", "parallelism"
    )
    cp_all_to_all: bool | None = _switch("All-to-all CP", "Trade heads for tokens, in place of a ring", "parallelism")

    etp: int | None = _setting("experts", "Expert TP", int, "Tensor-parallel size inside experts; TP if it can be")
    dispatcher: str | None = _setting("experts", "Dispatcher", str, "How tokens reach their experts", DISPATCHERS)
    expert_kernel: str | None = _setting(
        "experts", "Expert kernel", str, "fused has the activation inside; loop runs them one by one", EXPERT_KERNELS
    )
    node_limit: int | None = _setting("experts", "Node limit", int, "The most nodes that one token is routed to")
    expert_capacity: float | None = _setting(
        "experts", "Capacity", float, "Each expert's tokens are padded or cut to this many times the mean"
    )
    expert_load: float | None = _setting(
        "experts", "Peak load", float, "The busiest rank's tokens over the mean, if you have measured it"
    )
    mtp_layers: int | None = _setting(
        "experts", "MTP layers", int, "Multi-token prediction layers that are trained", least=0, most=16
    )
    expert_overlap: bool | None = _switch(
        "Overlap EP", "Hide one micro-batch's expert exchange behind another's compute", "experts"
    )
    balanced_routing: bool | None = _switch("Balanced routing", "Experts are forced to take equal loads", "experts")

    fp8_scaling: str | None = _setting(
        "numbers", "fp8 scaling", str, "A scale for each tensor, each 128 values, or each 32 (MX)", FP8_SCALINGS
    )
    moments: str | None = _setting(
        "numbers", "Adam's moments", str, "full is as the precision keeps them", tuple(MOMENT_BYTES)
    )
    fp8_parameters: bool | None = _switch("fp8 parameters", "Keep and gather no 16-bit weights", "numbers")
    fp8_attention: bool | None = _switch("fp8 attention", "The attention core runs in fp8 too", "numbers")
    fp8_activations: bool | None = _switch(
        "fp8 activations", "Save SwiGLU's input in 8 bits, attention's output in 12", "numbers"
    )
    fp8_dispatch: bool | None = _switch("fp8 dispatch", "Tokens go to their experts in fp8", "numbers")
    fp8_experts_only: bool | None = _switch("fp8 experts only", "The other matrices stay in 16 bits", "numbers")
    master_remainders: bool | None = _switch(
        "Master remainders", "Store only the 16 bits of a master weight that the weight lacks", "numbers"
    )

    adapter: str | None = _setting(
        "fine-tuning", "Adapter", str, "qlora also quantises the frozen matrices", ("none", "lora", "qlora")
    )
    lora_rank: int | None = _setting("fine-tuning", "LoRA rank", int, "Rank of each adapter", most=2**14)
    lora_targets: str | None = _setting(
        "fine-tuning", "LoRA targets", str, "Any of q,k,v,o,gate,up,down,head, or attention, mlp, all"
    )
    qlora_format: str | None = _setting(
        "fine-tuning", "QLoRA format", str, "How frozen matrices are stored", ("nf4", "gptq-int4", "int8")
    )
    lora_dropout: bool | None = _switch("LoRA dropout", "Dropout before each adapter", "fine-tuning")
    kbit_upcast: bool | None = _switch(
        "k-bit upcast",
        "QLoRA's other weights are fp32, as PEFT's prepare_model_for_kbit_training leaves them",
        "fine-tuning",
    )
    quantized_experts: bool | None = _switch(
        "Quantised experts", "QLoRA quantises routed experts too, as transformers did before 5", "fine-tuning"
    )
    document_tokens: int | None = _setting(
        "fine-tuning", "Packed document", int, "Tokens of each document in a packed sequence", most=MAX_SEQ_LEN
    )

    images: int | None = _setting(
        "parts", "Images", int, "In each sequence, which includes their tokens", least=0, most=2**12
    )
    image_size: str | None = _setting("parts", "Image size", str, "Pixels, such as 1280x720; by default 1024x1024")
    video_frames: int | None = _setting("parts", "Video frames", int, "Of one clip at that size", most=2**14)
    audio_seconds: float | None = _setting("parts", "Audio (s)", float, "Seconds of sound in each sequence")
    image_tokens: int | None = _setting(
        "parts", "Image patches", int, "In place of images: those of one picture", least=0, most=MAX_SEQ_LEN
    )
    freeze: str | None = _setting("parts", "Frozen parts", str, "Any of tower, projector, encoder, decoder and head")

    loss: str | None = _setting("memory", "Loss", str, "How cross-entropy holds the logits", LOSS_KINDS)
    recompute_layers: int | None = _setting(
        "memory", "Recomputed layers", int, "Layers on each stage that partial recomputation takes"
    )
    recompute_modules: str | None = _setting(
        "memory", "Recomputed modules", str, "Such as layernorm,moe_act; under all-but, those that are stored"
    )
    offload_modules: str | None = _setting(
        "memory", "Offloaded modules", str, "Offload only what these save, such as expert_fc1,moe_act"
    )
    offload_optimizer: bool | None = _switch("Offload optimizer", "Keep and update its state on the host", "memory")
    paged_optimizer: bool | None = _switch(
        "Paged optimizer", "Its moments spill to the host when space is short", "memory"
    )
    offload_parameters: bool | None = _switch("Offload parameters", "Keep weights on the host; needs ZeRO 3", "memory")
    offload_activations: bool | None = _switch(
        "Offload activations", "Keep the layers' saved tensors on the host", "memory"
    )
    nvme: str | None = _setting("memory", "On NVMe", str, "Offload these to the node's disks; needs ZeRO 3", NVME_KINDS)
    optimizer_in_backward: bool | None = _switch(
        "Optimizer in backward", "Update each weight as its gradient arrives", "memory"
    )

    host_memory_gib: float | None = _setting(
        "network", "Node's RAM (GiB)", float, "In place of the catalogue's; its devices share it"
    )
    disk_tb: float | None = _setting("network", "Node's disks (TB)", float, "All its local NVMe drives")
    disk_gbs: float | None = _setting("network", "Disk speed (GB/s)", float, "Of those together, reading or writing")
    loading: str | None = _setting(
        "network",
        "Loading",
        str,
        "Whole copies of the model in a node's RAM at the start: none, one, or one a rank",
        LOADING_KINDS,
    )
    gpus_per_node: int | None = _setting("network", "Devices per node", int, "Devices in one server")
    nvlink_domain: int | None = _setting(
        "network", "NVLink domain", int, "Devices joined by the fast link, where that is more than a node"
    )
    nic_gbps: float | None = _setting("network", "Network (Gb/s)", float, "Between nodes, per device and direction")
    scale_up_gbs: float | None = _setting("network", "In-node link (GB/s)", float, "Per device and direction")

    cuda_graphs: str | None = _setting(
        "mechanisms", "CUDA graphs", str, "partial is attention and the router; full is the whole step", tuple(GRAPHED)
    )
    tuned_attention: bool | None = _switch("Tuned attention", "cuDNN or FlashAttention 3, not a portable kernel")
    legacy_attention: bool | None = _switch("Legacy attention", "FlashAttention 1 or its Triton port")
    fused_norm: bool | None = _switch("Fused norms", "One kernel for each norm")
    fused_pointwise: bool | None = _switch("Fused pointwise", "One kernel for activations, rotary, softmax and routing")
    fused_projections: bool | None = _switch("Fused projections", "QKV as one matrix, and gate and up as one")
    fused_optimizer: bool | None = _switch("Fused optimizer", "One pass, with no parameter-sized temporary")
    compiled: bool | None = _switch("Compiled", "torch.compile; it also fuses norms, pointwise work and the loss")
    fp32_gradients: bool | None = _switch("fp32 gradients", "Accumulate gradients in fp32")
    gradient_buffer: bool | None = _switch("Gradient buffer", "Gradients stay allocated between steps")
    fused_accumulation: bool | None = _switch(
        "Fused accumulation", "Weight gradients are added in place by the matrix multiplication that makes them"
    )
    masters_are_weights: bool | None = _switch("Masters are the weights", "FSDP casts fp32 shards as it gathers them")
    fp32_reduction: bool | None = _switch("fp32 reduction", "Gradients cross the network in fp32")
    overlap_data_parallel: bool | None = _switch("Overlap DP", "Data-parallel collectives run beside compute")
    overlap_tensor_parallel: bool | None = _switch(
        "Overlap TP", "Tensor-parallel collectives run beside their matrix multiplications"
    )
    regather_inputs: bool | None = _switch("Regather inputs", "Save sequence-parallel shards and gather them again")
    whole_replay: bool | None = _switch("Whole replay", "Recompute a layer to its end (reentrant checkpointing)")
    fp32_adapters: bool | None = _switch("fp32 adapters", "LoRA weights in fp32, as PEFT keeps them")
    wrapped_adapters: bool | None = _switch("Wrapped adapters", "FSDP 1 gathers and reduces each LoRA matrix alone")
    unfused_dropout: bool | None = _switch(
        "Unfused dropout", "Wide masks, and eager attention under dropout, as on a CPU"
    )
    lingering_inputs: bool | None = _switch("Lingering inputs", "Quantised layers hold two micro-batches' inputs")
    planned_memory: bool | None = _switch("Planned memory", "A compiler places every buffer, as XLA does")
    expandable_segments: bool | None = _switch("Expandable segments", "PyTorch's allocator grows one segment in place")

    def __post_init__(self) -> None:
        check_settings(self.given(), SETTINGS)

    @classmethod
    def of(cls, values: dict[str, Any]) -> "TrainingSettings":
        return cls(**check_settings(values, SETTINGS))

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


SETTINGS: dict[str, Setting] = {entry.name: entry.metadata["setting"] for entry in fields(TrainingSettings)}

CHECKPOINTING = {
    "gradient_checkpointing": Setting("step", "Gradient checkpointing", bool, "The same as full recomputation")
}
SEARCH_SETTINGS = {name: each for name, each in SETTINGS.items() if name not in ("grad_accum", "stage_layers")}
"""A search chooses those two itself."""


@dataclass(frozen=True, kw_only=True)
class Framework:
    """A named set of defaults for real mechanisms, and the layouts that it can run."""

    name: str
    description: str
    defaults: dict[str, Any]
    sharded_defaults: dict[str, Any]
    """Further defaults once weights are sharded (ZeRO 3)."""
    supports: dict[str, list[Any]]
    """What it can launch, which `core.training.support` reads."""
