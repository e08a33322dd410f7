"""The cache of one replica, in bytes of one device of its fullest stage."""

from bisect import bisect_left
from copy import copy

from core.serving.cache import sequence_bytes
from core.serving.capacity import request_bytes, stage_memory, stage_requests
from core.serving.constants import Engine
from core.serving.tables import Curves
from core.spec.deployment import Pool
from core.spec.limits import MAX_SEQ_LEN
from core.spec.serving import Split

_BOUNDLESS_BYTES = 1e30
_LONG_BLOCKS = 2**16
"""Longer than any window, so that only the layers which keep every token still grow."""


class Room:
    def __init__(self, pool: Pool, engine: Engine) -> None:
        service = self._service = pool.service
        stages = stage_memory(service, pool.split, engine)
        self._stage = stage = min(stages, key=lambda each: stage_requests(service, each, service.seq_len))
        draft = self._draft = pool.speculation and pool.speculation.draft
        self._layers = 1 + (1 / stage.layers if pool.speculation and not draft else 0)
        self.weights_bytes = stage.weights_bytes * self._layers
        if draft:
            (self._draft_stage,) = stage_memory(draft, Split(pool.split.tp), engine)
            self.weights_bytes += self._draft_stage.weights_bytes
        self.block_tokens, self.context_tokens = service.block_tokens, service.seq_len
        self._answer_tokens = 0 if service.model.generates else 1
        """One pass's answer is counted as a token, but takes no place in the context."""
        self._bytes = Curves(self._blocks_bytes)
        reading = request_bytes(service, stage, service.seq_len, in_flight=service.step_tokens)
        reading -= request_bytes(service, stage, service.seq_len)
        free = stage.free_bytes - (self.weights_bytes - stage.weights_bytes)
        if pool.scheduling.shares_free_memory:
            free = service.memory_share * (free + (1 - service.memory_share) * (service.part.capacity_bytes or 0))
        self.rank_bytes = max(0.0, free - reading)
        self.replica_bytes = self.rank_bytes * pool.split.dp_attention
        grown = self._bytes[2 * _LONG_BLOCKS][0] - self._bytes[_LONG_BLOCKS][0]
        self.token_bytes = grown / (_LONG_BLOCKS * self.block_tokens)
        self._sent = Curves(lambda tokens: (sequence_bytes(service, tokens),))

    def boundless(self) -> "Room":
        """For the times that requests would see if they all had room."""
        room = copy(self)
        room.rank_bytes = room.replica_bytes = _BOUNDLESS_BYTES
        room.context_tokens = 2 * MAX_SEQ_LEN
        return room

    def held_bytes(self, tokens: int) -> float:
        return self._bytes[-(-tokens // self.block_tokens)][0]

    def holds(self, tokens: int) -> bool:
        """Whether a request of so many tokens can ever run."""
        return tokens - self._answer_tokens <= self.context_tokens and self.held_bytes(tokens) <= self.rank_bytes

    @property
    def longest_tokens(self) -> int:
        """The longest request that it holds."""
        return bisect_left(range(1, self.context_tokens + 1), True, key=lambda tokens: not self.holds(tokens))

    def sent_bytes(self, tokens: int) -> float:
        """The whole model's cache of one prompt."""
        return self._sent[tokens][0]

    def requests(self, tokens: float) -> int:
        """How many requests of that length a replica holds."""
        return int(self.replica_bytes / self.held_bytes(max(1, round(tokens))))

    def _blocks_bytes(self, blocks: int) -> tuple[float]:
        tokens = blocks * self.block_tokens
        drafts = request_bytes(self._draft, self._draft_stage, tokens) if self._draft else 0
        return (max(1.0, request_bytes(self._service, self._stage, tokens) * self._layers + drafts),)
