import gzip
import json
import random
import re

import pytest

from capplan.kinds.profile_summary.run import summarize_profile
from capplan.profiles.queries import profile_memory, profile_timeline, query_profile
from ingest.profiles.frame import json_pieces, trace_json
from tests.profiles.traces import ALL_REDUCE, EPOCH_US, Trace, training

TIMES = ("span_us", "compute_us", "communication_us", "exposed_communication_us", "idle_us")


def codes(result):
    return {row["code"]: row["count"] for row in result["data_quality"] if row["level"] == "warning"}


def test_steps_run_from_their_first_work_to_the_next_steps(tmp_path):
    path = training(3).write(tmp_path / "trace.json.gz")
    result = summarize_profile(path)
    (rank,) = result["ranks"]
    assert result["warnings"] == []
    assert [step["step_us"] for step in rank["steps"]] == [750, 750, 700]
    assert [step["idle_us"] for step in rank["steps"]] == [50, 50, 0]
    assert (rank["kernel_count"], rank["compute_us"], rank["exposed_communication_us"]) == (9, 1500, 600)
    first = summarize_profile(path, max_steps=2)
    assert len(first["ranks"][0]["steps"]) == 2
    assert [(row["name"], row["calls"], row["kind"]) for row in first["top_kernels"]] == [
        ("gemm", 2, "matmul"),
        (ALL_REDUCE, 2, "collective"),
        ("rms_norm", 2, "norm"),
    ]
    (collective,) = query_profile(
        path, "SELECT operation, size_bytes, ranks FROM collectives JOIN process_groups USING (group_id) WHERE step = 2"
    )
    assert collective == {"operation": "all_reduce", "size_bytes": 2**21, "ranks": [0, 1]}


def test_work_belongs_to_the_step_that_launched_it_not_the_one_it_ran_in(tmp_path):
    trace = Trace().step(7, 100, 50).step(8, 150, 50).kernel("earlier", 90, 40)
    trace.kernel("a", 140, 100, launch=110).kernel("b", 240, 30, launch=120).kernel("c", 300, 20, launch=160)
    (rank,) = summarize_profile(trace.write(tmp_path / "trace.json"))["ranks"]
    assert [(step["step"], step["step_us"], step["compute_us"]) for step in rank["steps"]] == [
        (7, 160, 130),
        (8, 20, 20),
    ]
    assert rank["span_us"] == 230


def test_times_agree_with_counting_every_microsecond(tmp_path):
    draw, trace, busy = random.Random(1), Trace(), {"compute": set(), "communication": set(), "copy": set()}
    for index in range(150):
        what, start, length = draw.choice(list(busy)), draw.randrange(3000), draw.randrange(1, 40)
        name, cat = ALL_REDUCE if what == "communication" else "k", "gpu_memcpy" if what == "copy" else "kernel"
        trace.kernel(name, start, length, stream=index, cat=cat)
        busy[what].update(range(start, start + length))
    every = set.union(*busy.values())
    span = max(every) + 1 - min(every)
    (rank,) = summarize_profile(trace.write(tmp_path / "trace.json"))["ranks"]
    exposed = busy["communication"] - busy["compute"]
    counted = [span, len(busy["compute"]), len(busy["communication"]), len(exposed), span - len(every)]
    assert [rank[key] for key in TIMES] == counted
    assert rank["exposed_copy_us"] == len(busy["copy"] - busy["compute"] - exposed)


def test_epoch_times_keep_their_nanoseconds(tmp_path):
    text = Trace().kernel("a", 1, 0.003).kernel("b", 2, 1).kernel("c", 3, 1).text()
    for offset, fraction in ((1, ".001"), (2, ".13"), (3, ".9996")):
        text = text.replace(str(EPOCH_US + offset), f"{EPOCH_US + offset}{fraction}")
    (tmp_path / "trace.json").write_text(text)
    rows = query_profile(
        tmp_path / "trace.json",
        f"SELECT start_ns - {EPOCH_US}000 AS at, end_ns - start_ns AS ns FROM device_events ORDER BY 1",
    )
    assert [tuple(row.values()) for row in rows] == [(1001, 3), (2130, 1000), (4000, 1000)]


@pytest.mark.parametrize(
    ("base_us", "fraction"), [(EPOCH_US, ""), (EPOCH_US, ".001"), (2**43 - 100, ".999"), (2**44, ".001"), (4000, ".5")]
)
def test_a_long_trace_keeps_its_nanoseconds_however_it_counts(tmp_path, base_us, fraction):
    trace = Trace()
    for at in range(30):
        trace.kernel("k", at, 0.5)
    text = trace.text()
    for at in range(30):
        text = text.replace(str(EPOCH_US + at), f"{base_us + at}{fraction}")
    (tmp_path / "trace.json").write_text(text)
    rows = query_profile(tmp_path / "trace.json", "SELECT start_ns FROM device_events ORDER BY 1")
    assert [row["start_ns"] for row in rows] == [int(f"{base_us + at}{fraction[1:]:0<3}") for at in range(30)]


def test_a_kernel_leads_to_its_operator_phase_and_python_frame(tmp_path):
    trace = Trace()
    trace.header = {"notes": "long enough to hide the trace's own keys " * 2000}
    trace.python("train.py(10): step", 0, 9).kernel("gemm", 20, 5, launch=2, op="aten::mm", shapes=[[2, 3]])
    trace.op("autograd::engine::evaluate_function: MmBackward0", 10, 8).kernel("k", 30, 5, launch=12, op="aten::mul")
    rows = query_profile(
        trace.write(tmp_path / "trace.json"),
        """SELECT l.kind, l.op_name, l.input_shapes, l.phase, frame.name[:18] FROM launches l
           JOIN host_tree t ON t.id = l.op_id JOIN host_ops frame ON frame.id = t.parent_id ORDER BY l.start_ns""",
    )
    assert [tuple(row.values()) for row in rows] == [
        ("matmul", "aten::mm", "[[2,3]]", "forward", "train.py(10): step"),
        ("elementwise", "aten::mul", None, "backward", "autograd::engine::"),
    ]


def test_a_jobs_top_kernel_is_summed_over_its_ranks_and_need_not_lead_on_any(tmp_path):
    for rank, own in enumerate(("first", "second")):
        trace = Trace(rank, 2).kernel(own, 10, 60, launch=1).kernel("both", 70, 40, launch=2)
        trace.write(tmp_path / f"rank{rank}.json")
    result = summarize_profile(tmp_path, top=1)
    tops = [
        (row["name"], row["total_us"], row["share"]) for of in (*result["ranks"], result) for row in of["top_kernels"]
    ]
    assert tops == [("first", 60, 0.6), ("second", 60, 0.6), ("both", 80, 0.4)]


def test_each_repair_is_counted_in_a_trace_of_many_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", 700)
    monkeypatch.setattr(trace_json, "BATCH_PIECES", 2)
    trace = training(4).python("PATH", 0, 5).python("CONTROL", 0, 4).python("BYTES", 0, 3).python("QUOTE", 0, 2)
    trace.copy(10, 1, launch=2).span(
        "cpu_op", "nested", 0, 1, args={"list": [{"name": "x"}, {"name": "y"}], "v": "BLANK"}
    )
    trace.span("cpu_op", "HOPELESS", 0, 1).op("last", 0, 1)
    damaged = trace.text().encode()
    for sound, faulty in (
        (b"PATH", rb"C:\new\site\a.py"),
        (b"CONTROL", b"a\x01b"),
        (b"BYTES", b"a\xffb"),
        (b"QUOTE", b'{"a": "1", "b": "2"}(3): f'),
        (b'"BLANK"', b""),
        (b'"bytes": 1024', b'"bytes": 1024, "memory bandwidth (GB/s)": -nan'),
        (b'"HOPELESS"', b"@@"),
    ):
        damaged = damaged.replace(sound, faulty)
    (tmp_path / "trace.json").write_bytes(damaged)
    result = summarize_profile(tmp_path / "trace.json")
    faults = (
        "backslash",
        "control_character",
        "bad_utf8",
        "raw_quote",
        "missing_value",
        "bare_number",
        "skipped_event",
    )
    assert codes(result) == dict.fromkeys(faults, 1)
    assert [step["step_us"] for step in result["ranks"][0]["steps"]] == [750, 750, 750, 700]
    names = {row["name"] for row in query_profile(tmp_path / "trace.json", "SELECT name FROM host_ops")}
    assert {r"C:\new\site\a.py", "a\x01b", '{"a": "1", "b": "2"}(3): f', "nested", "last"} <= names


@pytest.mark.parametrize("packed", [False, True])
def test_a_cut_off_trace_keeps_its_whole_events(tmp_path, packed):
    text = training(3).text().encode()
    cut = text[: text.rindex(b'"rms_norm"') + 30]
    (tmp_path / "trace").write_bytes(gzip.compress(cut)[:-8] if packed else cut)
    result = summarize_profile(tmp_path / "trace")
    assert (list(codes(result)), result["ranks"][0]["kernel_count"]) == (["cut_off", "whole_steps"], 7)


def test_impossible_times_are_set_aside_and_inflated_ones_reported(tmp_path):
    trace = Trace().kernel("long", 0, 900).kernel("a", 100, 10).kernel("lost", -EPOCH_US, 5).kernel("back", 5, -3)
    result = summarize_profile(trace.write(tmp_path / "trace.json"))
    assert codes(result) == {"impossible_time": 2, "overlong_kernel": 1}
    assert result["ranks"][0]["span_us"] == 900


def test_a_trace_without_device_work_has_unknown_times_not_zeros(tmp_path):
    trace = Trace().step(1, 0, 100).op("aten::linear", 10, 50).op("aten::mm", 20, 30)
    result = summarize_profile(trace.write(tmp_path / "trace.json"))
    (rank,) = result["ranks"]
    assert [rank[key] for key in TIMES] == [None] * 5
    assert (rank["steps"][0]["step_us"], rank["steps"][0]["idle_us"]) == (100, None)
    assert [(row["name"], row["self_us"]) for row in result["top_host_operators"]] == [
        ("aten::mm", 30),
        ("aten::linear", 20),
    ]
    assert any("Idle time and overlap are unknown" in note for note in result["notes"])


def test_the_timeline_and_memory_curve_are_thinned_without_losing_work_or_peaks(tmp_path):
    trace = Trace()
    for index in range(5000):
        trace.kernel(f"k{index}", 10 * index, 4).memory(10 * index, 8, 9999 if index == 1234 else index % 7, 10**4)
    path = trace.write(tmp_path / "trace.json")
    bars = profile_timeline(path)["bars"]
    assert len(bars) <= 601 and sum(bar["busy_us"] for bar in bars) == 20_000
    close = profile_timeline(path, start_us=95, end_us=125)["bars"]
    assert [(bar["name"], bar["start_us"], bar["events"]) for bar in close] == [
        ("k10", 100, 1),
        ("k11", 110, 1),
        ("k12", 120, 1),
    ]
    points = profile_memory(path)["points"]
    peak = max(points, key=lambda point: point["allocated_bytes"])
    assert len(points) < 1900 and (peak["at_us"], peak["allocated_bytes"]) == (12_340, 9999)
    assert summarize_profile(path)["ranks"][0]["peak_allocated_bytes"] == 9999


@pytest.mark.slow
def test_a_real_pytorch_trace_gives_the_profilers_own_counts(tmp_path):
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.GELU(), torch.nn.Linear(64, 8))
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=3, repeat=1)
    with torch.profiler.profile(
        schedule=schedule, record_shapes=True, profile_memory=True, with_stack=True
    ) as profiler:
        for _ in range(4):
            model(torch.ones(4, 32)).sum().backward()
            profiler.step()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    result = summarize_profile(tmp_path / "trace.json", top=1000)
    assert (result["warnings"], result["step_count"]) == ([], 3)
    ours = {row["name"]: row["calls"] for row in result["top_host_operators"]}
    theirs = {event.key: event.count for event in profiler.key_averages()}
    assert [ours[name] for name in ("aten::addmm", "aten::mm", "aten::gelu")] == [
        theirs[name] for name in ("aten::addmm", "aten::mm", "aten::gelu")
    ]


@pytest.mark.slow
def test_real_traces_give_their_known_figures_and_no_warning(shared):
    folder = shared / "profiles" / "gpu"
    for name, known in json.loads((folder / "expected.json").read_text())["kineto"].items():
        result = summarize_profile(folder / name)
        (rank,) = result["ranks"]
        unread = ["Left out of every figure: 1,313 MTIA command events."] * ("mtia" in name)
        assert (result["warnings"], rank["kernel_count"]) == (unread, known["kernels"]), name
        keys = ("span_us", "compute_us", "comm_us", "exposed_comm_us", "idle_us")
        assert [rank[key] for key in TIMES] == [(known["temporal"] or {}).get(key) for key in keys], name
        tops = [(row["name"], row["calls"], row["total_us"]) for row in result["top_kernels"]]
        assert [tuple(row.values()) for row in known["top_kernels"]] == tops[: len(known["top_kernels"])], name


@pytest.mark.slow
def test_damaged_traces_give_their_listed_results(shared):
    warned = {1: "backslash", 2: "control_character", 3: "bad_utf8", 4: "raw_quote", 5: "bare_number"}
    warned |= {6: "missing_value", 7: "impossible_time", 13: "overlong_kernel", 16: "cut_off", 17: "cut_off"}
    for path in sorted((shared / "profiles" / "gpu" / "damaged").glob("*.json*")):
        number, result = int(re.match(r"\d+", path.name)[0]), summarize_profile(path)
        told = [code for code in codes(result) if not (code == "no_whole_step" and number in (16, 17))]
        assert told == ([warned[number]] if number in warned else []), path.name
        if number not in (8, 13, 15, 16):
            assert [result["ranks"][0][key] for key in TIMES] == [500, 300, 200, 100, 100], path.name
        if number == 15:
            (gemm,) = (row for row in result["top_kernels"] if row["name"] == "gemm_a")
            assert (gemm["mean_us"], gemm["min_us"], gemm["max_us"]) == (125, 50, 200)
