"""Post-training: its algorithms, and its settings under their public names."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from core.spec.deployment import ENGINES
from core.spec.limits import MAX_SEQ_LEN
from core.spec.setting import Setting
from core.spec.settings import SETTINGS

MAX_SEQUENCES = 2**18
"""In one step."""
MAX_RECORDED = 1024
"""A file of lengths is kept as this many of its rows."""


class Algorithm(NamedTuple):
    label: str
    example: str = "prompt"
    """What its data set is made of."""
    samples: int = 1
    """Responses to each prompt. An algorithm that generates takes any other number too."""
    generates: bool = False
    reference: bool = False
    critic: bool = False
    teacher: bool = False
    mismatched: bool = False
    """Each example has a second, mismatched response, which the policy and the reference only score."""
    scores: bool = False
    """The model ends in one number for each token, and not in logits."""


ALGORITHMS = {
    "grpo": Algorithm("GRPO", samples=8, generates=True, reference=True),
    "dapo": Algorithm("DAPO", samples=16, generates=True),
    "rloo": Algorithm("RLOO", samples=4, generates=True, reference=True),
    "ppo": Algorithm("PPO", generates=True, reference=True, critic=True),
    "sft": Algorithm("SFT", "example"),
    "dpo": Algorithm("DPO", "pair", samples=2, reference=True),
    "ipo": Algorithm("IPO", "pair", samples=2, reference=True),
    "kto": Algorithm("KTO", "example", reference=True, mismatched=True),
    "orpo": Algorithm("ORPO", "pair", samples=2),
    "simpo": Algorithm("SimPO", "pair", samples=2),
    "reward": Algorithm("Reward modelling", "pair", samples=2, scores=True),
    "distill": Algorithm("Distillation", "example", teacher=True),
}
BATCHINGS = ("padded", "grouped", "unpadded", "packed")
REFERENCES = ("live", "precomputed", "adapter", "none")


def _tokens(label: str, help: str, group: str = "lengths") -> Setting:
    return Setting(group, label, int, help, most=MAX_SEQ_LEN)


def _sequences(label: str, help: str, group: str = "job") -> Setting:
    return Setting(group, label, int, help, most=MAX_SEQUENCES)


OWN_SETTINGS = {
    "algorithm": Setting("job", "Algorithm", str, "reward trains a reward model", tuple(ALGORITHMS)),
    "framework": Setting("job", "Framework", str, "verl, nemo-rl, openrlhf, trl, or any training framework"),
    "gpus": Setting("job", "Devices", int, "All of them, whether they train or generate"),
    "prompts_per_step": _sequences("Prompts a step", "Or examples, or pairs"),
    "samples_per_prompt": Setting("job", "Samples each", int, "Responses generated to each prompt", most=2**12),
    "input_len": _tokens("Prompt limit", "Tokens"),
    "output_len": _tokens("Response limit", "Tokens"),
    "mean_input_len": _tokens("Mean prompt", "Tokens"),
    "mean_output_len": _tokens("Mean response", "Tokens. At the limit, every response has that length"),
    "seqlen": _tokens("Sequence limit", "Tokens of a prompt and its response together", "data"),
    "length_spread": Setting("data", "Length spread", float, "The standard deviation of a length's logarithm"),
    "lengths": Setting("data", "Lengths", str, "Real ones, in place of the means: 812,97 or with prompts 40+812,65+97"),
    "batching": Setting(
        "data", "Batching", str, "grouped pads like lengths; unpadded joins a micro-batch; packed fills one", BATCHINGS
    ),
    "pack_tokens": _tokens("Tokens in a pack", "The most in a packed micro-batch", "data"),
    "examples": Setting("data", "Data set size", int, "Its prompts, examples or pairs", most=10**12),
    "epochs": Setting("data", "Epochs", float, "Passes over the data set"),
    "usd_per_hour": Setting("data", "Price ($/h)", float, "For one device, in place of the catalogue's"),
    "train_backend": Setting("models", "Trainer", str, "The training framework underneath, such as fsdp or megatron"),
    "mini_batch": _sequences("Mini-batch", "Sequences in each optimizer step of an RL step", "models"),
    "update_epochs": Setting("models", "Update epochs", int, "Passes over an RL step's samples", most=64),
    "recompute_logprobs": Setting("models", "Recompute log-probs", bool, "The trainer scores the samples first"),
    "reference": Setting("models", "Reference", str, "adapter is the policy with its adapter off", REFERENCES),
    "offload_reference": Setting("models", "Offload reference", bool, "Frozen models wait on the host"),
    "critic_model": Setting("models", "Critic", str, "PPO's; the policy's size if left out"),
    "reward_model": Setting("models", "Reward model", str, "Left out, a rule gives the reward"),
    "teacher_model": Setting("models", "Teacher", str, "The model that is distilled"),
    "generation_gpus": Setting("generation", "Generating", int, "Devices that only generate. Left out, all do both"),
    "staleness": Setting("generation", "Staleness", int, "Steps that generation may run ahead", least=0, most=16),
    "partial_rollout": Setting("generation", "Partial rollout", bool, "Responses go on through a weight update"),
    "generation_tp": Setting("generation", "Generation TP", int, "Devices in each replica of the engine", most=2**12),
    "generation_ep": Setting("generation", "Generation EP", int, "Devices that its experts are dealt to", most=2**12),
    "engine": Setting("generation", "Engine", str, "Whose scheduler generates", tuple(ENGINES)),
    "generation_dtype": Setting("generation", "Engine's weights", str, "Their type", ("bf16", "fp8", "int4")),
    "gpu_memory_utilization": Setting("generation", "Memory share", float, "Of each device that the engine takes"),
    "max_num_seqs": Setting("generation", "Running responses", int, "The most in one replica at once", most=2**13),
    "generation_eager": Setting("generation", "Eager engine", bool, "It decodes without CUDA graphs"),
    "engine_sleep": Setting("generation", "Engine sleeps", bool, "It gives up its memory while its devices train"),
    "offload_trainer": Setting(
        "generation", "Offload trainer", str, "What waits on the host during generation", ("none", "optimizer", "all")
    ),
    "oversampling": Setting("generation", "Oversampling", float, "Samples generated for each one kept, as in DAPO"),
}
TRAINER_SETTINGS = {
    name: setting
    for name, setting in SETTINGS.items()
    if name not in (*OWN_SETTINGS, "global_batch", "grad_accum", "document_tokens")
}
"""Those of a training estimate that the data and the step do not decide."""
LAYOUT = (
    *("tp", "pp", "vpp", "cp", "ep", "etp", "zero", "shard_group", "stage_layers", "schedule", "flush_every"),
    *("dispatcher", "expert_overlap", "recompute", "recompute_layers", "recompute_modules"),
)
"""Those that say how the trainer lies on its devices."""
POST_TRAINING_SETTINGS = OWN_SETTINGS | TRAINER_SETTINGS


@dataclass(frozen=True, kw_only=True)
class Library:
    """A post-training library's defaults. `defaults` may hold any of the settings."""

    name: str
    description: str
    defaults: dict[str, Any]
    generating_defaults: dict[str, Any]
    """Further ones for RL."""
    backend_defaults: dict[str, dict[str, Any]]
    """Further ones under each trainer."""
