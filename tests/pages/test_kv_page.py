import pytest

from capplan.kinds.kv.run import kv
from core import units
from tests.support import open_page


def figures(app):
    return {metric.label: metric.value for metric in app.metric}


def test_an_example_replaces_the_scenario_and_finds_its_own_layout():
    app = open_page("KV_cache", tp=2, seqlen=100)
    next(button for button in app.button if "DeepSeek" in button.label).click().run()
    expected = kv("deepseek-ai/DeepSeek-V3-0324", "h200-sxm", tp=8, seqlen=32768)
    assert figures(app)["KV cache"] == "2.14 GiB"
    assert figures(app)["Tokens held"] == units.number(expected["cache_tokens"])
    assert app.code[0].value == expected["vllm_command"]


def test_a_rate_sizes_a_deployment():
    app = open_page("KV_cache", input_len=1000, output_len=200, request_rate=100, max_tpot_ms=25)
    assert "replicas" in app.success[0].proto.title


@pytest.mark.parametrize(
    ("query", "kind", "said"),
    [
        ({"model": "google-bert/bert-base-uncased"}, "error", "no KV cache"),
        ({"compare": "google-bert/bert-base-uncased"}, "warning", "no KV cache"),
        ({"model": "meta-llama/Llama-3.1-70B", "tp": 1}, "error", "The cache for"),
        ({"model": "google-t5/t5-small"}, "warning", "only the cache"),
        ({"hardware": "i9-13900k"}, "warning", "unknown"),
    ],
)
def test_awkward_cases_draw(query, kind, said):
    assert said in getattr(open_page("KV_cache", **query), kind)[0].value


@pytest.mark.slow
def test_the_accuracy_section():
    app = open_page("Accuracy", workload="serving")
    load, _, _, scores, misses = (table.value for table in app.dataframe)
    assert "Source left out" in load
    assert "Model held out" in scores and len(misses) == 12
