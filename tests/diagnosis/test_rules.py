import json
import shutil

import pytest

from capplan.diagnosis import analyze_profile
from core.rules import rules
from tests.diagnosis import cases
from tests.diagnosis.cases import GIB, ROWS, Run, alone, together

ADD = "at::native::elementwise_kernel<add>"
COPY = "at::native::direct_copy_kernel"


def late_start(run):
    run.now += 900
    return run


FIRING = {
    "host_bound": (lambda: alone(lambda run: run.repeat(5, lambda run: run.pause(100).products(1))), 500),
    "synchronization": (lambda: alone(lambda run: run.pause(300, "cudaStreamSynchronize", "cuda_runtime")), 300),
    "data_loading": (lambda: alone(lambda run: run.pause(3000, "enumerate(DataLoader)#__next__")), 3000),
    "host_stalls": (lambda: alone(lambda run: run.pause(5000, "log_metrics")), 5000),
    "unexplained_idle": (lambda: alone(late_start), 900),
    "pipeline_bubble": (lambda: together(cases.pipeline, 2), (1700 + 3400) / 2),
    "slow_rank": (lambda: cases.data_parallel(slow=2), 1700 * 3 / 4),
    "rank_skew": (lambda: together(cases.taking_turns, 2), 400),
    "exposed_communication": (lambda: cases.data_parallel(transfer=800), 800),
    "fusion": (lambda: alone(lambda run: run.repeat(2, lambda run: run.rms_norm().products(1))), 2 * (256 - 28)),
    "slow_matrix_kernels": (lambda: alone(lambda run: run.run("slow_gemm", 1000, "aten::mm", cases.SQUARE)), 801),
    "full_precision": (lambda: alone(lambda run: run.products(1, 2400, ["float"] * 2)), 2051 - 139),
    "small_kernels": (lambda: alone(lambda run: run.repeat(80, lambda run: run.run(ADD, 4, "aten::add", [[8]]))), 320),
    "data_movement": (lambda: alone(lambda run: run.run(COPY, 400, "aten::copy_", [ROWS, ROWS])), 400),
    "slow_streaming_kernels": (lambda: alone(lambda run: run.run(ADD, 500, "aten::add", [ROWS, ROWS])), 450),
    "exposed_copies": (lambda: alone(lambda run: run.run("Memcpy HtoD", 300, cat="gpu_memcpy")), 300),
    "partly_compiled": (lambda: alone(lambda run: run.run("triton_poi_fused_add_0", 200).rms_norm()), None),
    "unsteady_steps": (lambda: alone(lambda run: run.products(10 * (run.steps == 2)), steps=5), None),
    "low_utilization": (lambda: alone(lambda run: run.pause(9000)), None),
    "memory_pressure": (lambda: cases.with_memory(77 * GIB, 78 * GIB), None),
    "memory_fragmentation": (lambda: cases.with_memory(20 * GIB, 40 * GIB), None),
    "memory_growth": (lambda: cases.with_memory(20 * GIB, 22 * GIB, growth=GIB // 4, steps=4), None),
}
"""Each rule's case, and the cost that was planted in it."""


def found(folder, **how):
    return {finding["rule"]: finding for finding in analyze_profile(folder, **how)["findings"]}


def test_every_rule_has_a_case():
    assert set(rules()) == {*FIRING, "slow_link", "fallback_kernels"}


@pytest.mark.parametrize("rule", FIRING)
def test_a_planted_fault_is_found_at_its_cost_and_counted_once(rule, tmp_path):
    make, cost = FIRING[rule]
    findings = found(cases.write(make(), tmp_path))
    assert findings[rule]["evidence"] and findings[rule]["advice"]
    assert findings[rule]["cost_us"] == (cost and pytest.approx(cost, rel=0.03))
    if cost:
        assert [name for name, finding in findings.items() if finding["cost_us"]] == [rule]


def test_a_count_of_gaps_says_that_it_is_a_mean_over_steps(tmp_path):
    stalled = alone(lambda run: run.repeat(2 + run.steps % 2, lambda run: run.pause(5000, "log").products(1)), steps=4)
    first, *_ = found(cases.write(stalled, tmp_path))["host_stalls"]["evidence"]
    assert first == "The device is idle for 12.5 ms in 2.50 such gaps in an average step."


def test_every_rule_is_quiet_on_a_healthy_run_that_has_a_little_of_everything(tmp_path):
    def step(run, rank):
        run.memory(run.host + 2, GIB, 40 * GIB, 42 * GIB).products(20).pause(20).products(20)
        run.run(ADD, 35, "aten::add", [ROWS, ROWS]).products(1).run(COPY, 25, "aten::copy_", [ROWS, ROWS]).products(1)
        run.repeat(12, lambda run: run.run(ADD, 2, "aten::add", [[8]])).run("Memcpy HtoD", 20, cat="gpu_memcpy")
        run.reduce(60 + rank, ranks=(0, 1, 2), description="mesh_dp")

    result = analyze_profile(cases.write(together(step, ranks=3, steps=4), tmp_path))
    assert (result["findings"], result["slow_ranks"], result["slow_links"]) == ([], [], [])
    assert 0.75 < result["flop_utilization"] < 0.82


def test_a_loader_on_another_thread_is_not_blamed(tmp_path):
    (run,) = alone(lambda run: run.span("user_annotation", "DataLoader", 0, 9000, tid=7).pause(1000))
    assert set(found(cases.write([run], tmp_path))) == {"host_bound"}


def test_hidden_communication_costs_nothing(tmp_path):
    run = Run(rank=0, world_size=2).each_step(lambda run: run.collective(200, 3000, launch=1).products())
    result = analyze_profile(cases.write([run], tmp_path))
    assert (result["findings"], result["step"]["overlap"]) == ([], 1)


@pytest.mark.parametrize(("core", "fires"), [("AI_CPU", True), ("AI_VECTOR_CORE", False)])
def test_kernels_on_the_control_cpu(tmp_path, core, fires):
    header = "Name,Type,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),Block Dim"
    rows = ["mm,MatMul,AI_CORE,1700000000000000.000,900,0,20", f"sort,Sort,{core},1700000000000900.000,100,0,1"]
    (tmp_path / "kernel_details.csv").write_text("\n".join([header, *rows]) + "\n")
    assert found(tmp_path).get("fallback_kernels", {}).get("cost_us") == (100 if fires else None)


@pytest.mark.parametrize("slowdown", [1, 3])
def test_a_slow_link(tmp_path, slowdown):
    cases.write_links(tmp_path, slowdown)
    costs = {rule: (finding["cost_us"], finding["ranks"]) for rule, finding in found(tmp_path).items()}
    assert costs == ({"slow_link": (pytest.approx(10_000), [1, 2])} if slowdown > 1 else {})


@pytest.mark.slow
def test_faults_planted_in_a_real_capture(shared, tmp_path):
    folder = shutil.copytree(
        shared / "profiles/ascend/llm_pp2_dp2_4rank", tmp_path / "run", copy_function=shutil.copyfile
    )
    healthy = analyze_profile(folder)
    assert (healthy["slow_ranks"], healthy["slow_links"]) == ([], [])
    steps = folder / "rank_3_ascend_pt/ASCEND_PROFILER_OUTPUT/step_trace_time.csv"
    steps.write_text(steps.read_text().replace("401131.", "521131.").replace("261498.", "141498."))
    file = folder / "rank_0_ascend_pt/ASCEND_PROFILER_OUTPUT/communication_matrix.json"
    matrix = json.loads(file.read_text())
    for name, hops in matrix["step13"]["collective"].items():
        if name.endswith("097") and "0-1" in hops:
            hops["0-1"]["Transit Time(ms)"] *= 2
    file.write_text(json.dumps(matrix))
    planted = analyze_profile(folder)
    assert planted["slow_ranks"] == [3]
    assert [(link["src"], link["dst"]) for link in planted["slow_links"]] == [(0, 1)]
    assert {"slow_rank", "slow_link"} <= {finding["rule"] for finding in planted["findings"]}
