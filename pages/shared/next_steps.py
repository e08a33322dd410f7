"""What can be done with a record. What its files leave open is asked for first, and never assumed."""

from typing import Any

import streamlit as st

from capplan.catalogue import wording
from capplan.catalogue.models import list_models, named_model
from capplan.kind import Kind, kinds
from capplan.kinds.run_record.result import RunRecords
from capplan.runs import jobs, network
from capplan.runs.clusters import cluster_from_files
from capplan.runs.jobs import StatedJob
from capplan.runs.sources import is_measured
from capplan.training.request import default_settings
from core.errors import InputError
from core.reality.records import Record
from core.spec.limits import MAX_DEVICES
from ingest.hardware_fields import MAX_NAME_LENGTH
from pages.shared import pickers, scenario
from pages.shared.import_inputs import token
from pages.shared.text import error, escape, warnings

_PLANNED_ON = {
    "training": {"estimate": "Estimate"},
    "post-training": {"post_training": "Post-training"},
    "serving": {"simulation": "Serving", "kv": "KV cache"},
}
"""For each workload, the kinds that plan it, with their pages."""
_OPENED_AT: dict[str, dict[str, object]] = {"Serving": {"question": "simulate"}}
_EXAMPLE_INPUTS = {
    "Post-training": ("prompts_per_step", "output_len", "mean_input_len", "mean_output_len", "examples", "adapter"),
    "Serving": ("max_ttft_ms", "max_tpot_ms"),
    "KV cache": ("seqlen",),
}
_EXAMPLE_SIZES = ("batchsize", "seqlen")
"""A page's example has its own, so these are handed over even where they are the default."""


def offer(result: RunRecords) -> None:
    run = result["runs"][0]
    if run["workload"] in ("machine", "network"):
        _cluster(result)
    elif run["workload"] in _PLANNED_ON and (run["settings"] or is_measured(run)):
        with st.container(border=True):
            _plan(run)


def _plan(run: Record) -> None:
    pages = {page: kinds()[kind] for kind, page in _PLANNED_ON[run["workload"]].items()}
    main = next(iter(pages.values()))
    job = jobs.job_in(run, main.settings)
    answers = _ask(run, job, main)
    waiting = any(value is None for value in answers.values())
    explainable = is_measured(run)
    with st.container(horizontal=True):
        if explainable and st.button("Explain the gap", type="primary", disabled=waiting):
            sizes = {"model": job.model, "hardware": job.hardware, "calibration": None} | answers
            shown = {name: sizes.pop(name) for name in ("model", "hardware", "calibration")}
            st.session_state["imported_log"] = run, shown | {"settings": _own(job.settings) | sizes}
            scenario.open_page("Plan against reality", {"run": "Log"})
        for page, kind in pages.items():
            first = kind is main and not explainable
            if st.button(f"Open in {page}", type="primary" if first else "secondary", disabled=waiting):
                settings = _own(jobs.job_in(run, kind.settings).settings)
                settings = _without_example(page) | settings
                scenario.open_page(
                    page, {"model": job.model, "hardware": job.hardware} | settings | answers | _OPENED_AT.get(page, {})
                )


def _without_example(page: str) -> dict[str, Any]:
    """The inputs that a page's example fills in are emptied, so that none passes for the user's."""
    return dict.fromkeys(_EXAMPLE_INPUTS.get(page, ()), "")


def _own(settings: dict[str, Any]) -> dict[str, Any]:
    """Without those that only repeat the framework's defaults."""
    usual = default_settings(settings["framework"]) if "framework" in settings and "algorithm" not in settings else {}
    return {name: value for name, value in settings.items() if name in _EXAMPLE_SIZES or usual.get(name) != value}


def _ask(run: Record, job: StatedJob, kind: Kind) -> dict[str, object]:
    """None for each that has no answer yet."""
    missing, key, problem = list(job.missing), token(run), None
    try:
        if job.model:
            st.caption(
                escape(
                    f"The model is taken to be {job.model if '=' in job.model else named_model(job.model).model.name}."
                )
            )
    except InputError as refusal:
        missing, problem = ["model", *missing], refusal
    if not missing:
        return {}
    st.markdown("**The files do not settle these. Fill them in to go on.**")
    warnings([str(problem)] if problem else [])
    answers, names = dict[str, object](), pickers.hardware_names()
    for name, column in zip(
        missing,
        st.columns([2 if name in ("model", "hardware") else 1 for name in missing] + [2] * (len(missing) < 3)),
        strict=False,
    ):
        how: dict[str, Any] = {"key": f"import_{name}_{key}"}
        if name == "model":
            answers[name] = column.selectbox("Model", list_models(), None, accept_new_options=True, **how)
        elif name == "hardware":
            answers[name] = column.selectbox("Accelerator", names, None, format_func=names.__getitem__, **how)
        elif (setting := kind.settings[name]).choices:
            answers[name] = column.selectbox(setting.label, setting.choices, None, help=setting.help, **how)
        else:
            answers[name] = column.number_input(
                setting.label, setting.least, setting.most, None, help=setting.help, **how
            )
    return answers


def _cluster(result: RunRecords) -> None:
    seen, names, key = network.cluster_figures(result["runs"]), pickers.hardware_names(), token(result["runs"])
    parts = [name for name in names if "×" not in names[name]]
    with st.container(border=True):
        st.markdown("**Make or correct a cluster**")
        left, middle, right = st.columns([2, 2, 1])
        name = left.text_input("Cluster's name", max_chars=MAX_NAME_LENGTH, key=f"import_cluster_{key}").strip()
        found = parts.index(seen["accelerator"]) if "accelerator" in seen else None
        hardware = middle.selectbox(
            "Accelerator", parts, found, format_func=names.__getitem__, key=f"import_part_{key}"
        )
        grey = f"{seen['cluster_devices']:,} seen" if "cluster_devices" in seen else None
        devices = right.number_input("Devices", 1, MAX_DEVICES, None, placeholder=grey, key=f"import_devices_{key}")
        if not (name and hardware):
            return
        try:
            preview = cluster_from_files(name, result, hardware=hardware, devices=devices, apply=False)
            if preview["changes"]:
                st.dataframe(wording.change_rows(preview), hide_index=True)
            warnings(preview["warnings"])
            if st.button("Store the cluster", type="primary", disabled=not preview["changes"]):
                cluster_from_files(name, result, hardware=hardware, devices=devices)
                st.success(f"Stored. Choose {escape(name)} as the accelerator on any planning page.")
            elif not preview["changes"]:
                st.caption(wording.summary(preview))
        except InputError as refusal:
            error(refusal)
