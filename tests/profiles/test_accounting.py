"""Every device event is read or counted, a cut leaves whole steps, and only one job's files become ranks."""

import json

import pytest

from capplan.kinds.profile_summary.run import summarize_profile
from core.errors import InputError
from tests.profiles import ascend_exports as ascend
from tests.profiles.test_gpu_formats import lone, values
from tests.profiles.traces import Trace, training

pytestmark = pytest.mark.usefixtures("data_dir")
HOUR_US = 3600 * 10**6


def counted(summary):
    return {row["code"]: row["count"] for row in summary["data_quality"]}


def test_ascend_kernels_without_a_task_type_are_read_and_the_rest_counted(tmp_path):
    events = ascend.trace()
    for event in events:
        if "Task Type" in event.get("args", {}):
            event["args"]["Task Type"] = "Other"
    events.append(events[4] | {"name": "decode", "ts": ascend.stamp(2600), "args": {"Task Type": "DVPP"}})
    summary = summarize_profile(lone(tmp_path, "trace_view.json", events))
    (step,) = summary["ranks"][0]["steps"]
    assert (step["step_us"], step["compute_us"], step["idle_us"]) == (3300, 1300.5, 500)
    assert {code: counted(summary)[code] for code in ("control_tasks", "unread_events")} == {
        "control_tasks": 1,
        "unread_events": 1,
    }
    assert "such as decode" in summary["warnings"][0]


@pytest.mark.parametrize("names", [("decode", "resize"), ("resize", "decode")])
def test_the_example_of_unread_tasks_does_not_depend_on_their_order(tmp_path, names):
    events = ascend.trace()
    for start, name in enumerate(names, 2600):
        events.append(events[4] | {"name": name, "ts": ascend.stamp(start), "args": {"Task Type": "DVPP"}})
    assert "such as decode" in summarize_profile(lone(tmp_path, "trace_view.json", events))["warnings"][0]


@pytest.mark.slow
def test_kernels_that_only_the_trace_has_are_counted(tmp_path):
    files = {
        "trace_view.json": ascend.trace(),
        "kernel_details.csv": ascend.table(ascend.KERNEL_HEADER, ascend.KERNELS[:2]),
    }
    assert counted(summarize_profile(ascend.write(tmp_path / "run", files)))["unread_events"] == 1


def test_device_events_of_an_unknown_category_are_counted(tmp_path):
    trace = training(1).kernel("new", 900, 50, cat="xpu_queue").kernel("wait", 950, 5, cat="cuda_sync")
    assert counted(summarize_profile(trace.write(tmp_path / "a.json"))) == {"unread_events": 1}


def durations(tmp_path, cells):
    rows = [ascend.matmul(3000 * index) for index in range(len(cells))]
    for row, cell in zip(rows, cells, strict=True):
        row[8] = cell
    path = lone(tmp_path, "kernel_details.csv", ascend.table(ascend.KERNEL_HEADER, rows))
    return [ns for (ns,) in values(path, "SELECT end_ns - start_ns FROM device_events ORDER BY start_ns")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12,345", "0,720"], [12_345, 720]),
        pytest.param(["12,345", "7,5", "1.250", "3.25"], [12_345, 7_500, 1_250, 3_250], marks=pytest.mark.slow),
        pytest.param(["1,234", "1,234.5"], [1_234_000, 1_234_500], marks=pytest.mark.slow),
    ],
    ids=["decimal commas", "both marks", "thousands"],
)
def test_a_column_s_own_figures_tell_its_decimal_mark(tmp_path, cells, expected):
    assert durations(tmp_path, cells) == expected


def test_a_column_that_can_be_read_two_ways_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"12,345 under Duration\(us\) \(data row 1\)"):
        durations(tmp_path, ["12,345", "101,250"])


def cut(trace, path, kernels):
    """Written as profilers do, the host's events first, and cut inside the kernel that follows so many."""
    trace.events.sort(key=lambda event: (event["cat"] == "kernel", event["ts"]))
    text = trace.text()
    path.write_text('"cat": "kernel"'.join(text.split('"cat": "kernel"')[: kernels + 1]))
    return path


def test_a_cut_leaves_only_whole_steps(tmp_path):
    summary = summarize_profile(cut(training(6), tmp_path / "a.json", 3 * 4 + 1))
    assert [step["step_us"] for step in summary["ranks"][0]["steps"]] == [750] * 3
    assert counted(summary)["whole_steps"] == 3


@pytest.mark.slow
def test_a_stream_that_was_cut_away_leaves_no_whole_step(tmp_path):
    trace = training(6)
    trace.events.sort(key=lambda event: event["tid"] == 20)
    path = tmp_path / "a.json"
    path.write_text(trace.text().partition("ncclDevKernel")[0])
    summary = summarize_profile(path)
    assert (summary["step_count"], "no_whole_step" in counted(summary)) == (0, True)
    assert "no step marks" not in " ".join(summary["notes"])


@pytest.mark.slow
def test_a_kernel_table_that_ends_inside_a_row_is_cut_off(tmp_path):
    rows = [
        kernel(3000 * step + at, step=step)
        for step in range(3)
        for kernel, at in ((ascend.matmul, 0), (ascend.vector, 2000))
    ]
    summary = summarize_profile(lone(tmp_path, "kernel_details.csv", ascend.table(ascend.KERNEL_HEADER, rows)[:-60]))
    assert [step["compute_us"] for step in summary["ranks"][0]["steps"]] == [1300.5] * 2


def later(trace, time_us, *, pid=100, steps=0):
    for event in trace.events:
        event["ts"] += time_us
        event["pid"] = pid if event["pid"] == 100 else event["pid"]
        if event["name"].startswith("ProfilerStep#"):
            event["name"] = f"ProfilerStep#{int(event['name'][13:]) + steps}"
    return trace


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        ({}, training(2, gemm=900, device="AMD Instinct MI300X"), "ran on AMD Instinct MI300X, not on NVIDIA H100"),
        ({}, later(training(2, gemm=900), HOUR_US), "different times"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ({}, Trace().kernel("conv", 0, 900), "no kernel in common"),
                ({"rank": 0, "world_size": 2}, training(2, rank=1, world_size=8), "2 and 8 ranks"),
                ({"rank": 0, "world_size": 2}, later(training(2, rank=1, world_size=2), 48 * HOUR_US), "days apart"),
                (
                    {"rank": 0, "world_size": 1},
                    later(training(2, rank=0, world_size=1), 10**7, pid=7, steps=9),
                    "times",
                ),
            ]
        ),
    ],
)
def test_a_file_of_another_job_is_named_and_left_out(tmp_path, first, second, why):
    training(2, **first).write(tmp_path / "run" / "a.json")
    second.write(tmp_path / "run" / "b.json")
    summary = summarize_profile(tmp_path / "run")
    assert (summary["rank_count"], summary["hardware"], summary["step_us"]) == (1, "NVIDIA H100 80GB HBM3", 725)
    assert summary["top_kernels"][0]["total_us"] == 800
    (told,) = [warning for warning in summary["warnings"] if "Left out" in warning]
    assert "b.json" in told and why in told


@pytest.mark.slow
@pytest.mark.parametrize(
    "second",
    [
        later(training(2, rank=0, world_size=2), 10**7, steps=10),
        training(2, rank=1, world_size=2, device="NVIDIA A100"),
    ],
    ids=["the same process later", "a mixed job"],
)
def test_files_that_their_content_ties_are_one_job(tmp_path, second):
    training(2, rank=0, world_size=2).write(tmp_path / "run" / "a.json")
    second.write(tmp_path / "run" / "b.json")
    assert summarize_profile(tmp_path / "run")["rank_count"] == 2


@pytest.mark.slow
def test_of_two_runs_in_one_folder_the_ranks_are_not_mixed(tmp_path):
    for name, rank, hours in (("a", 0, 0), ("b", 1, 1), ("c", 0, 1), ("d", 1, 0)):
        later(training(2, rank=rank, world_size=2), hours * HOUR_US).write(tmp_path / "run" / f"{name}.json")
    assert [rank["source"] for rank in summarize_profile(tmp_path / "run")["ranks"]] == ["a.json", "d.json"]


@pytest.mark.slow
def test_a_real_ascend_trace_gives_the_same_kernels_without_their_types(tmp_path, shared):
    import gzip

    (path,) = shared.glob("profiles/ascend/alexnet_ddp_text_level0/rank0*/*/trace_view.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))
    for event in events:
        if "Task Type" in event.get("args", {}):
            event["args"]["Task Type"] = "Other"
    typed, untyped = (summarize_profile(each) for each in (path, lone(tmp_path, "trace_view.json", events)))
    assert untyped["ranks"][0]["steps"] == typed["ranks"][0]["steps"] and not untyped["warnings"]
