"""One setting of an analysis: how it is described, and the check of its value."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from core.errors import InputError, closest, require_choice, require_count, require_positive
from core.spec.limits import MAX_DEVICES


class Setting(NamedTuple):
    group: str
    label: str
    kind: type
    """bool, int, float, str, or list for any number of texts."""
    help: str
    choices: tuple[Any, ...] = ()
    least: int = 1
    most: int = MAX_DEVICES
    required: bool = False
    or_number: bool = False
    """A text that stands for a number, such as 2T, so that a number will do too."""
    flags: tuple[str, ...] = ()
    """Its spellings on a command line, where they are not its name."""


def check_settings(values: Mapping[str, Any], table: Mapping[str, Setting]) -> dict[str, Any]:
    """The settings that have a value, each checked against its row of the table."""
    for name in values.keys() - table.keys():
        raise InputError(f"There is no setting {name!r}. The closest are {', '.join(closest(name, table))}.")
    given = {name: value for name, value in values.items() if value is not None}
    for name, value in given.items():
        setting = table[name]
        if setting.choices:
            require_choice(name, value, setting.choices)
        elif setting.kind is int:
            require_count(name, value, least=setting.least, most=setting.most)
        elif setting.kind is float:
            if value == setting.least == 0 and not isinstance(value, bool):
                continue
            require_positive(name, value, most=1e6)
        elif not isinstance(value, setting.kind):
            raise InputError(f"{name} must be {'true or false' if setting.kind is bool else 'text'}, not {value!r}.")
    return given
