"""Against Python's own parser."""

import json
import random

import pytest

from capplan.kinds.profile_summary.run import summarize_profile
from capplan.profiles.queries import query_profile
from ingest.profiles.frame import trace_json
from ingest.profiles.frame.json_lines import from_lines, respell, to_lines

NAMES = ["plain", "f<{lambda()#1}>", "a|b~c", "naïve", 'say "x"', "a,\nb"]


def events(seed):
    chance = random.Random(seed)
    return [
        {"name": chance.choice(NAMES), "args": chance.choice([{}, {"a": {"b": 1}, "c": [{"d": 2}, {"e": 3}]}])}
        for _ in range(chance.randint(1, 9))
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_each_line_is_one_event_and_the_text_can_be_put_back(indent):
    for seed in range(40):
        written = json.dumps(events(seed), indent=indent, ensure_ascii=False)[1:-1].encode()
        text = bytearray(written)
        assert to_lines(memoryview(text))
        assert [json.loads(line) for line in text.split(b"\n")] == events(seed)
        assert from_lines(bytes(text)) == written


@pytest.mark.parametrize("written", [b"", b'{"a": "{"}, {}', b'{"a": "}}{{"}, {}', b"{} , {}", b"{} {}"])
def test_text_whose_braces_do_not_show_the_events_is_left_alone(written):
    text = bytearray(written)
    assert not to_lines(memoryview(text)) and text == written


def test_only_a_whole_key_is_respelled_even_at_either_end():
    text = bytearray(b'"Bytes": "Bytes", "In Bytes": 1, "Bytes2": 2, "Bytes":')
    respell(memoryview(text), "Bytes", "bytes")
    assert text == b'"bytes": "Bytes", "In Bytes": 1, "Bytes2": 2, "bytes":'


@pytest.mark.parametrize("piece_bytes", [300, 2**21])
@pytest.mark.parametrize("odd", [["cut<{lambda("], ["a{", "b}"], ["a},{b"]])
def test_braces_in_a_name_lose_no_kernel_and_raise_no_warning(tmp_path, monkeypatch, piece_bytes, odd):
    monkeypatch.setattr(trace_json, "PIECE_BYTES", piece_bytes)
    names = [f"k{number}" for number in range(8)] + odd + [f"m{number}" for number in range(4)]
    kernels = [
        {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 1 + 10 * number, "dur": 5}
        for number, name in enumerate(names)
    ]
    (path := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": kernels}, indent=1))
    assert query_profile(path, "SELECT name FROM device_events ORDER BY id") == [{"name": name} for name in names]
    assert not summarize_profile(path)["warnings"]
