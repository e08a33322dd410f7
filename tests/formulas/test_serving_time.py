"""An engine's steps on the toy model, in milliseconds.

Unless a test says otherwise every kernel takes 1 ms. A layer runs 6 (four products, attention and the activation: the
residuals' adds are fused), and the embedding and the head 1 each, so a step takes 26 ms. A token between layers is
2 kB, which crosses a link in the node in 0.002 ms. Prompts have 1,000 tokens and outputs 100.
"""

from dataclasses import replace

import numpy as np
import pytest

from core.serving.routing import Routing
from core.serving.step_times import StepTimes
from core.serving.steps import Steps
from core.spec.deployment import ENGINES, Pool, Speculation
from core.spec.link_curves import ExchangeKernel, LinkCurves
from core.spec.precision import SERVED_FORMATS
from core.spec.recipe import Adapter
from core.spec.serving import Split
from tests.formulas.toy import ATTENTION, EXPERTS, MB, MLP, accelerator, exactly, model
from tests.formulas.toy_serving import constants, service


def steps(split=None, served=None, **changes):
    return Steps(served or service(), split or Split(), constants(**changes))


def parts_ms(step):
    return {name: seconds * 1000 for name, seconds in step.parts.items() if seconds}


class TestDecode:
    def test_kernels_and_the_hosts_time_for_each_request(self):
        step = steps(sequence_us=30, layer_host_us=100).decode(50)
        assert parts_ms(step) == exactly({"matmul": 17, "attention": 4, "other_kernels": 5, "host": 1.5 + 0.4})
        assert step.seconds == exactly(0.0279)

    def test_a_step_reads_every_weight_once_and_each_requests_cache(self):
        """At 1 MB a millisecond. Half-way through its output a request has 1,050 tokens of 800 bytes a layer."""
        memory_bound = service(part=accelerator(bytes_per_s=1e9))
        parts = parts_ms(steps(served=memory_bound, graph_kernel_us=0).decode(5))
        weights = 4 * (1400 + 1000 + 2500 + 2500) * 1000 + 4000 * 1000
        in_and_out = 4 * (2400 + 2000 + 3500 + 3500) + 5000
        assert parts["matmul"] == exactly(2 * (weights + 5 * in_and_out) / MB)
        assert parts["attention"] == exactly(4 * 5 * (1050 * 800 + 2 * 2400) / MB)

    @pytest.mark.parametrize("skew", [0, 1.5])
    def test_a_step_reads_as_many_experts_as_a_router_with_favourites_picks(self, skew):
        """Against drawn routers: 32 tokens pick 2 of 256 experts, each of which is 10 MB in each of four layers."""
        chance, picked = np.random.default_rng(0), []
        for _ in range(400):
            liked = chance.gamma(1 / skew, size=256) if skew else np.ones(256)
            picked.append(len(set(chance.choice(256, 64, p=liked / liked.sum()))))
        served = service(model(replace(EXPERTS, count=256)), accelerator(bytes_per_s=1e9))
        one, many = (steps(None, served, router_skew=skew).decode_traffic(n)[1] for n in (1, 32))
        assert 2 + (many - one) / (4 * 10 * MB) == pytest.approx(np.mean(picked), rel=0.04)

    def test_the_bound_of_a_step(self):
        """Two stages run three requests each. The terms are products, attention, then the pointwise kernels."""
        flops, moved, seconds = steps(Split(pp=2), service(part=accelerator(bytes_per_s=1e9))).decode_traffic(6)
        assert flops == exactly(3 * (2 * 33.6e6 + 4 * 4 * 1000 * 1051 + 4 * 2500))
        assert moved == exactly(2 * (33.6e6 + 3 * 50_600) + 4 * 3 * (1050 * 800 + 4800) + 3 * 2 * (2000 + 4 * 9000))
        assert seconds == exactly(moved / 1e9)

    def test_the_layers_products_slow_down_when_they_widen_their_weights(self):
        widened = steps(served=service(weight_format=SERVED_FORMATS["int4"]), widening_slowdown=1.5)
        assert parts_ms(widened.decode(1))["matmul"] == exactly(16 * 1.5 + 1)

    def test_quantising_a_products_input_takes_no_kernel_of_its_own(self):
        narrow = service(weight_format=SERVED_FORMATS["fp8"])
        assert steps(served=narrow).decode(1).seconds == exactly(0.026)

    def test_attention_computes_in_the_type_of_an_8_bit_cache_only_while_it_decodes(self):
        """The toy part is twice as fast in fp8."""
        part = accelerator(flops_per_s=1e12)
        wide, narrow = (
            steps(None, service(part=part, cache_dtype=each), graph_kernel_us=0) for each in ("bf16", "fp8")
        )
        assert narrow.decode(8).parts["attention"] == exactly(wide.decode(8).parts["attention"] / 2)
        assert narrow.step(1, 512, 0).parts["attention"] == exactly(wide.step(1, 512, 0).parts["attention"])


class TestTheBusiestRank:
    """Against drawn routers, in which each token picks 4 of 128 experts."""

    def drawn(self, tokens, ranks, skew):
        """The rows of each expert, by draw and rank."""
        chance = np.random.default_rng(0)
        liked = chance.gamma(1 / skew, size=(500, 128)) if skew else np.ones((500, 128))
        return chance.multinomial(4 * tokens, liked / liked.sum(axis=1, keepdims=True)).reshape(500, ranks, -1)

    @pytest.mark.parametrize(("tokens", "ranks", "skew"), [(64, 8, 0), (64, 4, 1), (4096, 8, 1), (1024, 16, 0.3)])
    def test_its_rows(self, tokens, ranks, skew):
        rows = self.drawn(tokens, ranks, skew).sum(axis=2)
        assert Routing(128, 4, ranks, skew, 9).busiest_share(tokens) == pytest.approx(
            rows.max(axis=1).mean() / rows.mean(), rel=0.04
        )

    @pytest.mark.parametrize(("tokens", "ranks", "skew"), [(8, 8, 0), (32, 4, 1), (256, 8, 1)])
    def test_the_experts_that_it_reads(self, tokens, ranks, skew):
        read = (self.drawn(tokens, ranks, skew) > 0).sum(axis=2).max(axis=1).mean()
        assert Routing(128, 4, ranks, skew, 9).experts_read(tokens) == pytest.approx(read, rel=0.05)

    def test_a_balancer_caps_the_lasting_surplus_and_one_rank_has_none(self):
        assert Routing(128, 4, 8, 1, 0.2).busiest_share(10**9) == pytest.approx(1.2)
        assert Routing(128, 4, 1, 1, 0.2).busiest_share(3) == 1

    def test_the_step_waits_for_its_products(self):
        """At 1 TFLOP/s, each of a token's two experts takes 10 microseconds, and two ranks share them."""
        served = service(model(EXPERTS, layers=1, vocab=4000), accelerator(flops_per_s=1e12))
        even, uneven = (
            Steps(served, Split(tp=2, ep=2), constants({"expert_imbalance": most}, graph_kernel_us=0, router_skew=4))
            for most in (0, 0.2)
        )
        extra = uneven.decode(10**6).parts["matmul"] - even.decode(10**6).parts["matmul"]
        assert extra == pytest.approx(0.2 * 10**6 * 10e-6, rel=0.01)


class TestAcrossDevices:
    @pytest.mark.parametrize(
        ("links", "speed", "latency"),
        [
            ({"devices_per_node": 4}, 1, 2 * 0.003),
            ({"topology": "pcie"}, 0.5, 0.02),
            ({"devices_per_node": 2}, 0.2, 2 * 0.003 + 0.05),
        ],
    )
    def test_tensor_parallelism_all_reduces_after_the_embedding_and_each_branch(self, links, speed, latency):
        """Fifty tokens are 0.1 MB. The engine's own quick all-reduce does not run over PCIe."""
        step = steps(
            Split(tp=4), service(part=accelerator(links=links)), graph_collective_us=3, graph_network_us=50
        ).decode(50)
        assert parts_ms(step)["tp_communication"] == exactly(9 * 2 * (0.75 * 0.1 / speed + latency))

    def test_a_pair_of_pcie_cards_reaches_only_a_share_of_the_timed_link(self):
        served = service(part=accelerator(links={"topology": "pcie"}))
        pair = steps(Split(tp=2), served, pcie_pair_share=0.625).decode(50)
        assert parts_ms(pair)["tp_communication"] == exactly(9 * 2 * (0.5 * 0.1 / 0.625 + 0.02))
        assert steps(Split(tp=4), served, pcie_pair_share=0.625).decode(50) == steps(Split(tp=4), served).decode(50)

    @pytest.mark.parametrize(("link_share", "ms"), [(1, 0.75 * 2), (0.5, 0.75 * 2 / 0.5), (0.1, 3 * 2)])
    def test_tokens_are_sent_to_their_experts_or_gathered_by_every_rank_if_that_is_quicker(self, link_share, ms):
        """Each of four ranks has 1,000 tokens, or 2 MB, which pick one expert each, are sorted, and come back."""
        links = {"curves": LinkCurves(pass_us=0, kernels={"deepep": ExchangeKernel(link_share=link_share)})}
        served = service(model(replace(EXPERTS, active=1), layers=1, vocab=4000), accelerator(links=links))
        parts = parts_ms(steps(Split(ep=4, dp_attention=4), served, routing_us=100).decode(1000))
        busiest = Routing(8, 1, 4, 0, 0).busiest_share(4000)
        assert parts["ep_communication"] == pytest.approx(2 * (ms * busiest + 0.1))

    def test_a_pipeline_runs_a_group_of_requests_on_each_stage_at_the_pace_of_the_slowest(self):
        """Groups of 25. The first stage has the embedding, a layer and a send, and the last sends nothing."""
        step, send = steps(Split(pp=4), sequence_us=40).decode(100), 0.05 + 0.02
        assert parts_ms(step)["pp_communication"] == exactly(3 * send)
        assert (step.slowest_stage_seconds * 1000, step.seconds * 1000) == exactly((7 + send, 4 * (7 + send) + 1))
        assert sum(step.parts.values()) == exactly(step.seconds)

    def test_the_slowest_stage_need_not_be_the_first(self):
        """Of four layers, the middle stage of three gets two."""
        assert steps(Split(pp=3)).decode(1).slowest_stage_seconds * 1000 == exactly(12 + 0.022)

    def test_a_lone_request_waits_for_no_other_group(self):
        assert steps(Split(pp=4)).decode(1).seconds * 1000 == exactly(26 + 3 * 0.022)

    def test_stages_in_different_nodes_send_through_the_card(self):
        step = steps(Split(tp=2, pp=2), service(part=accelerator(links={"devices_per_node": 2}))).decode(100)
        assert parts_ms(step)["pp_communication"] == exactly(0.1 / 0.1 + 0.02)


def step_times(split=None, served=None, efficiency=None, pool=None, **changes):
    one = Pool(service=served or service(), split=split or Split(), **pool or {})
    return StepTimes(one, constants(efficiency, **changes))


class TestMixedSteps:
    @pytest.mark.parametrize("split", [Split(), Split(tp=2), Split(pp=2)])
    @pytest.mark.parametrize("requests", [1, 6, 37])
    def test_the_tables_give_a_decoding_step_the_time_of_its_operators(self, split, requests):
        served = service(part=accelerator(flops_per_s=1e12, bytes_per_s=1e10))
        direct = steps(split, served, sequence_us=30, layer_host_us=125).decode(requests).seconds
        assert step_times(split, served, sequence_us=30, layer_host_us=125).seconds(requests, 1050) == pytest.approx(
            direct, rel=0.03
        )

    def test_running_requests_ride_along_on_the_weights_that_a_prompt_reads(self):
        """At 1 MB a millisecond the weights take 67 ms, and are read once."""
        times = step_times(served=service(part=accelerator(bytes_per_s=1e9)), graph_kernel_us=0)
        apart = times.seconds(4, 256) + times.seconds(0, 0, [[(4, 0)]])
        assert apart - times.seconds(4, 256, [[(4, 0)]]) == pytest.approx(0.0672, rel=0.01)

    @pytest.mark.parametrize("chunks", [1, 3, 48])
    def test_chunking_changes_no_flop_of_attention(self, chunks):
        """At 1 TFLOP/s. A prompt of n tokens has n(n + 1)/2 pairs, at 4 * 1,000 FLOPs a pair in each layer."""
        served, size = service(part=accelerator(flops_per_s=1e12)), 12_288 // chunks
        slow, fast = (
            sum(times.seconds(0, 0, [[(size, size * number)]]) for number in range(chunks))
            for times in (step_times(None, served, {"attention_factor": share}) for share in (0.5, 1))
        )
        assert slow - fast == pytest.approx(4 * 4000 * 12_288 * 12_289 / 2 / 1e12, rel=1e-3)

    @pytest.mark.parametrize(("engine", "ms"), [("sglang", 78), ("tensorrt-llm", 52), ("vllm", 52)])
    def test_a_step_with_prompts_takes_at_least_the_time_to_launch_its_26_kernels(self, engine, ms):
        times = step_times(pool={"scheduling": ENGINES[engine]}, eager_kernel_us=3000, compiled_kernel_us=2000)
        assert (times.seconds(0, 0, [[(513, 0)]]), times.seconds(8, 100)) == exactly((ms / 1000, 0.026))

    def test_vllm_replays_a_step_of_up_to_512_tokens_from_graphs(self):
        slow_host, no_host = step_times(compiled_kernel_us=2000), step_times()
        assert slow_host.seconds(12, 100, [[(500, 0)]]) == no_host.seconds(12, 100, [[(500, 0)]]) < 0.052
        assert slow_host.seconds(13, 100, [[(500, 0)]]) == exactly(0.052)

    def test_each_drafted_token_costs_a_layer_and_the_head(self):
        """The embedding's kernel is spread over the four layers."""
        assert step_times(pool={"speculation": Speculation(2, 2.0)}).seconds(1, 100) == exactly(0.026 + 2 * 0.00725)

    def test_a_draft_model_runs_once_for_each_drafted_token(self):
        draft = service(model(ATTENTION, MLP, layers=1, vocab=4000))
        assert step_times(pool={"speculation": Speculation(3, 2.0, draft)}).seconds(1, 100) == exactly(
            0.026 + 3 * 0.008
        )

    def test_each_adapter_in_a_batch_is_read(self):
        """Rank 8 on the two matrices of four MLPs is 4 * 2 * 8 * 3,500 * 2 bytes, at 1 MB a millisecond."""
        lora = {"part": accelerator(bytes_per_s=1e9), "adapter": Adapter(rank=8, targets=frozenset({"up", "down"}))}
        one, five = (step_times(served=service(**lora, adapters=n), graph_kernel_us=0).seconds(8, 100) for n in (1, 5))
        assert five - one == exactly(4 * 448_000 / 1e9)

    def test_data_parallel_ranks_each_attend_for_their_own_requests(self):
        """Each of four ranks reads the cache of two of the eight: 800 bytes a token, in one layer."""
        served = service(model(ATTENTION, EXPERTS, layers=1, vocab=4000), accelerator(bytes_per_s=1e9))
        times = step_times(Split(ep=4, dp_attention=4), served, graph_kernel_us=0)
        assert times.seconds(8, 2000) - times.seconds(8, 1000) == exactly(2 * 1000 * 800 / 1e9)

    def test_two_halves_hide_the_experts_traffic_behind_each_other(self):
        served = service(model(ATTENTION, EXPERTS, layers=1, vocab=4000), accelerator(flops_per_s=1e12))
        split, ranks = Split(ep=4, dp_attention=4), [[(2048, 0)]] * 4
        whole, halves, unhidden = (
            step_times(split, served, {"exchange_overlap": share}, {"overlaps_batches": on}, graph_kernel_us=0).seconds(
                0, 0, ranks
            )
            for on, share in ((False, 1), (True, 1), (True, 0))
        )
        assert halves < 0.9 * whole and unhidden == exactly(whole)
