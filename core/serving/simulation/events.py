"""Run a workload through a deployment, event by event."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from math import inf, nan
from typing import NamedTuple

from core.serving.constants import Constants
from core.serving.simulation.holdings import Holdings
from core.serving.simulation.replica import Replica, Tally, Timer
from core.serving.simulation.request import Request
from core.serving.simulation.room import Room
from core.serving.simulation.routers import router
from core.serving.simulation.workload import Workload
from core.serving.step_times import StepTimes
from core.spec.deployment import Deployment, Pool
from core.spec.parts import Experts
from core.spec.traffic import Trace
from core.timing.collective_time import ASSUMED_LINK_BYTES_PER_S

_LAG_STEPS = 1.5
"""The scheduler runs a step ahead of the device, and a reply leaves half a step behind it on average."""
_APART_SECONDS = 1e-12
"""Clients' first requests arrive one by one, so an idle engine starts on the first alone."""
_TUNED_TOKENS = 8192
_MOST_SAMPLES = 400
_REPORT_EVERY = 4096


class Costs(NamedTuple):
    """All that a simulation needs of the cost model for one pool, whatever its replicas and traffic."""

    times: Timer
    room: Room
    link_bytes_per_s: float
    """Of the network cards that one request's cache leaves or enters by."""
    handover_seconds: float
    lag_steps: float = 0.0
    intake_seconds: float = 0.0
    """For each token of a prompt, before the engine has it."""
    first_use_seconds: float = 0.0
    """When clients first send together, the experts' kernels are tuned for shapes that the engine has not met."""


def costs_of(pool: Pool, constants: Constants) -> Costs:
    network, engine = pool.service.part.network, constants.engine
    card = (network.nic_bytes_per_s or ASSUMED_LINK_BYTES_PER_S) * constants.efficiency.network_share
    link = card * pool.split.tp * pool.split.pp
    times, handover_ms, tuning = StepTimes(pool, constants), 0.0 if pool.role == "both" else engine.handover_ms, 0.0
    if pool.scheduling.tunes_experts and any(isinstance(part, Experts) for part in pool.service.model.parts):
        tuning = engine.first_use_steps * times.seconds(0, 0, [[(_TUNED_TOKENS, 0)]] * pool.split.dp_attention)
    return Costs(times, Room(pool, engine), link, handover_ms / 1e3, _LAG_STEPS, engine.intake_us * 1e-6, tuning)


class Sample(NamedTuple):
    seconds: float
    waiting: int
    running: int
    cache_share: float


@dataclass
class Record:
    """When each request was sent, first admitted, first answered and done. A rejected one has only the first."""

    sent: "array[float]"
    admitted: "array[float]"
    first_token: "array[float]"
    done: "array[float]"
    tallies: list[Tally]
    link_seconds: float = 0.0
    """Of sending caches, for each of the sending pool's links."""
    samples: list[Sample] = field(default_factory=list)


def run(
    deployment: Deployment, costs: Sequence[Costs], workload: Workload, progress: Callable[[float], None] | None = None
) -> Record:
    return _Simulation(deployment, costs, workload, progress).run()


class _Simulation:
    """An event is (time, order, pool, replica, request). With a request it arrives, and without one a step ends."""

    def __init__(
        self,
        deployment: Deployment,
        costs: Sequence[Costs],
        workload: Workload,
        progress: Callable[[float], None] | None,
    ) -> None:
        self._pools, self._costs, self._workload, self._progress = deployment.pools, costs, workload, progress
        trace = self._trace = workload.requests
        self._total = len(trace.input_tokens)
        times = (array("d", [nan]) * self._total for _ in range(4))
        self._record = Record(next(times), next(times), next(times), next(times), [Tally() for _ in costs])
        self._shares = deployment.prefix_caching and trace.prefix_ids is not None
        self._replicas = [self._pool(deployment, number) for number in range(len(costs))]
        later = ["least-loaded"] * (len(costs) - 1)
        self._routers = [router(*each) for each in zip([deployment.router, *later], self._replicas, strict=True)]
        self._events: list[tuple[float, int, int, Replica | None, Request | None]] = []
        self._order = count()
        self._sent = 0
        self._link_free: dict[Replica, float] = {}

    def _pool(self, deployment: Deployment, number: int) -> list[Replica]:
        pool, costs, scheduling = self._pools[number], self._costs[number], self._pools[number].scheduling
        block = self._trace.prefix_block_tokens if self._shares and pool.role != "decode" else None
        caches = [
            Holdings(costs.room, scheduling.reserved_output, block, remembers=deployment.prefix_caching)
            for _ in range(pool.replicas)
        ]
        return [Replica(pool, costs.times, cache, self._record.tallies[number]) for cache in caches]

    def run(self) -> Record:
        self._warm()
        events, clients = self._events, self._workload.clients
        for number in range(min(clients or 0, self._total)):
            self._send(0.0, number and sum(each.first_use_seconds for each in self._costs) + _APART_SECONDS)
        arrivals, sample_at, interval = self._trace.arrival_seconds, 0.0, 0.01
        while True:
            while not clients and self._sent < self._total and (not events or arrivals[self._sent] <= events[0][0]):
                self._send(arrivals[self._sent])
            if not events:
                return self._record
            now, _, pool, replica, request = heappop(events)
            if now > sample_at:
                interval = self._sample(now, interval)
                sample_at = now + interval
            if request:
                self._arrive(request, pool, replica, now)
            elif replica and replica.due_seconds == now:
                for leaving in replica.advance(now):
                    self._leave(leaving, pool, replica, now)
                if replica.due_seconds is not None:
                    heappush(events, (replica.due_seconds, next(self._order), pool, replica, None))

    def _request(self, trace: Trace, number: int) -> Request | None:
        """None if it is longer than the context, or than a whole cache."""
        request = Request(number, trace.input_tokens[number], trace.output_tokens[number])
        for pool, costs in zip(self._pools, self._costs, strict=True):
            if not costs.room.holds(request.input_tokens + request.output_tokens * (pool.role != "prefill")):
                return None
        if self._shares and trace.prefix_ids:
            request.prefix = trace.prefix_ids[number][: request.input_tokens // trace.prefix_block_tokens]
        return request

    def _warm(self) -> None:
        earlier = self._workload.earlier
        for number in range(len(earlier.input_tokens) if earlier and self._shares else 0):
            if earlier and (request := self._request(earlier, number)):
                cache = self._routers[0](request).cache
                cache.admit(request, request.input_tokens, 0.0)
                cache.release(request, 0, 0)

    def _send(self, now: float, delay_seconds: float = 0.0) -> None:
        """A client whose request is rejected sends its next."""
        while self._sent < self._total:
            number, self._sent = self._sent, self._sent + 1
            self._record.sent[number] = now
            if self._progress and not number % _REPORT_EVERY:
                self._progress(number / self._total)
            if request := self._request(self._trace, number):
                heappush(self._events, (now + delay_seconds, next(self._order), 0, None, request))
            if request or not self._workload.clients:
                return

    def _arrive(self, request: Request, pool: int, replica: Replica | None, now: float) -> None:
        if replica is None:
            replica = self._routers[pool](request)
            replica.load += 1
        before = replica.due_seconds
        replica.receive(request, now)
        if replica.due_seconds is not None and replica.due_seconds != before:
            heappush(self._events, (replica.due_seconds, next(self._order), pool, replica, None))

    def _leave(self, request: Request, pool: int, replica: Replica, now: float) -> None:
        if pool + 1 < len(self._pools) and request.output_tokens > 1:
            self._hand_over(request, pool, replica, now)
            return
        record, number = self._record, request.number
        first = now if request.first_token_seconds < 0 else request.first_token_seconds
        speculation, later = self._pools[pool].speculation, request.output_tokens - 1
        steps = max(1.0, later / speculation.gained_tokens if speculation else later)
        lag = self._costs[pool].lag_steps * (now - first) / steps + self._costs[0].intake_seconds * request.input_tokens
        record.admitted[number], record.first_token[number] = request.admitted_seconds, first + lag
        record.done[number] = now + lag
        if self._workload.clients:
            self._send(now + lag)

    def _hand_over(self, request: Request, pool: int, sender: Replica, now: float) -> None:
        """A replica's caches queue for its links, of which each data-parallel rank has its own."""
        costs, sending = self._costs[pool], self._pools[pool]
        wire = costs.room.sent_bytes(request.input_tokens) / min(each.link_bytes_per_s for each in self._costs)
        start = max(now, self._link_free.get(sender, -inf))
        self._link_free[sender] = start + wire / sending.split.dp_attention
        self._record.link_seconds += wire / sending.split.dp_attention / sending.replicas
        receiver = self._routers[pool + 1](request)
        receiver.load += 1
        heappush(self._events, (start + wire + costs.handover_seconds, next(self._order), pool + 1, receiver, request))

    def _sample(self, now: float, interval_seconds: float) -> float:
        """Returns the time to the next sample, which doubles whenever every other one must be dropped."""
        samples, everyone = self._record.samples, [replica for pool in self._replicas for replica in pool]
        waiting = sum(len(replica.waiting) for replica in everyone)
        caches = [replica.cache for replica in self._replicas[-1]]
        used = sum(cache.used_bytes / (cache.capacity_bytes or 1) for cache in caches) / len(caches)
        samples.append(Sample(now, waiting, sum(replica.load for replica in everyone) - waiting, max(0.0, used)))
        if len(samples) < _MOST_SAMPLES:
            return interval_seconds
        del samples[1::2]
        return max(2 * interval_seconds, now / len(samples))
