"""Against Python's own parser."""

import json
import random

import pytest

from capplan.kinds.profile_summary.run import summarize_profile
from capplan.profiles.queries import query_profile
from core.errors import InputError
from ingest.profiles.frame import json_pieces
from ingest.profiles.frame.json_lines import from_lines, to_lines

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


def flow(phase, number, **more):
    return {"ph": phase, "id": number, "pid": 1, "tid": 7, "ts": 1669783688163331, "cat": "ac2g", "name": "a"} | more


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"separators": (",", ":")}])
def test_unused_events_become_spaces_and_all_others_stay(style):
    for seed in range(40):
        chance = random.Random(seed)
        phases = ["X", *chance.choices(["s", "f", "X", "i", "ff"], k=chance.randint(0, 12))]
        every = [flow(phase, number, name="n" * chance.randint(1, 50)) for number, phase in enumerate(phases)]
        text = bytearray(json.dumps(every, **style)[1:-1].encode())
        assert to_lines(memoryview(text), "sf")
        used = [event for event in every if event["ph"] not in ("s", "f")]
        assert [json.loads(line) for line in text.split(b"\n")] == used
        assert json.loads(b"[" + from_lines(bytes(text)) + b"]") == used


@pytest.mark.parametrize(
    "odd",
    [
        [{"ph": "f"}],
        [flow("f", 1, name="n" * 200)],
        [flow("f", 1, name="a{"), {"ph": "X", "name": "b}"}],
        [{"xy": "f"} | flow("X", 1)],
    ],
    ids=["short", "long", "braces join it to the next", "another key first"],
)
def test_an_event_that_may_not_be_a_whole_unused_one_stays(odd):
    every = [flow("X", 0), flow("X", 1), *odd, flow("X", 2)]
    text = bytearray(json.dumps(every)[1:-1].encode())
    assert to_lines(memoryview(text), "sf")
    assert json.loads(b"[" + from_lines(bytes(text)) + b"]") == every


@pytest.mark.parametrize("piece_bytes", [300, 2**21])
@pytest.mark.parametrize("odd", [["cut<{lambda("], ["a{", "b}"], ["a},{b"]])
def test_braces_in_a_name_lose_no_kernel_and_raise_no_warning(tmp_path, monkeypatch, piece_bytes, odd):
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", piece_bytes)
    names = [f"k{number}" for number in range(8)] + odd + [f"m{number}" for number in range(4)]
    kernels = [
        {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 1 + 10 * number, "dur": 5}
        for number, name in enumerate(names)
    ]
    (path := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": kernels}, indent=1))
    assert query_profile(path, "SELECT name FROM device_events ORDER BY id") == [{"name": name} for name in names]
    assert not summarize_profile(path)["warnings"]


def test_kernels_between_flows_are_all_read_from_lines_that_need_repair(tmp_path, monkeypatch):
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", 1500)
    names = [f"k\t{number}" if number % 30 == 29 else f"k{number}" for number in range(90)]
    every = []
    for number, name in enumerate(names):
        kernel = {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 1 + 10 * number, "dur": 5}
        every += [flow("s", number), kernel, flow("f", number)]
    (path := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": every}, indent=1).replace("\\t", "\t"))
    assert query_profile(path, "SELECT name FROM device_events ORDER BY id") == [{"name": name} for name in names]
    assert summarize_profile(path)["warnings"] == ["Repaired 3 raw control characters in trace.json."]


@pytest.mark.parametrize("place", ["before", "inside", "after"])
def test_a_value_is_read_up_to_the_limit_and_refused_past_it(tmp_path, monkeypatch, place):
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", 2**12)
    monkeypatch.setattr(json_pieces, "MAX_VALUE_BYTES", 2**20)

    def trace(size_bytes):
        text = {place: "x" * size_bytes}
        kernels = [
            {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 1 + 10 * number, "dur": 5}
            for number in range(3)
        ]
        kernels[1]["args"] = {"note": text.get("inside")}
        whole = {"schemaVersion": 1, "a": text.get("before"), "traceEvents": kernels, "z": text.get("after")}
        (path := tmp_path / f"{size_bytes}.json").write_text(json.dumps(whole))
        return path

    within = summarize_profile(trace(2**20 - 2**13))
    assert (within["ranks"][0]["kernel_count"], within["warnings"]) == (3, [])
    with pytest.raises(InputError, match="more than 1 MiB without a trace event"):
        summarize_profile(trace(2**20 + 2**13))
