"""The time of the engine's steps: one token for every running request, or a chunk of prompts."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from math import log2
from typing import NamedTuple

from core.ops.attention import CONTEXT
from core.ops.blocks import Runs
from core.ops.graph import Block, Collective, Dispatch, Op, Work
from core.ops.tape import share
from core.serving.constants import Constants, Engine
from core.serving.passes import decoder_stages, engine_pass, once_a_request
from core.serving.routing import Routing
from core.spec.hardware import Network
from core.spec.parts import Experts
from core.spec.serving import Service, Split
from core.timing.clock import Clock, part_of, work_seconds
from core.timing.collective_time import Route, route
from core.timing.compute_time import Device


class Step(NamedTuple):
    """One batch through every stage. `parts` adds up to `seconds`."""

    seconds: float
    slowest_stage_seconds: float
    parts: dict[str, float]


def _links(network: Network, constants: Constants, ranks: int, stride: int) -> Route:
    """The timed pairs of PCIe cards write straight to each other. In many servers they go through the host."""
    efficiency, gain = constants.efficiency, constants.link_gain
    if network.topology == "pcie":
        unbridged_pair = ranks == 2 and not (network.paired_bytes_per_s and stride == 1)
        gain = constants.engine.pcie_pair_share if unbridged_pair else 1
    efficiency = replace(efficiency, scale_up_share=efficiency.scale_up_share * gain)
    return route(network, efficiency, ranks=ranks, stride=stride)


def _in_graph(links: Route, engine: Engine) -> Route:
    """With the latency of an engine's own kernels."""
    latency_us = engine.graph_collective_us * log2(links.ranks) if links.ranks > 1 else 0
    latency_us += engine.graph_network_us * log2(links.nodes) if links.nodes > 1 else 0
    return links.with_latency(latency_us * 1e-6)


class Steps:
    """Training's device and links, with kernels replayed from a graph and, over fast links, a quick all-reduce."""

    def __init__(self, service: Service, split: Split, constants: Constants) -> None:
        self.service, self.split, self.engine = service, split, constants.engine
        trained, engine, network = constants.efficiency, constants.engine, service.part.network
        efficiency = replace(trained, kernel_us=engine.graph_kernel_us)
        device = Device(service.part, efficiency, compute=service.precision.compute, tuned_attention=True)
        grid, slices = split.devices // split.pp, split.devices // split.pp // split.ep
        groups = {"tp": (split.tp, 1), "etp": (slices, 1), "ep": (split.ep, slices), "grid": (grid, 1)}
        routes = {name: _links(network, constants, ranks, stride) for name, (ranks, stride) in groups.items()}
        self._gathering = routes["ep"]
        if network.topology != "pcie":
            routes = {name: _in_graph(links, engine) for name, links in routes.items()}
        self._clock = Clock(device, routes, 0.0, 1)
        mixture = next((part for part in service.model.parts if isinstance(part, Experts)), None)
        self._routing = mixture and Routing(
            mixture.count, mixture.active, split.ep, engine.router_skew, trained.expert_imbalance
        )
        self.next_stage = _links(network, constants, split.pp, grid)
        packed = service.weight_format
        self._widened = packed.roles if packed and packed.bits < 16 and not packed.matmul and not packed.unpacks else ()
        self.decode = cache(self._decode)

    def _decode(self, requests: int) -> Step:
        """At the mean context of the output. A pipeline runs the requests as one group for each stage."""
        service, groups = self.service, min(requests, self.split.pp)
        step = self.step(share(requests, groups), 1, service.input_tokens + service.output_tokens // 2)
        waiting = max(0.0, groups * step.slowest_stage_seconds - step.seconds)
        between_us = service.model.main.layer_count * self.engine.layer_host_us
        host = (between_us + share(requests, groups) * self.engine.sequence_us) * 1e-6
        parts = step.parts | {"bubble": waiting, "host": host}
        return Step(step.seconds + waiting + host, step.slowest_stage_seconds, parts)

    def step(self, batch: int, tokens: int, past_tokens: int) -> Step:
        stages = self._stages(batch, tokens, past_tokens)
        timed = {
            block: self._block(block, batch * tokens) for block in {block for stage in stages for block, _ in stage}
        }
        parts: dict[str, float] = defaultdict(float)
        slowest = 0.0
        for stage in stages:
            before = sum(parts.values())
            for block, count in stage:
                for part, seconds in timed[block].items():
                    parts[part] += seconds * count
            if stage is not stages[-1]:
                parts["pp_communication"] += self.next_stage.seconds("send", stage[-1][0].output.size_bytes)
            slowest = max(slowest, sum(parts.values()) - before)
        return Step(sum(parts.values()), slowest, dict(parts))

    def encoding_seconds(self) -> float:
        """Of one request's pictures or sound, alone."""
        ops = once_a_request(self.service, self.split)
        return sum(count * work_seconds(op, work, self._clock) for op, count in ops for work in op.forward)

    def decode_traffic(self, requests: int) -> tuple[float, float, float]:
        """(FLOPs, bytes moved, roofline seconds) of one decoding step on one device of each stage, added up."""
        service, device = self.service, self._clock.device
        batch = share(requests, min(requests, self.split.pp))
        stages = self._stages(batch, 1, service.input_tokens + service.output_tokens // 2)
        ops = [(op, count) for stage in stages for block, count in stage for op in block.ops]
        works = [(work, count) for op, count in ops for work in self._works(op, batch) if not work.collective]
        return (
            sum(work.flops * count for work, count in works),
            sum(work.moved_bytes * count for work, count in works),
            sum(device.roof(work).seconds * count for work, count in works),
        )

    def _stages(self, batch: int, tokens: int, past_tokens: int) -> list[Runs]:
        run = engine_pass(self.service, self.split, batch=batch, tokens=tokens, past_tokens=past_tokens)
        return decoder_stages(self.service.model, run, self.split.pp)

    def _works(self, op: Op, tokens: int) -> list[Work]:
        """`tokens` are one rank's. Each may use another LoRA adapter, as far as there are any."""
        role = op.weights[0].role if op.weights else None
        if CONTEXT in op.modules:
            return []
        if role == "adapter":
            others = (min(tokens, self.service.adapters) - 1) * op.weights[0].size_bytes
            return [work._replace(moved_bytes=work.moved_bytes + others) for work in op.forward]
        if self._routing and "routed" in op.modules:
            return [self._routing.on_busiest(op, work, tokens * self.split.dp_attention) for work in op.forward]
        return list(op.forward)

    def timed(self, op: Op, tokens: int) -> list[tuple[Work, float]]:
        """Each piece of `op`'s work, with its seconds."""
        role = op.weights[0].role if op.weights else None
        slowdown = self.engine.widening_slowdown if role in self._widened else 1
        timed = [(work, self.work_seconds(op, work) * slowdown) for work in self._works(op, tokens)]
        if role == "router":
            timed[0] = timed[0][0], timed[0][1] + self.engine.routing_us * 1e-6
        return timed

    def work_seconds(self, op: Op, work: Work) -> float:
        if work.block_scaled:
            plain, scaled = (work_seconds(op, work._replace(block_scaled=on), self._clock) for on in (False, True))
            return plain + self.engine.block_scaling * (scaled - plain)
        if work.collective and work.collective.dispatch:
            return self._exchange_seconds(op, work, work.collective, work.collective.dispatch)
        return work_seconds(op, work, self._clock)

    def _exchange_seconds(self, op: Op, work: Work, trip: Collective, dispatch: Dispatch) -> float:
        """Tokens are sorted, and travel by whichever kernel is quickest for so many, or every rank gathers them all."""
        kernels = self.service.part.network.curves.kernels
        trips = [trip._replace(dispatch=dispatch._replace(kernel=kernel)) for kernel in kernels]
        sent = min(work_seconds(op, work._replace(collective=each), self._clock) for each in trips)
        gathered = self._gathering.seconds("all_gather", work.moved_bytes / dispatch.choices * self._gathering.ranks)
        return self.engine.routing_us * 1e-6 + min(sent, gathered)

    def _block(self, block: Block, tokens: int) -> dict[str, float]:
        parts: dict[str, float] = defaultdict(float)
        for op in block.ops:
            for work, seconds in self.timed(op, tokens):
                parts[part_of(work)] += seconds
        return parts
