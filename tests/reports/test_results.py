"""A result is a plain dictionary to other libraries, and any result can be written out."""

import csv
import subprocess
import sys

import pytest
import yaml
from openpyxl import load_workbook

import capplan
from tests.reality import runs


def test_yaml_takes_it_as_a_dictionary():
    result = capplan.estimate("gpt2", "h100")
    assert yaml.safe_dump(result) == yaml.safe_dump(dict(result)) and yaml.dump(result) == yaml.dump(dict(result))


def test_a_saved_analysis_gives_the_workbook_of_its_result(data_dir, tmp_path):
    saved = capplan.load_analysis(capplan.save_analysis("x", capplan.estimate("gpt2", "h100")))
    capplan.write_report(saved, tmp_path / "x.xlsx")
    assert load_workbook(tmp_path / "x.xlsx").sheetnames[:2] == ["Answer", "Where a device's memory goes"]


def test_a_comparison_of_saved_analyses_is_written_to_its_file(data_dir, cli, tmp_path):
    for size in (1, 2):
        capplan.save_analysis(f"of {size}", capplan.estimate("gpt2", "h100", batchsize=size))
    cli("analyses", "compare", "of 1", "of 2", "-o", tmp_path / "both.csv")
    rows = list(csv.reader((tmp_path / "both.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert ["batchsize", "1", "2"] in rows


def test_a_chart_that_cannot_be_written_is_refused_before_anything_is_saved(data_dir, cli, tmp_path):
    assert cli("estimate", "gpt2", "h100", "--plot", tmp_path / "x.pdf", "--save", "x").code == 2
    assert not capplan.list_analyses()


def test_without_charts_no_caption_or_heading_is_left_alone(cli):
    printed = cli("kv", "Qwen/Qwen3-8B", "h100").out
    assert "Where each token's time goes" in printed and "The ring" not in printed
    assert "SPEED AGAINST ROOM" not in cli("search", "gpt2", "h100", "--gpus", 1, "--global-batch", 1).out


@pytest.mark.slow
def test_a_plans_mfu_is_that_of_its_estimate_and_a_rerun_changes_nothing(data_dir, tmp_path):
    explained = capplan.explain(runs.gpu_job(tmp_path / "job", 2), runs.MODEL)
    plan = capplan.estimate(runs.MODEL, explained["hardware"], **explained["input"]["settings"])
    assert explained["predicted_mfu"] == plan["mfu"] and explained["from_capture"]
    assert capplan.rerun_analysis(capplan.save_analysis("x", explained))["other_changes"] == []


def test_an_estimate_loads_no_heavy_library(data_dir):
    capplan.list_models()
    code = "import sys; from capplan.cli import main; main(['estimate', 'gpt2', 'h100']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "core.training.planner" in loaded
    assert not {"altair", "pandas", "pydantic", "scipy", "streamlit", "torch", "transformers"} & set(loaded)


def test_a_summary_as_json_loads_nothing_of_planning(data_dir, tmp_path):
    capplan.list_models()
    kernel = '{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 1, "dur": 5}'
    (path := tmp_path / "trace.json").write_text(f"[{kernel}]")
    code = "import sys; from capplan.cli import main; main(['summary', sys.argv[1], '--json']); print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True)
    loaded = set(ran.stdout.split())
    assert "ingest.profiles.kineto" in loaded
    assert not {"core.spec.model", "core.timing.efficiency", "capplan.kinds.estimate", "pandas"} & loaded
