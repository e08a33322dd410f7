"""The smallest changes that make a job fit, and the largest micro-batch and sequence that do."""

from collections.abc import Callable
from itertools import combinations
from math import floor
from typing import Any, NamedTuple

from core.errors import InputError
from core.spec.hardware import Accelerator
from core.spec.job import RECOMPUTE_KINDS, Job
from core.spec.limits import MAX_BATCH, MAX_SEQ_LEN
from core.spec.model import Model
from core.spec.settings import Framework, TrainingSettings
from core.timing.efficiency import Efficiency
from core.training.completion import recomputations
from core.training.confidence import CLEAR_MARGIN
from core.training.host import lacking_bytes
from core.training.layouts import divisors, limits_of
from core.training.planner import Planner
from core.training.scenario import Scenario, resolve
from core.training.step_cost import StepCost

NEEDS_HOST = "needs host memory"
Changes = dict[str, Any]
MOST_CHANGES = 5
_SHOWN = 6
_MOST_DOUBLINGS = 10
_MORE_DEVICES = "needs more devices"
_TOKEN_STEP = 128
_MOST_EXTRAPOLATIONS = 6


class Move(NamedTuple):
    """One kind of change, from its mildest form to its strongest."""

    steps: list[Changes]
    caveat: str | None = None
    """What it changes beyond the time."""


class Trial(NamedTuple):
    scenario: Scenario
    cost: StepCost
    margin_bytes: float

    @property
    def tokens_per_second(self) -> float:
        return self.scenario.layout.global_batch * self.scenario.job.seq_len / self.cost.seconds


class Remedy(NamedTuple):
    changes: Changes
    caveats: list[str]
    trial: Trial


class Trials:
    """Costs variations of one job's settings, on a part whose capacity is known."""

    def __init__(
        self, model: Model, part: Accelerator, settings: Changes, framework: Framework, efficiency: Efficiency
    ):
        self.model, self.part, self.framework, self.efficiency = model, part, framework, efficiency
        self.base = resolve(model, part, TrainingSettings.of(settings), framework)
        self.settings = settings | {"gpus": self.base.layout.devices}
        self._planners: dict[Job, Planner] = {}
        self._tried: dict[frozenset[tuple[str, Any]], Trial | None] = {}

    def after(self, changes: Changes) -> "Trials":
        changed = Trials(self.model, self.part, self.settings | changes, self.framework, self.efficiency)
        changed._planners = self._planners
        return changed

    def scenario(self, changes: Changes) -> Scenario | None:
        """None when the layout breaks a rule."""
        try:
            settings = TrainingSettings.of(self.settings | changes)
            return resolve(self.model, self.part, settings, self.framework, suggest=False)
        except InputError:
            return None

    def attempt(self, changes: Changes) -> Trial | None:
        key = frozenset(changes.items())
        if key not in self._tried:
            self._tried[key] = (scenario := self.scenario(changes)) and self._trial(scenario)
        return self._tried[key]

    def _trial(self, scenario: Scenario) -> Trial:
        if scenario.job not in self._planners:
            self._planners[scenario.job] = Planner(scenario.job, self.efficiency)
        cost = self._planners[scenario.job].cost(scenario.layout)
        margin, lacking = (self.part.capacity_bytes or 0) - cost.needed_bytes, lacking_bytes(*scenario[:2], cost)
        return Trial(scenario, cost, min(margin, -lacking) if lacking else margin)

    def fitting(self, changes: Changes) -> Trial | None:
        trial = self.attempt(changes)
        return trial if trial and trial.margin_bytes >= 0 else None


def remedies(trials: Trials) -> list[Remedy]:
    """Sets of changes none of which can be dropped. Those on the devices at hand come first, and of them those that
    leave the training as it is. The last is on the fewest more devices, if any number will do."""
    best = _smallest_sets(trials, _moves(trials))
    at_hand = [
        each for each in best if not any(set(other.caveats) < set(each.caveats) for other in best if other.caveats)
    ]
    bought = [remedy] if (remedy := _on_more_devices(trials)) else []
    return at_hand[: _SHOWN - len(bought)] + bought


def _smallest_sets(trials: Trials, moves: list[Move], wanted: int = _SHOWN) -> list[Remedy]:
    found: list[tuple[set[int], Remedy]] = []
    for size in range(1, MOST_CHANGES + 1):
        for chosen in combinations(range(len(moves)), size):
            if any(smaller <= set(chosen) for smaller, _ in found):
                continue
            if remedy := _mildest(trials, [moves[index] for index in chosen]):
                found.append((set(chosen), remedy))
        if len(found) >= wanted or (found and size >= len(found[0][0]) + 2):
            break
    ranked = sorted(found, key=lambda each: (len(each[1].caveats), len(each[0]), -each[1].trial.tokens_per_second))
    return [remedy for _, remedy in ranked]


def _on_more_devices(trials: Trials) -> Remedy | None:
    """Twice the devices each time, with the most sharding that the framework has, and what else costs only time."""
    zero = max(trials.framework.supports["zero"])
    for power in range(1, _MOST_DOUBLINGS + 1):
        more: Changes = {"gpus": trials.base.layout.devices * 2**power}
        more |= {"zero": zero} if zero != trials.base.config["zero"] else {}
        if not (trial := trials.attempt(more)):
            continue
        if trial.margin_bytes >= 0:
            return Remedy(more, [_MORE_DEVICES], trial)
        larger = trials.after(more)
        for remedy in _smallest_sets(larger, [move for move in _moves(larger) if not move.caveat], wanted=1):
            return Remedy(more | remedy.changes, [_MORE_DEVICES], remedy.trial)
    return None


def _mildest(trials: Trials, moves: list[Move]) -> Remedy | None:
    """Starts with every move at its strongest, then eases each in turn for as long as the job fits with room."""
    steps = [move.steps[-1] for move in moves]

    def merged(parts: list[Changes]) -> Changes:
        return {name: value for part in parts for name, value in part.items()}

    if len(merged(steps)) < sum(map(len, steps)) or not (strongest := trials.fitting(merged(steps))):
        return None
    room = min(strongest.margin_bytes, CLEAR_MARGIN * (trials.part.capacity_bytes or 0))
    for index, move in enumerate(moves):
        eased = (trials.fitting(merged([*steps[:index], step, *steps[index + 1 :]])) for step in move.steps)
        steps[index] = next(
            step for step, trial in zip(move.steps, eased, strict=True) if trial and trial.margin_bytes >= room
        )
    trial = trials.fitting(merged(steps))
    assert trial
    given = trials.settings | {name: trials.base.config[name] for name in ("zero", "recompute")}
    changes = {name: value for name, value in merged(steps).items() if value != given.get(name)}
    return Remedy(changes, [move.caveat for move in moves if move.caveat], trial)


def _moves(trials: Trials) -> list[Move]:
    (job, layout, config), supports = trials.base, trials.framework.supports
    keep = {"global_batch": layout.global_batch, "grad_accum": None}
    kinds = [
        kind for kind in supports["recompute"] if RECOMPUTE_KINDS.index(kind) >= RECOMPUTE_KINDS.index(layout.recompute)
    ]
    more = [
        each
        for each in recomputations(job.model, layout, kinds)
        if each.recompute_layers >= layout.recompute_layers or each.recompute == "full"
    ]
    full = config["adapter"] == "none"

    def step(name: str, values: list[Any], when: bool = True) -> list[Changes]:
        return [{name: value} for value in values if when and value != config[name]]

    can_offload = full and 3 in supports["zero"] and not config["offload_parameters"]
    everything_on_host = [{"zero": 3, "offload_optimizer": True, "offload_parameters": True}] * can_offload
    moves = [
        Move([{"batchsize": size} | keep for size in divisors(layout.micro_batch)[-2::-1]]),
        Move(
            [
                {"recompute": each.recompute, "recompute_layers": each.recompute_layers or None}
                for each in more
                if each != layout
            ]
        ),
        Move(step("loss", ["fused-linear"])),
        Move(step("attention", ["flash"])),
        Move(
            step(
                "zero", [stage for stage in sorted(supports["zero"]) if stage > layout.zero], layout.dp * layout.cp > 1
            )
        ),
        Move(
            [
                {"tp": tp}
                for tp in _larger(job, layout.tp)
                if "tp" in supports["parallelism"] and layout.dp * layout.tp % tp == 0
            ]
        ),
        Move(step("offload_optimizer", [True], full) + everything_on_host, NEEDS_HOST),
        Move(step("offload_activations", [True]), NEEDS_HOST),
        Move(
            step("optimizer", ["adamw-8bit"], full and config["optimizer"] in ("adam", "adamw")),
            "rounds the optimizer's state",
        ),
        Move(
            step("adapter", ["lora", "qlora"] if full else ["qlora"]),
            "trains adapters only" if full else "quantises the model",
        ),
    ]
    allowed = [move._replace(steps=[each for each in move.steps if trials.scenario(each)]) for move in moves]
    return [move for move in allowed if move.steps]


def _larger(job: Job, tp: int) -> list[int]:
    node = job.accelerator.network.devices_per_node
    return [size for size in divisors(limits_of(job.model).heads or 1) if tp < size <= node]


def largest_micro_batch(trials: Trials) -> int | None:
    """With the same number of micro-batches in a step. None when not even one sequence fits."""
    layout = trials.base.layout
    same = {"global_batch": None, "grad_accum": layout.accumulation}
    return _largest(lambda size: trials.attempt(same | {"batchsize": size}), layout.micro_batch, MAX_BATCH)


def longest_sequence(trials: Trials) -> int | None:
    step = _TOKEN_STEP * trials.base.layout.cp
    start = max(1, trials.base.job.seq_len // step)
    count = _largest(lambda count: trials.attempt({"seqlen": count * step}), start, MAX_SEQ_LEN // step)
    return count and count * step


def _largest(attempt: Callable[[int], Trial | None], size: int, most: int) -> int | None:
    """Memory is nearly linear in the size, so the line through the last two tries usually finds the edge at once."""
    good, bad, margins = 0, most + 1, dict[int, float]()
    while bad - good > 1:
        trial = attempt(size)
        good, bad = (size, bad) if trial and trial.margin_bytes >= 0 else (good, size)
        margins |= {size: trial.margin_bytes} if trial else {}
        size = min(2 * good, (good + bad) // 2)
        if trial and 1 < len(margins) <= _MOST_EXTRAPOLATIONS:
            (near, near_margin), (last, last_margin) = list(margins.items())[-2:]
            if slope := (last_margin - near_margin) / (last - near):
                size = floor(last - last_margin / slope)
        size = min(max(size, good + 1), bad - 1)
    return good or None
