"""One replica's scheduler: continuous batching within limits on tokens, requests and cache.

Every decoding request gains the same number of tokens in a step. So one count stands for the progress of them all,
and a stretch of steps in which no request comes or goes is taken at once.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import ceil
from typing import NamedTuple, Protocol

from core.serving.simulation.holdings import Holdings
from core.serving.simulation.request import Request
from core.serving.step_times import Chunk
from core.spec.deployment import Pool

_SHORTEST_STRETCH = 64
_STRETCH_SHARE = 16
"""A stretch is timed at its middle, and ends when the mean context has grown by one part in so many."""
_ROUNDING = 1e-6


class Timer(Protocol):
    def seconds(self, decoding: int, context_tokens: int, ranks: Sequence[Sequence[Chunk]] = ()) -> float: ...


@dataclass(slots=True)
class Tally:
    """What the replicas of a pool have done, added up."""

    prompt_seconds: float = 0.0
    """What steps took beyond their decoding."""
    decode_seconds: float = 0.0
    cache_full_seconds: float = 0.0
    """While a request waited for blocks."""
    batch_full_seconds: float = 0.0
    """While a request waited for a place in the batch."""
    read_tokens: int = 0
    cached_tokens: int = 0
    decoded_tokens: float = 0.0
    preemptions: int = 0
    fullest_share: float = 0.0


class _Stretch(NamedTuple):
    start_seconds: float
    step_seconds: float
    steps: int
    decoding: int
    holding: bool = False
    """Prompts are held back, until the other ranks have some."""


class Replica:
    def __init__(self, pool: Pool, times: Timer, cache: Holdings, tally: Tally) -> None:
        self.cache, self._times, self._tally, self._scheduling = cache, times, tally, pool.scheduling
        self._role, self._ranks = pool.role, pool.split.dp_attention
        self._most_requests = pool.service.step_requests * pool.split.dp_attention * pool.split.pp
        self._rank_tokens = pool.service.step_tokens * pool.split.pp
        self._queries = 1 + (pool.speculation.tokens if pool.speculation else 0)
        self._gain = pool.speculation.gained_tokens if pool.speculation else 1
        self.waiting: deque[Request] = deque()
        self._reading: list[Request] = []
        self._running: dict[Request, int] = {}
        """In order of admission, each with the number of its entry in `_ends`."""
        self._ends: list[tuple[float, int, Request]] = []
        self._entries = count()
        self._progress = self._context_tokens = self._growth_bytes = 0.0
        self._stretch: _Stretch | None = None
        self._blocked_by = ""
        self._patience = pool.scheduling.aligning_steps if self._ranks > 1 and pool.role == "both" else 0
        self._covering = self._ranks * sum(1 / rank for rank in range(1, self._ranks + 1))
        """A prompt takes the place of a finished request on any rank, so it takes this many until each has one."""
        self._held_steps = 0
        self.load = 0
        """Requests that were sent here and have not left."""
        self.due_seconds: float | None = None
        """When `advance` must next be called. None while there is nothing to do."""

    def receive(self, request: Request, now: float) -> None:
        """A stretch ends with its current step, unless earlier requests are already waiting for it."""
        stretch = self._stretch
        if self.due_seconds is None:
            self.due_seconds = now
        elif stretch and stretch.steps > 1 and not self._blocked_by:
            steps = min(stretch.steps, max(1, ceil((now - stretch.start_seconds) / stretch.step_seconds)))
            self._stretch = stretch._replace(steps=steps)
            self.due_seconds = stretch.start_seconds + steps * stretch.step_seconds
        self.waiting.append(request)

    def advance(self, now: float) -> list[Request]:
        """Ends the current stretch and begins the next. Returns the requests that leave."""
        leaving = self._end(self._stretch, now) if self._stretch else []
        self._blocked_by = "cache" if self._preempt() else ""
        if self._role == "decode":
            while self.waiting and (request := self._admitted(now)):
                self._start_decoding(request, now, leaving)
        ranks = self._fill(now) if self._reading or (self.waiting and not self._blocked_by and self._aligned()) else []
        self._stretch = stretch = self._next(now, ranks)
        self.due_seconds = stretch and now + stretch.steps * stretch.step_seconds
        self.load -= len(leaving)
        return leaving

    def _aligned(self) -> bool:
        """Whether waiting prompts may be read now. Every rank waits for one that reads, so they do so together."""
        if self._running and len(self.waiting) < self._covering and self._held_steps < self._patience:
            return False
        self._held_steps = 0
        return True

    def _next(self, now: float, ranks: list[list[Chunk]]) -> _Stretch | None:
        running = len(self._running)
        context = int(self._context_tokens / running) if running else 0
        if ranks:
            decoding = running * self._scheduling.mixes
            seconds = self._times.seconds(decoding, context, ranks)
            prompts = seconds - self._times.seconds(decoding, context) if decoding else seconds
            self._tally.prompt_seconds += prompts
            self._tally.decode_seconds -= prompts
            return _Stretch(now, seconds, 1, decoding)
        if not running:
            return None
        tokens = min(self._ends[0][0] - self._progress, max(_SHORTEST_STRETCH, context // _STRETCH_SHARE))
        steps = ceil(tokens / self._gain - _ROUNDING)
        if self._growth_bytes > _ROUNDING:
            free = self.cache.capacity_bytes - self.cache.used_bytes
            steps = min(steps, int(free / (self._growth_bytes * self._gain)))
        if holding := bool(self.waiting) and not self._blocked_by:
            steps = min(steps, self._patience - self._held_steps)
        steps = max(1, steps)
        seconds = self._times.seconds(running, context + int((steps - 1) * self._gain / 2))
        return _Stretch(now, seconds, steps, running, holding)

    def _end(self, stretch: _Stretch, now: float) -> list[Request]:
        tally, cache, seconds = self._tally, self.cache, now - stretch.start_seconds
        tally.decode_seconds += seconds
        if self._blocked_by == "cache":
            tally.cache_full_seconds += seconds
        elif self._blocked_by:
            tally.batch_full_seconds += seconds
        elif stretch.holding:
            self._held_steps += stretch.steps
        leaving: list[Request] = []
        if stretch.decoding:
            tokens = stretch.steps * self._gain
            self._progress += tokens
            self._context_tokens += tokens * stretch.decoding
            cache.grow(tokens * self._growth_bytes)
            while self._ends and self._ends[0][0] <= self._progress + _ROUNDING:
                _, entry, request = heappop(self._ends)
                if self._running.get(request) == entry:
                    self._stop_decoding(request)
                    leaving.append(request)
        tally.fullest_share = max(tally.fullest_share, cache.used_bytes / cache.capacity_bytes)
        if self._reading:
            read, self._reading = self._reading, []
            for request in read:
                if request.read_tokens < request.input_tokens + request.generated:
                    self._reading.append(request)
                else:
                    self._start_decoding(request, now, leaving)
        return leaving

    def _start_decoding(self, request: Request, now: float, leaving: list[Request]) -> None:
        """Reading a prompt gives a token. The cache holds all but a request's latest."""
        if self._role != "prefill" and request.first_token_seconds < 0:
            request.first_token_seconds = now
        if self._role == "prefill" or request.generated + 1 >= request.output_tokens:
            self.cache.release(request, 0, 0)
            leaving.append(request)
            return
        request.joined = self._progress
        entry = self._running[request] = next(self._entries)
        heappush(self._ends, (self._progress + request.output_tokens - request.generated - 1, entry, request))
        self._context_tokens += request.input_tokens + request.generated
        self._growth_bytes += request.growth_bytes

    def _stop_decoding(self, request: Request) -> None:
        del self._running[request]
        grown, wanted = self._progress - request.joined, request.output_tokens - request.generated - 1
        self._context_tokens -= request.input_tokens + request.generated + grown
        self._growth_bytes = self._growth_bytes - request.growth_bytes if self._running else 0.0
        self.cache.release(request, grown, wanted - grown)
        kept = min(wanted, int(grown + _ROUNDING))
        self._tally.decoded_tokens += kept
        request.generated += kept + (self._role != "decode" or kept == wanted)

    def _preempt(self) -> bool:
        """The youngest requests give up their blocks until the others' next step fits. They read again what is lost."""
        cache, before = self.cache, self._tally.preemptions
        while (
            cache.used_bytes + self._growth_bytes * self._gain > cache.capacity_bytes
            and len(self._running) + len(self._reading) > 1
        ):
            if self._reading:
                request = self._reading.pop()
                cache.release(request, 0, request.output_tokens - request.generated - 1)
                cache.preempted(request, request.read_tokens)
            else:
                request = next(reversed(self._running))
                self._stop_decoding(request)
                cache.preempted(request, request.input_tokens + request.generated)
            self.waiting.appendleft(request)
            self._tally.preemptions += 1
        return self._tally.preemptions > before

    def _admitted(self, now: float) -> Request | None:
        """The first waiting request, if it has a place and blocks."""
        request = self.waiting[0]
        last_tokens = request.input_tokens + (request.output_tokens - 1) * (self._role != "prefill")
        if self._blocked_by:
            return None
        if len(self._running) + len(self._reading) >= self._most_requests:
            self._blocked_by = "batch"
        elif not self.cache.admit(request, last_tokens, self._growth_bytes * self._gain):
            self._blocked_by = "cache"
        else:
            if request.admitted_seconds < 0:
                request.admitted_seconds = now
                self._tally.cached_tokens += request.read_tokens
            return self.waiting.popleft()
        return None

    def _fill(self, now: float) -> list[list[Chunk]]:
        """Prompts that are under way come first. Each goes to the rank with the most room left in the step."""
        decoding = -(-len(self._running) // self._ranks) * self._queries * self._scheduling.mixes
        budget = max(1, self._rank_tokens - decoding)
        ranks: list[tuple[int, int, list[Chunk]]] = []
        for place in count():
            taken = ranks[0][0] if len(ranks) == self._ranks else 0
            if taken >= budget:
                break
            if place == len(self._reading):
                if not self.waiting or not (request := self._admitted(now)):
                    break
                self._reading.append(request)
            request = self._reading[place]
            tokens = request.input_tokens + request.generated - request.read_tokens
            if self._scheduling.chunks:
                tokens = min(tokens, budget - taken)
            elif taken and taken + tokens > budget:
                break
            chunks = heappop(ranks)[2] if len(ranks) == self._ranks else []
            chunks.append((tokens, request.read_tokens))
            heappush(ranks, (taken + tokens, place, chunks))
            request.read_tokens += tokens
            self._tally.read_tokens += tokens
        return [chunks for _, _, chunks in ranks]
