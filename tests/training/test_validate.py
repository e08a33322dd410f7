import csv
import io
from statistics import median

import pytest

import capplan
from capplan.training.validation import PUBLISHED, held_out, validate_table
from core.reality.scoring import score
from core.reality.spread import spread
from ingest import seed_files
from ingest.loose_hardware import identify

ROW = {
    **{
        "run_id": "a",
        "framework": "Megatron-LM",
        "layers": 32,
        "hidden": 4096,
        "heads": 32,
        "kv_heads": 8,
        "ffn": 14336,
    },
    **{"vocab": 128256, "gpu": "H100-SXM-80GB", "n_gpus": 8, "seq_len": 4096, "micro_batch": 1, "global_batch": 64},
    **{"tp": 2, "recompute": "none", "sequence_parallel": "true", "step_time_s": 3.5},
}


def table(*rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def predicted(*rows):
    return validate_table("runs.csv", table(*rows).encode())


@pytest.mark.slow
def test_the_published_runs_meet_the_stated_accuracy():
    result = capplan.validate()
    tuned = [run for run in result["runs"] if run["source"] != "nanotron" and run["run_id"].startswith("run-")]
    frontier = [run for run in result["runs"] if run["run_id"].startswith("fr-")]
    assert (len(result["runs"]), result["skipped"], result["unknown_columns"]) == (333, [], [])
    assert not any(run["guess"] for run in frontier)
    assert score(frontier)["step_time"]["median_error"] < 0.10
    assert held_out(frontier, "step_time")["median_error"] < 0.18
    assert score(tuned)["step_time"]["median_error"] < 0.05
    assert score(tuned)["allocated"]["median_error"] < 0.03
    assert held_out(tuned, "step_time")["median_error"] < 0.12
    assert result["score"]["out_of_memory"]["predicted"] >= 9
    assert result["score"]["finished"]["predicted"] >= 0.95 * result["score"]["finished"]["runs"]


def test_the_spread_is_of_sizes_and_its_90th_percentile_is_one_runs_error():
    errors = [0.01, -0.02, 0.03, -0.04, 0.05, 0.06, 0.07, 0.08, 0.09, -0.5, 2.0]
    assert spread(errors) == {"runs": 11, "median_error": 0.06, "p90_error": 0.5}
    assert spread(errors[:10])["p90_error"] == 0.09
    assert spread([]) is None


@pytest.mark.slow
def test_only_the_published_runs_are_given_their_left_out_errors(cli, tmp_path):
    assert "source left out" in cli("validate").out
    (tmp_path / "mine.csv").write_bytes(b"".join(PUBLISHED.read_bytes().splitlines(keepends=True)[:4]))
    said = cli("validate", tmp_path / "mine.csv").out
    assert "Step time error" in said and "run-003" in said and "left out" not in said.lower()


@pytest.mark.slow
def test_the_serving_runs_are_scored_in_the_terminal_too(cli):
    assert "Model held out" in cli("validate", "--serving").out


def test_predictions_ignore_the_measurements():
    with PUBLISHED.open() as file:
        rows = list(csv.DictReader(file))[::9]
    blind = [
        {key: row[key] for key in list(row)[: list(row).index("step_time_s")] if key != "source_group"} for row in rows
    ]
    times = [[run["step_time_seconds"] for run in predicted(*each)["runs"]] for each in (rows, blind)]
    assert times[0] == times[1] and median(times[0]) > 0


def test_at_most_45_constants_each_inside_its_bounds():
    rows = seed_files.read_table("training_constants.csv")
    assert len(rows) <= 45
    assert all(float(row["low"]) < float(row["value"]) < float(row["high"]) and row["meaning"] for row in rows)


def test_a_row_is_predicted_as_estimate_would():
    (run,) = predicted(ROW)["runs"]
    model = "layers=32,hidden=4096,heads=32,kv_heads=8,ffn=14336,vocab=128256"
    result = capplan.estimate(model, "h100", framework="megatron", gpus=8, tp=2, seqlen=4096, global_batch=64)
    assert run["step_time_seconds"] == result["step_time_seconds"]
    assert run["peak_allocated_bytes"] == result["memory"]["peak_allocated_bytes"]
    assert run["errors"] == {"step_time": pytest.approx(result["step_time_seconds"] / 3.5 - 1)}


def test_a_table_from_a_spreadsheet(cli, tmp_path):
    saved = {key.upper(): str(value).upper().replace(".", ",") for key, value in ROW.items()} | {"RUN_ID": "a"}
    text = "Our runs;;\r\n;;\r\n" + table(saved, dict.fromkeys(saved, ""), delimiter=";")
    (tmp_path / "runs.csv").write_bytes(text.encode("utf-8-sig"))
    (run,) = cli("validate", tmp_path / "runs.csv", "--json").json["runs"]
    assert run["errors"] == predicted(ROW)["runs"][0]["errors"]
    assert "Median error" in cli("validate", tmp_path / "runs.csv").out


@pytest.mark.parametrize(
    ("change", "assumed"),
    [
        ({"framework": "OurTrainer"}, "generic defaults"),
        ({"gpu": "8x NVIDIA A100"}, "was taken to be A100 SXM4"),
        ({"optimizer": "Paged AdamW 8bit"}, "adamw-8bit"),
        ({"tp": 3}, "Predicted with"),
        ({"global_batch": 63}, "Predicted with"),
        ({"vpp": 4}, "vpp was left out"),
        ({"seq_len": "long"}, "not a number"),
        ({"gpu": "V100", "precision": "fp8"}, "has no fp8"),
        ({"extras": "magic"}, "'magic' is not understood"),
        ({"recompute": "", "micro_batch": 8}, "the least that fits is partial"),
    ],
)
def test_a_doubtful_row_is_predicted_with_what_was_assumed(change, assumed):
    (run,) = predicted(ROW | change)["runs"]
    assert run["step_time_seconds"] > 0
    assert assumed in " ".join(run["assumed"])


def test_only_what_was_not_understood_makes_a_guess_and_widens_the_range():
    rows = ROW, ROW | {"recompute": ""}, ROW | {"framework": "OurTrainer"}, ROW | {"extras": "fp8_params;magic"}
    plain, assumed, *guesses = predicted(*rows)["runs"]
    assert not plain["guess"] and not assumed["guess"] and assumed["assumed"]
    for run, word in zip(guesses, ("OurTrainer", "magic"), strict=True):
        (said,) = run["not_understood"]
        low, high = run["step_time_range_seconds"]
        assert run["guess"] and word in said and high / low > 1.9


def test_columns_may_have_the_names_of_settings_and_others_are_named(cli, tmp_path):
    usual = ROW | {"zero_stage": 3}
    names = {"n_gpus": "gpus", "zero_stage": "zero", "seq_len": "seqlen", "micro_batch": "batchsize"}
    renamed = {names.get(key, key): value for key, value in usual.items()} | {"cooling": "liquid", "notes": "fine"}
    (tmp_path / "runs.csv").write_text(table(renamed))
    result = cli("validate", tmp_path / "runs.csv", "--json").json
    assert result["runs"][0]["config"] == predicted(usual)["runs"][0]["config"]
    assert result["unknown_columns"] == ["cooling"] and "cooling" in cli("validate", tmp_path / "runs.csv").out
    assert "Two columns give gpus" in predicted(ROW | {"gpus": 16})["skipped"][0]["reason"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *(("32-true", "fp32"), ("32", "fp32"), ("FP32", "fp32"), ("16-true", "fp16-pure"), ("16-mixed", "fp16-mixed")),
        *(("fp16 autocast", "fp16-autocast"), ("bf16-true", "bf16-pure"), ("autocast (bfloat16)", "bf16-autocast")),
        *(("bf16-mixed", "bf16-mixed"), ("bf16", "bf16-mixed"), ("pure bf16", "bf16-pure"), ("mxfp8", "fp8")),
    ],
)
def test_precisions_as_trainers_write_them(written, meant):
    (run,) = predicted(ROW | {"precision": written})["runs"]
    assert (run["config"]["precision"], run["guess"]) == (meant, False)


@pytest.mark.parametrize("written", ["64-true", "int4", "true"])
def test_an_unknown_precision_is_a_guess(written):
    assert predicted(ROW | {"precision": written})["runs"][0]["guess"]


def test_the_words_of_mixtures_become_settings():
    mixture = {"experts": 8, "topk": 2, "ep": 4, "etp": 1, "pp": 2, "vpp": 2, "n_gpus": 16, "dispatcher": "DeepEP"}
    extras = "a2a_overlap;cuda_graphs=attn+moe_router;node_limited_routing=4;pipeline_flush_every_8_microbatches"
    by_module = {"recompute": "selective_op", "recompute_modules": "all_but_q_k_v_attention_output", "extras": extras}
    (run,) = predicted(ROW | mixture | by_module)["runs"]
    wanted = {"etp": 1, "dispatcher": "deepep", "expert_overlap": True, "cuda_graphs": "partial", "node_limit": 4}
    wanted |= {"flush_every": 8, "recompute": "all-but", "recompute_modules": "q,k,v,attention_output"}
    assert not run["guess"] and wanted.items() <= run["config"].items()


def test_only_missing_dimensions_and_unknown_accelerators_are_skipped():
    result = predicted(ROW | {"hidden": ""}, ROW | {"gpu": "Abacus 9"}, ROW)
    assert [row["reason"] for row in result["skipped"]] == [
        "The row has no hidden.",
        "The accelerator 'Abacus 9' matches nothing in the catalogue.",
    ]
    assert len(result["runs"]) == 1


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("NVIDIA A100-SXM4-80GB", "a100-sxm-80gb"),
        ("A100 PCIe 40 GB", "a100-pcie-40gb"),
        ("A100-80G", "a100-sxm-80gb"),
        ("NVIDIA H100 80GB HBM3", "h100-sxm"),
        ("DGX H100", "h100-sxm"),
        ("H100-NVL-94GB", "h100-nvl"),
        ("RTX4090-24GB", "rtx-4090"),
        ("A6000-48GB", "rtx-a6000"),
        ("AMD MI300X 192GB", "mi300x"),
        ("MI250-128GB", "mi250"),
        ("Intel Gaudi 2", "gaudi2"),
        ("GB200 NVL72", "gb200"),
        ("L40S-48GB", "l40s"),
        ("Ascend910B3", "ascend-910b3"),
        ("MI250X-64GB", "mi250-gcd"),
    ],
)
def test_loosely_written_accelerators(written, meant):
    assert identify(capplan.list_hardware(), written)[0]["id"] == meant


def test_a_known_chip_with_other_memory_keeps_its_speed_and_says_so():
    row, said = identify(capplan.list_hardware(), "Tesla V100-SXM2-16GB")
    assert (row["id"], row["memory_gb"], row["usable_memory_mib"]) == ("v100-sxm-32gb", 16, None)
    assert "with 16 GB" in said
    assert identify(capplan.list_hardware(), "Ascend 910B")[0]["bf16_tflops"]
    assert "was taken to be" in identify(capplan.list_hardware(), "A6000 Ada")[1]


def test_another_kind_of_table_is_refused(cli, tmp_path):
    (tmp_path / "other.csv").write_text("run_id,loss\na,1\n")
    ran = cli("validate", tmp_path / "other.csv")
    assert ran.code == 2 and "no column gpu" in ran.err


def test_a_ragged_row_is_skipped_by_name_and_the_others_are_predicted():
    text = table(ROW, ROW | {"run_id": "b", "framework": "Megatron|LM"}, ROW | {"run_id": "c"}).replace("|", ",")
    result = validate_table("runs.csv", text.encode())
    assert [run["run_id"] for run in result["runs"]] == ["a", "c"]
    ((run_id, reason),) = (row.values() for row in result["skipped"])
    assert run_id == "b"
    assert reason.startswith("Line 3 of the table has more cells than the header.")
