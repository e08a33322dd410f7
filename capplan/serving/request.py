"""What a simulation and a fleet share: looking their subjects up, and what is added to their figures."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from capplan.catalogue import calibrations
from capplan.catalogue.calibrations import Calibration
from capplan.catalogue.models import ModelSource, load_model, named_model
from capplan.serving.traces import KeptTrace, TraceSource, kept, load_trace
from core.serving.constants import Constants
from core.serving.results import Range
from core.serving.simulation.demand import demand_of, for_model
from core.serving.simulation.events import Costs
from core.serving.simulation.pools import Served
from core.serving.simulation.results import SimulationReport
from core.spec.deployment import Deployment
from core.spec.hardware import Accelerator
from core.spec.setting import Setting, check_settings
from ingest import serving_seeds
from ingest.launch_lines import Asked, launch
from ingest.traffic_shapes import shapes


class Launch(TypedDict):
    role: str
    replicas: int
    command: str
    notes: list[str]


class SimulationInput(TypedDict):
    model: str
    model_config: object
    hardware: object
    prefill_hardware: NotRequired[object]
    trace: KeptTrace | None
    settings: dict[str, object]
    calibration: Calibration | None


class Simulated(SimulationReport):
    kind: str
    hardware: str
    trace: str | None
    calibration: str | None
    ranges: dict[str, Range]
    outside_validation: list[str]
    launch: list[Launch]
    input: SimulationInput


class ServingRequest:
    def __init__(
        self, model: ModelSource, trace: TraceSource | None, settings: dict[str, Any], table: Mapping[str, Setting]
    ) -> None:
        self._calibration = calibrations.chosen(settings.pop("calibration", None))
        given = check_settings(settings, table)
        self._model, self._trace = load_model(model), None if trace is None else load_trace(trace)
        source = self._trace.trace if self._trace else shapes().get(given.get("traffic", ""))
        self.given, source = for_model(given, self._model.model, source)
        self.demand = demand_of(self.given, source, given.get("seqlen", self._model.model.context_limit))
        self._draft = named_model(given["draft_model"]).model if "draft_model" in given else None

    def served(self, part: Accelerator, prefill_part: Accelerator | None = None) -> Served:
        model, lengths = self._model.model, self.demand.mean_lengths
        return Served(model=model, part=part, prefill_part=prefill_part, draft=self._draft, lengths=lengths)

    def constants(self, part: Accelerator) -> Constants:
        efficiency = serving_seeds.served(calibrations.efficiency_for(self._calibration, part))
        return serving_seeds.constants()._replace(efficiency=efficiency)

    def result(
        self, kind: str, deployment: Deployment, costs: Sequence[Costs], report: SimulationReport, hardware: object
    ) -> Simulated:
        """At a rate that is served, throughput and cost are given, and have no range."""
        evidence, pools = serving_seeds.evidence(), deployment.pools
        ranges = evidence.ranges(report, wide=pools[0].wide)
        given_rate = report["load"]["request_rate"] and not report["overloaded"]
        parts = list(dict.fromkeys(pool.service.part.id for pool in pools))
        report["warnings"] += calibrations.warnings(self._calibration, *parts)
        return {
            "kind": kind,
            "hardware": ", ".join(parts),
            **report,
            "trace": self._trace.name if self._trace else None,
            "calibration": self._calibration["name"] if self._calibration else None,
            "ranges": {name: ends for name, ends in ranges.items() if name.endswith("_seconds") or not given_rate},
            "outside_validation": list(dict.fromkeys(case for pool in pools for case in evidence.outside(pool))),
            "launch": self._launch(deployment, costs) if report["fits"] else [],
            "input": {
                "model": self._model.key,
                "model_config": self._model.config,
                "hardware": hardware,
                "trace": kept(self._trace) if self._trace else None,
                "settings": self.given,
                "calibration": self._calibration,
            },
        }

    def _launch(self, deployment: Deployment, costs: Sequence[Costs]) -> list[Launch]:
        """An engine refuses to start with a context that its cache cannot hold."""
        context, lines = min(each.room.longest_tokens for each in costs), list[Launch]()
        for pool in deployment.pools:
            asked = Asked(pool, context, self.given.get("weight_dtype"), deployment.prefix_caching)
            line, notes = launch(self.given.get("engine", "vllm"), asked)
            lines.append({"role": pool.role, "replicas": pool.replicas, "command": line, "notes": notes})
        return lines
