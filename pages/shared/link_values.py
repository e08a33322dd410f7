"""A setting's value from the text of a URL, as people write it."""

import math
import re
from collections.abc import Sequence
from typing import TypeVar

from core.errors import InputError
from core.spec.setting import Setting

T = TypeVar("T")
_NUMBER = re.compile(r"\$?(\d{1,3}(?:,\d{3})+|[\d_]*)(\.\d+)?(e[+-]?\d{1,3})? ?([km]?)")
_SWITCH = dict.fromkeys(("on", "true", "yes", "1"), "on") | dict.fromkeys(("off", "false", "no", "0"), "off")


def setting_value(setting: Setting, given: Sequence[str]) -> object:
    """What its widget holds: None when it is empty, and on or off for a switch."""
    text = given[-1].strip()
    if setting.kind is str and not setting.choices:
        return text
    if not text:
        return None
    if setting.kind is bool:
        return one_of(["on", "off"], [_SWITCH.get(text.lower(), text)])
    if setting.choices:
        return one_of(setting.choices, given)
    if setting.kind is float:
        return _number(text, thousand=1000)
    count = _number(text, thousand=1024)
    if not count.is_integer() or not setting.least <= count <= setting.most:
        raise InputError(f"It must be a whole number from {setting.least:,} to {setting.most:,}.")
    return int(count)


def one_of(choices: Sequence[T], given: Sequence[str]) -> T:
    for choice in choices:
        if _plain(str(choice)) == _plain(given[-1]):
            return choice
    raise InputError(f"Choose from {', '.join(map(str, choices))}.")


def listed(given: Sequence[str]) -> list[str]:
    """From a repeated parameter, or one with commas."""
    return list(dict.fromkeys(each.strip() for text in given for each in text.split(",") if each.strip()))


def _plain(text: str) -> str:
    return text.strip().casefold().replace("_", "-")


def _number(text: str, *, thousand: int) -> float:
    """Among counts of tokens and devices, 8k is 8,192."""
    found = _NUMBER.fullmatch(text.lower())
    digits = re.sub("[,_]", "", "".join(part or "" for part in found.groups()[:3])) if found else ""
    if not found or not re.match(r"\.?\d", digits) or not math.isfinite(float(digits) * thousand**2):
        raise InputError("It must be a positive number, such as 4096 or 8k.")
    return float(digits) * {"": 1, "k": thousand, "m": thousand**2}[found[4]]
