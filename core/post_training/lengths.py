"""The lengths of prompts and responses: real ones, or a log-normal law that is cut off at its limit."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.errors import InputError, require_positive
from core.spec.limits import MAX_SEQ_LEN
from core.spec.post_training import MAX_RECORDED

Tokens = NDArray[np.int64]
SPREAD = 0.7
_USUAL_PROMPT_TOKENS = 128
LIMIT_OVER_MEAN = 4
"""Where only one of the two is given."""
_QUANTILES = 8192
_BISECTIONS = 40


@dataclass(frozen=True, kw_only=True)
class Data:
    mean_input: float
    mean_output: float
    input_limit: int
    output_limit: int
    limit: int
    """On a prompt and its response together."""
    spread: float
    recorded: tuple[tuple[int, int], ...] = ()
    """Real (prompt, response) lengths, shortest first. Where all the prompts are 0, they follow the law."""

    @property
    def longest(self) -> int:
        """What memory must allow for: any limit is reached at some step of a long run."""
        if not self.recorded:
            return self.limit
        return min(self.limit, max((prompt or self.input_limit) + response for prompt, response in self.recorded))


def data_of(config: dict[str, Any], *, prompted: bool) -> tuple[Data, dict[str, float]]:
    """With the means that had to be assumed. Unless it is `prompted`, data that names no prompt has none."""
    recorded = _recorded(config)
    if recorded:
        prompts, responses = zip(*recorded, strict=True)
        longest = {"output_len": max(responses)} | ({"input_len": max(prompts)} if max(prompts) else {})
        config = longest | config
        config["mean_output_len"] = np.minimum(responses, config["output_len"]).mean()
        config |= {"mean_input_len": np.minimum(prompts, config["input_len"]).mean()} if max(prompts) else {}
    total, assumed = config.get("seqlen", MAX_SEQ_LEN), dict[str, float]()
    mean_input = config.get("mean_input_len")
    input_limit = config.get("input_len") or round(LIMIT_OVER_MEAN * (mean_input or _USUAL_PROMPT_TOKENS * prompted))
    input_limit = min(input_limit, total - 1)
    if mean_input is None:
        mean_input = input_limit // LIMIT_OVER_MEAN or min(1, input_limit)
        assumed |= {"mean_input_len": mean_input} if mean_input else {}
    if prompted and not input_limit:
        raise InputError("seqlen must leave a token for the prompt and one for the response.")
    if mean_input > input_limit:
        raise InputError(f"mean_input_len ({mean_input:,.0f}) is above {_limit(config, 'input_len', input_limit)}.")
    output_limit = min(config.get("output_len", total), total - int(mean_input))
    if (mean_output := config.get("mean_output_len")) is None:
        mean_output = assumed["mean_output_len"] = max(1, output_limit // LIMIT_OVER_MEAN)
    if mean_output > output_limit and not recorded:
        raise InputError(f"mean_output_len ({mean_output:,}) is above {_limit(config, 'output_len', output_limit)}.")
    require_positive("length_spread", spread := config.get("length_spread", SPREAD), most=3)
    return Data(
        mean_input=float(mean_input),
        mean_output=float(min(mean_output, output_limit)),
        input_limit=input_limit,
        output_limit=output_limit,
        limit=min(total, input_limit + output_limit),
        spread=spread,
        recorded=recorded,
    ), assumed


def _limit(config: dict[str, Any], name: str, tokens: int) -> str:
    return f"{name} ({tokens:,})" if config.get(name) == tokens else f"the {tokens:,} tokens that seqlen leaves it"


def _recorded(config: dict[str, Any]) -> tuple[tuple[int, int], ...]:
    if "lengths" not in config:
        return ()
    if "mean_output_len" in config:
        raise InputError("Give either lengths or mean_output_len, since real lengths have a mean of their own.")
    items = re.split(r"[\s,;]+", config["lengths"].strip(), maxsplit=MAX_RECORDED)
    if len(items) > MAX_RECORDED:
        raise InputError(f"lengths takes at most {MAX_RECORDED:,}. Give more in a file.")
    pairs = []
    for item in items:
        if not (found := re.fullmatch(r"(?:([0-9]{1,7})\+)?([1-9][0-9]{0,6})", item)):
            raise InputError(f"lengths has {item[:20]!r}. Write counts of tokens, such as 812,97 or 40+812,65+97.")
        pairs.append((int(found[1] or 0), int(found[2])))
    if len({prompt > 0 for prompt, _ in pairs}) > 1:
        pairs = [(max(1, prompt), response) for prompt, response in pairs]
    return tuple(sorted(pairs, key=sum))


@lru_cache(maxsize=16)
def drawn(data: Data, prompts: int, samples: int) -> tuple[Tokens, Tokens]:
    """Each sequence's prompt and response, with a prompt's samples side by side.

    They are evenly spaced quantiles in a seeded order, so even a few have the mean and the tail of the whole.
    """
    count = prompts * samples
    inputs = _law(data.mean_input, data.input_limit, data.spread, prompts)[_order(prompts, 0)]
    if data.recorded:
        rows = np.array(data.recorded)
        outputs = np.minimum(_evenly(rows[:, 1], count)[_order(count, 1)], data.output_limit)
        if rows[:, 0].any():
            inputs = np.minimum(_evenly(rows[:, 0], prompts)[_order(prompts, 1)], data.input_limit)
    else:
        outputs = _law(data.mean_output, data.output_limit, data.spread, count)[_order(count, 1)]
    inputs = np.repeat(inputs, samples)
    return inputs, np.clip(outputs, 1, data.longest - inputs)


def _order(count: int, seed: int) -> Tokens:
    return np.random.default_rng(seed).permutation(count)


def _evenly(values: NDArray[Any], count: int) -> NDArray[Any]:
    picked: NDArray[Any] = values[(2 * np.arange(count) + 1) * len(values) // (2 * count)]
    return picked


@cache
def _normal() -> NDArray[np.float64]:
    return np.array([NormalDist().inv_cdf((place + 0.5) / _QUANTILES) for place in range(_QUANTILES)])


def _law(mean: float, limit: int, spread: float, count: int) -> Tokens:
    """The median is found by bisection, so that the mean after cutting off is the one asked for."""
    if mean >= limit:
        return np.full(count, limit)
    shape = np.exp(spread * _evenly(_normal(), min(count, _QUANTILES)))
    low, high = np.log(mean / shape[-1]), np.log(limit / shape[0])
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if np.minimum(np.exp(middle) * shape, limit).mean() < mean else (low, middle)
    return _evenly(np.clip(np.rint(np.exp(high) * shape), 1, limit).astype(np.int64), count)
