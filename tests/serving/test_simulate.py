"""`simulate` and `validate` on real models, against recorded and published runs."""

import csv
import io
import random
import shlex
from statistics import median

import numpy as np
import pytest

import capplan
from capplan.catalogue.hardware import load_hardware
from capplan.catalogue.models import named_model
from capplan.server import pool
from capplan.serving import load_runs
from capplan.serving.load_accuracy import published_accuracy, validate_load
from capplan.serving.traces import load_trace
from core.errors import InputError
from core.serving.simulation.demand import demand_of
from core.serving.simulation.events import costs_of, run
from core.serving.simulation.pools import Served, deployment_of
from core.spec.simulation import SHAPES
from ingest import serving_seeds
from ingest.traffic_shapes import shapes
from tests.server.support import client

QWEN, DEEPSEEK, LLAMA = "Qwen/Qwen3-8B", "deepseek-ai/DeepSeek-V3", "meta-llama/Llama-3.1-70B"
FEW = {"input_len": 1000, "output_len": 100, "requests": 200}


def simulate(model=QWEN, hardware="h100-sxm", **settings):
    return capplan.simulate(model, hardware, **settings)


def trace_file(folder, rows):
    path = folder / "requests.csv"
    path.write_text("arrival_s,input_tokens,output_tokens\n" + "".join(f"{a},{i},{o}\n" for a, i, o in rows))
    return path


def test_a_seed_repeats_and_another_differs():
    first, again, other = (simulate(traffic="chat", request_rate=9, requests=200, seed=seed) for seed in (1, 1, 2))
    assert first == again and first["ttft_p99_seconds"] != other["ttft_p99_seconds"]


def test_every_shape_can_be_named():
    assert tuple(shapes()) == SHAPES


def test_kv_takes_its_means_from_the_same_simulation():
    load = {"batchsize": 24, "input_len": 1000, "output_len": 200}
    simulated, estimated = simulate(**load), capplan.kv(QWEN, "h100-sxm", **load)
    for figure in ("ttft_seconds", "tpot_seconds"):
        assert estimated[figure] == pytest.approx(simulated[figure], rel=1e-6)


@pytest.mark.parametrize(
    ("model", "settings"), [(QWEN, {}), (DEEPSEEK, {"tp": 8}), (LLAMA, {"tp": 2, "pp": 2, "input_len": 2000})]
)
def test_the_closed_form_stays_near_the_simulation(model, settings):
    settings = {"input_len": 1000, "output_len": 400} | settings
    curve = {point["requests"]: point for point in capplan.kv(model, "b200-sxm", batchsize=3, **settings)["load_curve"]}
    for clients in (1, 8, 64):
        simulated = capplan.kv(model, "b200-sxm", batchsize=clients, **settings)
        for figure, within in (("tpot_seconds", 0.12), ("output_tokens_per_second", 0.1), ("ttft_seconds", 0.35)):
            assert curve[clients][figure] == pytest.approx(simulated[figure], rel=within), (clients, figure)


def test_cost_and_energy_follow_from_the_devices_and_the_tokens():
    result, part = simulate(request_rate=10, input_len=900, output_len=100, replicas=3), load_hardware("h100-sxm").row
    assert result["output_tokens_per_second"] == pytest.approx(1000, rel=3e-3)
    assert result["usd_per_million_output_tokens"] == pytest.approx(3 * part["usd_per_hour"] / 3.6, rel=3e-3)
    assert result["kwh_per_million_tokens"] == pytest.approx(3 * 0.7 / 36, rel=3e-3)


@pytest.mark.parametrize(
    ("settings", "bottleneck"),
    [
        ({"batchsize": 8, "input_len": 16_000, "output_len": 4}, "prompts"),
        ({"batchsize": 8, "input_len": 50, "output_len": 500}, "decoding"),
        ({"batchsize": 40, "input_len": 20_000, "output_len": 300}, "cache"),
        ({"batchsize": 40, "max_num_seqs": 4}, "batch"),
    ],
)
def test_what_binds(settings, bottleneck):
    assert simulate(**settings)["bottleneck"] == bottleneck


def test_a_slow_network_binds_separate_pools():
    slow = load_hardware("h100-sxm").row | {"nic_gbps": 5}
    assert simulate(hardware=slow, prefill_replicas=1, batchsize=32, **FEW)["bottleneck"] == "link"


def test_each_pool_has_its_own_layout_accelerator_and_price():
    result = simulate(LLAMA, "h200-sxm", prefill_hardware="h100-sxm", prefill_tp=4, tp=2, replicas=3, batchsize=4)
    pools = [(each["role"], each["hardware"], each["devices"]) for each in result["pools"]]
    assert pools == [("prefill", "h100-sxm", 4), ("decode", "h200-sxm", 6)]
    assert result["usd_per_hour"] == pytest.approx(sum(load_hardware(id).row["usd_per_hour"] * n for _, id, n in pools))


def test_drafts_and_adapters_take_memory():
    plain = simulate()["pools"][0]["weights_bytes"]
    drafted = simulate(draft_model="Qwen/Qwen3-0.6B")["pools"][0]["weights_bytes"]
    assert drafted - plain == pytest.approx(2 * 0.596e9, rel=0.02)
    one, five = (simulate(lora_rank=16, lora_adapters=n)["pools"][0]["weights_bytes"] for n in (1, 5))
    assert five - one == 4 * 2 * 43_646_976, "PEFT's count for all of Qwen3-8B's matrices"


def test_what_cannot_run_is_said_and_has_no_figures(cli):
    result = simulate(LLAMA, batchsize=4)
    assert (result["fits"], result["requests"], result["tpot_seconds"], result["launch"]) == (False, 0, None, [])
    assert "No request can run" in cli("simulate", LLAMA, "h100", "--request-rate", 3).out


def test_requests_past_the_context_are_counted_as_rejected(tmp_path):
    result = simulate(trace=trace_file(tmp_path, [(0, 10, 5), (1, 10**7, 5), (2, 10, 5)]), max_ttft_ms=1000)
    assert (result["requests"], result["rejected"], result["within_limits_share"]) == (2, 1, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"requests": 10**9}, "2,000,000"),
        ({"batchsize": 2, "request_rate": 2}, "not both"),
        ({"spec_tokens": 2, "spec_accept_len": 3.5}, "spec_accept_len"),
        ({"prefix_len": 2000, "input_len": 1000}, "prefix_len"),
        ({"dp_attention": 2}, "experts"),
        ({"percentile": 0.99}, "percentile"),
        ({"lora_adapters": 3}, "lora_rank"),
        ({"only": "decode", "prefill_tp": 2}, "prefill"),
    ],
)
def test_bad_settings_are_named(settings, said):
    with pytest.raises(InputError, match=said):
        simulate(**settings)


def test_a_trace_is_scaled_saved_and_run_again_without_its_file(tmp_path, data_dir):
    path = trace_file(tmp_path, [(second, 100 + second, 20) for second in range(101)])
    result = simulate(trace=path, request_rate=10)
    assert (result["load"]["input_len"], round(result["simulated_seconds"])) == (150, 10)
    capplan.save_analysis("traced", result)
    path.unlink()
    assert capplan.rerun_analysis("traced")["other_changes"] == []


def test_rest_takes_an_uploaded_trace_and_never_a_path(tmp_path, data_dir):
    path, body = trace_file(tmp_path, [(0, 100, 20), (1, 100, 20)]), {"model": QWEN, "hardware": "h100"}
    with pool.running():
        upload = client().post("/api/upload", files={"file": (path.name, path.read_bytes())}).json()["upload_id"]
        assert client().post("/api/simulate", json=body | {"trace": upload}).json()["requests"] == 2
        assert client().post("/api/simulate", json=body | {"trace": str(path)}).status_code in (404, 422)


@pytest.mark.parametrize(
    ("engine", "flags"),
    [
        ("vllm", {"--data-parallel-size": "8", "--max-num-seqs": "64", "--enable-expert-parallel": None}),
        ("sglang", {"--tp-size": "8", "--dp-size": "8", "--max-running-requests": "512", "--ep-size": "8"}),
        ("tensorrt-llm", {"--tp_size": "8", "--ep_size": "8", "--max_batch_size": "64"}),
    ],
)
def test_each_engines_line_counts_ranks_in_its_own_way(engine, flags):
    result = simulate(DEEPSEEK, "b200-sxm", engine=engine, dp_attention=8, ep=8, max_num_seqs=64)
    words = shlex.split(result["launch"][0]["command"])
    assert {flag: value and words[words.index(flag) + 1] for flag, value in flags.items() if flag in words} == flags


def test_a_line_asks_for_no_more_context_than_the_cache_holds():
    words = shlex.split(simulate("meta-llama/Llama-3.1-8B", "rtx-4090")["launch"][0]["command"])
    held = capplan.kv("meta-llama/Llama-3.1-8B", "rtx-4090", seqlen=16)["cache_tokens"]
    assert int(words[words.index("--max-model-len") + 1]) == held < 131_072


@pytest.mark.parametrize(
    ("name", "model", "hardware", "settings", "off_by"),
    [
        ("rtx4090_llama-3.1-8b", "meta-llama/Llama-3.1-8B", "rtx-4090", {"max_num_seqs": 256}, 0.05),
        ("rtxpro6000_qwen3-32b", "Qwen/Qwen3-32B", "rtx-pro-6000-server", {"max_num_seqs": 128, "tp": 2}, 0.1),
    ],
)
def test_each_request_of_a_recorded_vllm_run_is_served_when_it_was(shared, name, model, hardware, settings, off_by):
    """With the one factor between the two runs' lengths taken out, what remains is the scheduler's error."""
    path, constants = shared / "serving" / "replays" / f"{name}.csv", serving_seeds.constants()
    demand = demand_of({}, load_trace(path).trace, None)
    served = Served(
        model=named_model(model).model, part=load_hardware(hardware).accelerator, lengths=demand.mean_lengths
    )
    deployment = deployment_of(served, settings | {"max_num_batched_tokens": 2048}, constants.engine)
    record = run(deployment, [costs_of(deployment.pools[0], constants)], demand.workload(0))
    rows = sorted(csv.DictReader(io.StringIO(path.read_text())), key=lambda row: float(row["arrival_s"]))
    first, last = (np.array([float(row[column]) for row in rows]) for column in ("first_token_s", "last_token_s"))
    factor = last.max() / max(record.done)
    assert factor == pytest.approx(1, abs=off_by)
    assert np.median(np.abs(factor * np.array(record.done) / last - 1)) < 0.01
    assert np.percentile(np.abs(factor * np.array(record.first_token) - first), 90) < 0.05 * last.max()


class TestTables:
    HEADER = "run_id;Model;Device;input_len;output_len;concurrency;tpot_mean_ms;load\n"

    def test_a_teams_table_is_predicted_and_scored_and_a_bad_row_is_named(self, tmp_path, cli):
        rows = f"a;{QWEN};H100;1000;100;4;10,5;\nb;{QWEN};H100;1000;100;4;;sideways\nc;{QWEN};Abacus;1;1;1;;\n"
        (path := tmp_path / "runs.csv").write_text(self.HEADER + rows)
        result, expected = capplan.validate(path), simulate(batchsize=4, input_len=1000, output_len=100)
        assert result["runs"][0]["tpot_seconds"] == expected["tpot_seconds"]
        assert result["errors"][0]["error"] == pytest.approx(expected["tpot_seconds"] / 0.0105 - 1)
        assert [(run["run_id"], run["reason"][:9]) for run in result["skipped"]] == [
            ("b", "load is '"),
            ("c", "The accel"),
        ]
        assert "Abacus" in cli("validate", path).out

    @pytest.mark.slow
    def test_deepseeks_production_throughput_is_met_within_a_quarter(self):
        lines = load_runs.PUBLISHED.read_bytes().splitlines(keepends=True)
        table = lines[0] + b"".join(line for line in lines if line.startswith((b"wide_ep-011", b"wide_ep-012")))
        errors = [miss["error"] for miss in validate_load("runs.csv", table)["errors"]]
        assert len(errors) == 2 and max(map(abs, errors)) < 0.25

    def test_the_recorded_errors_are_todays(self):
        """Else run `python -m scripts.fit_load`."""
        recorded = {(each.run_id, each.figure): each.ratios["in_sample"] for each in serving_seeds.load_errors()}
        small = [case for case in load_runs.published() if 0 < (case.replay.demand.arrivals.clients or 0) <= 64]
        drifts = [
            abs(case.measured[figure] / value / recorded[case.run_id, figure] - 1)
            for case in random.Random(1).sample(small, 30)
            for figure, value in case.predicted(case.replay.predict(serving_seeds.constants())).items()
        ]
        assert median(drifts) < 0.01 and max(drifts) < 0.2

    def test_the_errors_with_a_source_left_out(self):
        scores = published_accuracy()["by_deployment"]
        medians = {(each["group"], each["figure"]): each["median_error"] for each in scores if "source" in each["test"]}
        assert medians["one pool", "tpot_seconds"] < 0.11
        assert medians["split or wide", "output_tokens_per_second"] < 0.2
