"""Each mechanism of the scheduler on a few requests, worked out by hand. A step takes 1 s unless more is stated."""

from math import isnan

import pytest

from core.spec.deployment import Speculation
from tests.serving.stated import costs, played, pool


def times(record):
    return [pytest.approx(pair) for pair in zip(record.first_token, record.done, strict=True)]


def test_reading_the_prompt_gives_the_first_token_and_each_step_one_more():
    assert times(played([(5, 100, 1000)])) == [(6, 1005)]


def test_a_newcomer_joins_when_the_current_step_ends():
    assert times(played([(0, 10, 50), (10.2, 10, 3)])) == [(1, 50), (12, 14)]


def test_a_long_prompt_is_read_in_chunks_of_what_decoding_leaves_of_the_step():
    """One of 10 tokens goes to the running request, so 28 take four steps and not three."""
    assert times(played([(0, 1, 20), (0.5, 28, 1)], [pool(tokens=10)])) == [(1, 20), (5, 5)]


def test_an_engine_that_does_not_mix_stalls_its_running_requests():
    assert times(played([(0, 1, 20), (0.5, 28, 1)], [pool(tokens=10, engine="sglang")])) == [(1, 23), (4, 4)]


def test_an_engine_that_does_not_chunk_reads_whole_prompts():
    rows = [(0, 6, 1), (0, 6, 1), (0, 6, 1)]
    assert list(played(rows, [pool(tokens=10)]).done) == [1, 2, 2]
    assert list(played(rows, [pool(tokens=10, engine="tensorrt-llm")]).done) == [1, 2, 3]


def test_requests_past_the_limit_wait_for_a_place():
    record = played([(0, 1, 5)] * 3, [pool(requests=2)])
    assert times(record) == [(1, 5), (1, 5), (6, 10)]
    assert record.tallies[0].batch_full_seconds == 5


def test_the_youngest_is_preempted_and_reads_everything_again():
    """Two prompts of 40 grow to fill 100 in ten steps. The second then has 11 tokens, and waits for the first."""
    record = played([(0, 40, 30)] * 2, timed=[costs(cache_tokens=100)], prefix_caching=False)
    assert times(record) == [(1, 30), (1, 30 + 19)]
    assert (record.tallies[0].preemptions, record.tallies[0].read_tokens) == (1, 40 + 40 + 51)


def test_with_prefix_caching_it_reads_again_only_what_the_other_overwrote():
    record = played([(0, 40, 30)] * 2, timed=[costs(cache_tokens=100)])
    assert record.tallies[0].read_tokens == 40 + 40 + 19


def test_an_engine_that_reserves_the_whole_output_never_preempts():
    record = played([(0, 40, 30)] * 2, [pool(engine="tensorrt-llm")], [costs(cache_tokens=100)])
    assert (times(record), record.tallies[0].preemptions) == ([(1, 30), (31, 60)], 0)


@pytest.mark.parametrize("limit", [{"context": 100}, {"cache_tokens": 100}])
@pytest.mark.parametrize("clients", [None, 1])
def test_a_request_that_can_never_run_is_rejected_and_holds_nobody_up(limit, clients):
    record = played([(0, 90, 11), (0, 90, 10)], timed=[costs(**limit)], clients=clients)
    assert isnan(record.done[0]) and record.done[1] == 10


def test_a_client_sends_again_when_it_is_answered():
    """The idle engine starts on the first request alone, so the second joins a step later."""
    assert list(played([(0, 1, 3), (0, 1, 5), (0, 1, 3), (0, 1, 1)], clients=2).sent) == [0, 0, 3, 6]


def test_a_reply_is_late_by_the_prompts_intake_and_by_the_steps_that_the_host_runs_apart():
    timed = costs(step=2)._replace(intake_seconds=0.01, lag_steps=1.5)
    assert times(played([(0, 100, 11)], timed=[timed])) == [(2 + 1 + 3, 22 + 1 + 3)]


def test_a_drafting_step_gains_its_accepted_tokens():
    assert times(played([(0, 1, 101)], [pool(speculation=Speculation(3, 2.5))])) == [(1, 41)]


class TestPrefixes:
    A, B, C = (1, 2, 3), (4, 5, 6), (7, 8, 9)

    def read(self, prefixes, replicas=1, cache_tokens=10**6, **changes):
        rows = [(10 * number, 35, 1) for number in range(len(prefixes))]
        record = played(rows, [pool(replicas=replicas)], [costs(cache_tokens=cache_tokens)], prefixes, **changes)
        return record.tallies[0].read_tokens

    def test_only_the_blocks_after_the_shared_ones_are_read(self):
        assert self.read([self.A, self.A, (1, 2, 10)]) == 35 + 5 + 15
        assert self.read([self.A, self.A], prefix_caching=False) == 70

    def test_the_least_recently_used_go_first(self):
        """The cache holds two prompts, so C pushes out B, and not A, which was used again."""
        assert self.read([self.A, self.B, self.A, self.C, self.A], cache_tokens=80) == 3 * 35 + 2 * 5
        assert self.read([self.A, self.B, self.C, self.A], cache_tokens=70) == 4 * 35

    @pytest.mark.parametrize(("router", "misses"), [("round-robin", 4), ("prefix-aware", 2)])
    def test_a_router_that_knows_the_prefixes_keeps_each_on_one_replica(self, router, misses):
        assert self.read([self.A, self.A, self.B, self.B] * 2, 2, router=router) == misses * 30 + 8 * 5


@pytest.mark.parametrize(("router", "done"), [("round-robin", 101), ("least-loaded", 11)])
def test_the_least_loaded_router_passes_a_busy_replica_over(router, done):
    record = played([(0, 1, 100), (0, 1, 1), (10, 1, 1)], [pool(requests=1, replicas=2)], router=router)
    assert record.done[2] == done


class TestDataParallelRanks:
    def test_they_read_their_prompts_side_by_side(self):
        assert list(played([(0, 10, 1)] * 4, [pool(tokens=10, ranks=4)], [costs(token=0.1)]).done) == [2] * 4

    def test_an_aligning_engine_holds_prompts_until_each_rank_should_have_one_or_patience_ends(self):
        """It takes three prompts on average until both of two ranks have drawn one."""
        aligning = [pool(ranks=2, scheduling={"aligning_steps": 50})]
        assert played([(0, 1, 500), (10, 1, 1), (20, 1, 1)], aligning).done[1] == 61
        assert played([(0, 1, 500), (10, 1, 1), (20, 1, 1), (30, 1, 1)], aligning).done[1] == 31


class TestTwoPools:
    POOLS = pool(role="prefill"), pool(role="decode")

    def test_the_first_token_comes_when_the_cache_has_crossed(self):
        assert times(played([(0, 100, 10)], self.POOLS, [costs(link=50), costs(step=2)])) == [(3, 3 + 18)]

    def test_caches_queue_for_the_link(self):
        record = played([(0, 100, 2)] * 3, self.POOLS, [costs(link=50), costs(step=0.001)])
        assert (list(record.first_token), record.link_seconds) == ([3, 5, 7], 6)

    def test_prompts_do_not_stall_decoding(self):
        rows = [(0, 1, 50), (5, 1000, 2)]
        assert played(rows, self.POOLS, [costs(token=0.1), costs()]).done[0] == pytest.approx(1.1 + 49)
