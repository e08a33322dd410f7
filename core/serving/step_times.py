"""The time of an engine step for any mix of prompt chunks and decoding requests.

Attention depends on each request's context, and every other operator on the step's tokens alone. So the operators
are timed once for a few sizes, and a step adds up what it reads from those tables.
"""

from collections import Counter
from collections.abc import Sequence

from core.ops.graph import Block, Op
from core.ops.tape import share
from core.serving.constants import Constants
from core.serving.passes import decoder_stages, engine_pass
from core.serving.steps import Steps
from core.serving.tables import Curves, Surface
from core.spec.deployment import Pool
from core.spec.precision import BYTES
from core.spec.serving import Split

Chunk = tuple[int, int]
"""(tokens of one prompt that the step reads, tokens of it that are in the cache already)."""
_FULL_STEP_TOKENS = 2048
"""Short chunks share one attention kernel, so each is timed as a part of this many tokens."""
_NO_PROMPTS = 0, 0, 0, 0.0


class StepTimes:
    """Of one replica of `pool`."""

    def __init__(self, pool: Pool, constants: Constants) -> None:
        self._steps = Steps(pool.service, pool.split, constants)
        self._service, self._split, self._engine = pool.service, pool.split, constants.engine
        self._layers = pool.service.model.main.layer_count
        self._overlaps = pool.overlapping
        self._hidden_share = constants.efficiency.exchange_overlap
        self._drafted = pool.speculation.tokens if pool.speculation else 0
        draft = pool.speculation and pool.speculation.draft
        self._draft = draft and StepTimes(Pool(service=draft, split=Split(pool.split.tp)), constants)
        launch_us = self._engine.compiled_kernel_us if pool.scheduling.compiled else self._engine.eager_kernel_us
        ops = [(op, count) for block, count in self._blocks(1, 1, 0).items() for op in block.ops]
        launches = sum(count for op, count in ops for work in op.forward if work.kernels or work.collective)
        self._launch_seconds, self._graph_tokens = launches * launch_us * 1e-6, pool.scheduling.graph_tokens
        waits = self._drafted and not pool.scheduling.drafts_ahead
        self._host_us = (0 if pool.scheduling.hides_host else self._layers * self._engine.layer_host_us) + (
            self._engine.draft_host_us if waits else 0
        )
        self._encoding_seconds = self._steps.encoding_seconds()
        self._rows = Curves(self._rows_seconds)
        self._decoding = Surface(self._decode_attention_seconds, shortest_bits=8)
        self._reading = Surface(self._prompt_token_attention_seconds, shortest_bits=11)

    def seconds(self, decoding: int, context_tokens: int, ranks: Sequence[Sequence[Chunk]] = ()) -> float:
        """`decoding` requests of that mean context each advance, and each of `ranks` reads its chunks.

        Data-parallel ranks step together, so attention waits for the busiest, while the experts get the mean. A
        pipeline runs the work as one group for each stage. Encoding a request's media is spread over its prompt.
        """
        dp, pp, engine = self._split.dp_attention, self._split.pp, self._engine
        busiest, total, prompts, attention = self._prompts(ranks) if ranks else _NO_PROMPTS
        each, groups = -(-decoding // dp), 1
        if pp > 1:
            groups = min(pp, max(each, share(busiest, self._service.step_tokens)))
            each, busiest, total, prompts = (share(count, groups) for count in (each, busiest, total, prompts))
            attention /= groups
        rows = each * (1 + self._drafted)
        attending = self._decoding.at(each, context_tokens) if each else 0.0
        layers = self._layers_seconds(rows + busiest, rows - -total // dp, attention + attending)
        head = self._rows[rows + prompts][3]
        seconds = layers + head
        if pp > 1:
            width_bytes = self._service.model.main.width * BYTES[self._service.precision.compute]
            send = self._steps.next_stage.seconds("send", (rows + busiest) * width_bytes)
            slowest = layers * share(self._layers, pp) / self._layers + head + send
            seconds = max(seconds + (pp - 1) * send, groups * slowest)
        if self._drafted:
            seconds += self._draft_seconds(each, context_tokens, ranks, attending)
        if prompts:
            seconds = max(seconds, self._launch_seconds if rows + busiest > self._graph_tokens else 0.0)
            seconds += self._encoding_seconds * busiest * groups / self._service.input_tokens
        return seconds + (self._host_us + (each + prompts) * engine.sequence_us) * 1e-6

    def _prompts(self, ranks: Sequence[Sequence[Chunk]]) -> tuple[int, int, int, float]:
        """(most tokens of a rank, all tokens, most prompts of a rank, longest attention of a rank)."""
        busiest, total, prompts, longest = _NO_PROMPTS
        for chunks in ranks:
            tokens, attention = 0, 0.0
            for size, past in chunks:
                tokens += size
                attention += size * self._reading.at(size, past)
            busiest, prompts, longest = max(busiest, tokens), max(prompts, len(chunks)), max(longest, attention)
            total += tokens
        return busiest, total, prompts, longest

    def _layers_seconds(self, own_rows: int, expert_rows: int, attention_seconds: float) -> float:
        """Two overlapped halves read the weights twice, so an engine splits a step only where that gains."""
        _, experts, traffic, _ = self._rows[expert_rows]
        whole = attention_seconds + self._rows[own_rows][0] + experts + traffic
        if not self._overlaps or expert_rows < 2:
            return whole
        _, experts, traffic, _ = self._rows[share(expert_rows, 2)]
        kernels = attention_seconds / 2 + self._rows[share(own_rows, 2)][0] + experts
        return min(whole, 2 * (kernels + traffic - self._hidden_share * min(kernels, traffic)))

    def _draft_seconds(
        self, decoding: int, context_tokens: int, ranks: Sequence[Sequence[Chunk]], attention_seconds: float
    ) -> float:
        """The draft runs once for each drafted token, and reads the prompts too."""
        if self._draft:
            later = (self._drafted - 1) * self._draft.seconds(decoding, context_tokens) if decoding else 0.0
            return self._draft.seconds(decoding, context_tokens, ranks[:1]) + later
        seconds = 0.0
        if ranks:
            busiest, _, _, attention = self._prompts(ranks)
            seconds += (sum(self._rows[busiest][:3]) + attention) / self._layers
        if decoding:
            *layers, head = self._rows[decoding]
            one = (sum(layers) + attention_seconds) / self._layers + head
            seconds += self._drafted * one
        return seconds

    def _blocks(self, batch: int, tokens: int, past_tokens: int) -> Counter[Block]:
        run = engine_pass(self._service, self._split, batch=batch, tokens=tokens, past_tokens=past_tokens)
        counts = Counter[Block]()
        for block, count in decoder_stages(self._service.model, run)[0]:
            counts[block] += count
        return counts

    def _rows_seconds(self, rows: int) -> tuple[float, ...]:
        """(a rank's own operators but attention, the routed experts, the traffic to those, the head)."""
        parts = [0.0] * 4
        for block, count in self._blocks(rows, 1, 0).items():
            for op in (op for op in block.ops if not _attends(op)):
                for work, seconds in self._steps.timed(op, rows):
                    travels = work.collective and work.collective.group != "tp"
                    parts[3 if block.role == "head" else 2 if travels else "routed" in op.modules] += seconds * count
        return tuple(parts)

    def _decode_attention_seconds(self, requests: int, context_tokens: int) -> float:
        """Drafted tokens are more queries on the same keys."""
        queries = 1 + self._drafted
        return sum(
            count
            * self._steps.work_seconds(
                op, work._replace(flops=work.flops * queries, heads_per_key=work.heads_per_key * queries)
            )
            for op, count in self._attention(requests, 1, context_tokens)
            for work in op.forward
        )

    def _prompt_token_attention_seconds(self, tokens: int, past_tokens: int) -> float:
        batch = max(1, _FULL_STEP_TOKENS // tokens)
        ops = self._attention(batch, tokens, past_tokens)
        return sum(count * self._steps.work_seconds(op, work) for op, count in ops for work in op.forward) / (
            batch * tokens
        )

    def _attention(self, batch: int, tokens: int, past_tokens: int) -> list[tuple[Op, int]]:
        blocks = self._blocks(batch, tokens, past_tokens).items()
        return [(op, count) for block, count in blocks for op in block.ops if _attends(op)]


def _attends(op: Op) -> bool:
    """Whether the operator's work depends on the context, or on the number of sequences."""
    return op.cache is not None or "core_attn" in op.modules
