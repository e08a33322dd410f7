"""Widgets made from a table of settings. Each is kept in the scenario, and the URL, under the setting's own name."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core.spec.setting import Setting
from pages.shared import link_values, scenario
from pages.shared.text import page_labels

_SWITCH = {"on": True, "off": False}
_NARROW_CHOICE = 4
"""The letters that a filled select shows in half of the sidebar."""


def in_widget(value: object) -> object:
    """A switch is on or off, so that it can also be left empty."""
    return {True: "on", False: "off"}[value] if isinstance(value, bool) else value


def emptied(settings: Mapping[str, Setting]) -> dict[str, object]:
    """For `apply`."""
    return dict.fromkeys(settings)


def widget(name: str, setting: Setting, *, default: object = None, value: Any = None) -> Any:
    """None while it is left empty, when `default` shows in grey. With a `value`, it starts filled in."""
    page_labels()[name], grey = setting.label, "auto" if default is None else str(in_widget(default))
    read = partial(link_values.setting_value, setting)
    shown = scenario.value(name, read(scenario.texts(value)), read)
    required = bool(setting.choices) and value is not None
    common = scenario.widget(name, value if required and shown is None else shown)
    common |= {"help": setting.help, "placeholder": grey}
    if setting.kind is bool:
        return _SWITCH.get(st.selectbox(setting.label, list(_SWITCH), index=None, **common) or "")
    if setting.choices:
        return st.selectbox(setting.label, setting.choices, index=0 if required else None, **common)
    if setting.kind is int:
        return st.number_input(setting.label, setting.least, setting.most, None, **common)
    if setting.kind is float:
        return st.number_input(setting.label, min_value=0.0, value=None, format="%.12g", **common)
    return st.text_input(setting.label, **common).strip() or None


def workload(choices: Sequence[str]) -> str:
    shown = scenario.value("workload", choices[0], partial(link_values.one_of, choices))
    return str(st.radio("Workload", choices, horizontal=True, **scenario.widget("workload", shown)))


def question(questions: Mapping[str, str]) -> str:
    """Which of them a page answers, by its key."""
    choices = list(questions)
    how = scenario.widget("question", scenario.value("question", choices[0], partial(link_values.one_of, choices)))
    return str(st.radio("Question", choices, format_func=questions.__getitem__, horizontal=True, **how))


def grid(
    settings: Mapping[str, Setting],
    names: Iterable[str],
    defaults: Mapping[str, object],
    values: Mapping[str, object] | None = None,
    columns: int = 2,
) -> dict[str, object]:
    """The settings that are filled in. A select with long choices takes two cells, so that none is cut off."""
    listed, chosen = list(names), {}
    narrow = [name for name in listed if all(len(str(each)) <= _NARROW_CHOICE for each in settings[name].choices)]
    narrow = narrow[: len(narrow) - len(narrow) % 2] if columns == 2 else narrow
    free: list[DeltaGenerator] = []
    for name in listed:
        if name in narrow:
            free = free or list(st.columns(columns, vertical_alignment="bottom"))
        cell = free.pop(0) if name in narrow else st.columns(max(1, columns // 2))[0]
        with cell:
            chosen[name] = widget(name, settings[name], default=defaults.get(name), value=(values or {}).get(name))
    return {name: value for name, value in chosen.items() if value is not None}


def groups(
    settings: Mapping[str, Setting], titles: Mapping[str, str], defaults: Mapping[str, object], skip: Iterable[str] = ()
) -> dict[str, object]:
    """An expander for each group in `titles`. It is marked when anything inside is set, and open when that is part of
    the workload, which may have come from another page."""
    chosen: dict[str, object] = {}
    opened: set[str] = st.session_state.setdefault("opened_groups", set())
    for group, title in titles.items():
        names = [name for name, setting in settings.items() if setting.group == group and name not in skip]
        changed = [name for name in names if scenario.chosen(name)]
        opened |= {title} if any(map(scenario.follows, changed)) else set()
        with st.expander(title, title in opened, icon=":material/edit:" if changed else None, key=f"group_{group}"):
            chosen |= grid(settings, names, defaults)
    return chosen


def apply(values: Mapping[str, object]) -> None:
    """Fills widgets in, before they are drawn. `scenario.replace` also empties all the others."""
    scenario.choose(values)
