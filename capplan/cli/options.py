"""Flags that are made from a description: of a subject, or of a table of settings."""

import argparse
from collections.abc import Iterable, Mapping
from typing import Any

from capplan.kind import MODEL, Subject
from core.spec.setting import Setting

_METAVARS = {"profile": "PATH", "capture": "PATH", "calibration": "NAME", "files": "PATH", "trace": "FILE"}


def add_subject(parser: argparse.ArgumentParser, subject: Subject) -> None:
    metavar = subject.name.upper() if subject.name in ("before", "after") else _METAVARS.get(subject.sort)
    how: dict[str, Any] = {"metavar": metavar or subject.name.upper(), "help": subject.help}
    if subject.flag:
        parser.add_argument(flag(subject.name), **how)
    else:
        parser.add_argument(subject.name, nargs="+" if subject.many else None if subject.required else "?", **how)


def add_model(parser: argparse.ArgumentParser) -> None:
    add_subject(parser, MODEL)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_settings(parser: argparse.ArgumentParser, settings: Mapping[str, Setting]) -> None:
    """A flag for each setting, grouped as the table groups them. A switch also gets its `--no-` form."""
    groups = {name: parser.add_argument_group(name) for name in dict.fromkeys(each.group for each in settings.values())}
    for name, setting in settings.items():
        how: dict[str, Any] = {"dest": name, "required": setting.required, "help": setting.help.replace("%", "%%")}
        if setting.kind is bool:
            how["action"] = argparse.BooleanOptionalAction
        elif setting.kind is list:
            how |= {"action": "append", "metavar": "TEXT"}
        elif setting.choices:
            how |= {"type": str.lower if setting.kind is str else setting.kind, "choices": setting.choices}
        else:
            how |= {"type": setting.kind, "metavar": "TEXT" if setting.kind is str else "N"}
        groups[setting.group].add_argument(*setting.flags or [flag(name)], **how)


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
