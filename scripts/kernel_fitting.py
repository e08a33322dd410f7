"""Fit kernel curves to timings: pooled over the measured parts, and then for each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cache
from typing import Any, get_args

import numpy as np

from capplan.catalogue.hardware import load_hardware
from core.reality.least_squares import Problem, Unknown, Values, Vector, cauchy
from core.spec.hardware import Accelerator
from core.timing.compute_time import Device
from core.timing.efficiency import Efficiency
from core.timing.kernel_curves import MOST_BANDWIDTH_SHARE, Curve, Kernel, PartCurves
from scripts.kernel_tables import Timings

KERNELS: tuple[Kernel, ...] = get_args(Kernel)
GRAPH_KERNEL_US = 2
"""A pointwise kernel replayed from a graph, as the benchmarks run them. A curve's start is what it takes beyond."""
NOISE = 0.1
"""The log error at which the loss turns from squared to logarithmic."""
WORTH = 300
"""One kernel's rows on a part count as this many independent ones against the priors, at most."""
UNKNOWNS = {
    "speed": Unknown(0.9, 0.2, 0.05, 1.5),
    "bandwidth": Unknown(0.85, 0.2, 0.3, MOST_BANDWIDTH_SHARE),
    "start_us": Unknown(2, 1, 0.01, 100),
    "tail_us": Unknown(2, 1, 0.01, 100),
    "tile_rows": Unknown(64, 0.7, 1, 256),
    "least_rows": Unknown(16, 0.7, 1, 128),
    "least_columns": Unknown(40, 0.7, 1, 128),
    "ramp": Unknown(100, 1, 1, 4000),
    "unhidden": Unknown(0.3, 0.7, 0.01, 1),
    "fp8": Unknown(0.9, 0.2, 0.2, 1.2),
    "fp8_block": Unknown(0.8, 0.2, 0.2, 1.2),
    "fp4": Unknown(0.8, 0.2, 0.2, 1.2),
    "block_rows": Unknown(32, 0.7, 1, 128),
}
BESIDE = {"passes": Unknown(1.2, 0.5, 0.3, 10), "us": Unknown(2, 1, 0.01, 100), "row_ns": Unknown(0.5, 2, 0.001, 100)}
"""A benchmark's own pointwise kernels, fitted so that they do not pass for slow products and then dropped: their
traffic against the operator list's and, for a quantising kernel, its time for a call and for a row."""
BY_TYPE = {
    "bf16": ("speed", "least_rows"),
    "fp8": ("fp8", "least_rows"),
    "int8": ("fp8", "least_rows"),
    "fp8_block": ("fp8_block", "block_rows"),
    "fp4": ("fp4", "least_rows"),
}
"""The parameters that only rows of some types inform."""
SMALL_TILE_ROWS = 16.0
"""The rows of a small matrix instruction. A fit would use more to stand for other losses, and so make one token
compute-bound on a sibling with a lower peak, or with 4-bit weights."""
AS_DENSE = ("least_columns", "ramp", "fp8", "fp8_block", "fp4")
"""A grouped product runs the same tiles as a dense one."""

Fitted = dict[str, PartCurves]


@cache
def accelerator(part: str) -> Accelerator:
    return load_hardware(part).accelerator


def burst_device(part: str, fitted: Iterable[PartCurves]) -> Device:
    """The curves as they were measured: every factor is 1, and the power limit has no time to act."""
    plain = {each.name: float(each.name.endswith("_factor")) for each in fields(Efficiency)}
    efficiency = Efficiency(**plain | {"kernel_us": GRAPH_KERNEL_US, "kernel_curves": tuple(fitted)})  # type: ignore[arg-type]
    return Device(accelerator(part), efficiency, compute="bf16", tuned_attention=True)


def predicted(device: Device, rows: Timings) -> Vector:
    """With the pointwise kernels as the operator list counts them."""
    matrix = sum(device.on_curve(rows.kernel, work) for work in rows.works)
    streaming = device.bandwidth * device.curves["product"].bandwidth
    return np.asarray(matrix + sum(w.moved_bytes / streaming + w.kernels * GRAPH_KERNEL_US * 1e-6 for w in rows.beside))


def beside_unknowns(rows: Timings) -> dict[str, Unknown]:
    names = BESIDE if rows.quantised_rows is not None else ("passes",) if rows.beside else ()
    return {f"{id(rows)} {name}": BESIDE[name] for name in names}


def as_benchmarked(device: Device, rows: Timings, values: Values) -> Vector:
    """With the benchmark's own pointwise kernels in place of the operator list's."""
    if not rows.beside:
        return predicted(device, rows)
    passes, *quantiser = (values[name] for name in beside_unknowns(rows))
    beside = tuple(work._replace(moved_bytes=work.moved_bytes * passes) for work in rows.beside)
    seconds = predicted(device, rows._replace(beside=beside))
    if rows.quantised_rows is None:
        return seconds
    return seconds + (quantiser[0] - GRAPH_KERNEL_US) * 1e-6 + rows.quantised_rows * quantiser[1] * 1e-9


def net_of_beside(device: Device, rows: Timings) -> Vector:
    """`as_benchmarked`, with only the benchmark's own pointwise kernels fitted."""

    def misses(values: Values) -> Vector:
        errors = np.log(as_benchmarked(device, rows, values) / rows.seconds) / NOISE
        return np.column_stack([errors, np.full(len(errors), WORTH / len(errors))])

    unknowns = beside_unknowns(rows)
    values = Problem(unknowns=unknowns, misses=misses, loss=cauchy).solve() if unknowns else {}
    return as_benchmarked(device, rows, values)


def described(part: str) -> PartCurves:
    """A part's specifications, without curves."""
    own = accelerator(part)
    peak, bandwidth, watts = own.peak_flops_per_s["bf16"], own.memory_bytes_per_s, own.power_watts
    assert peak and bandwidth and watts, f"{part} lacks a specification"
    known = PartCurves({}, part, own.architecture, own.asynchronous_matrix_units, peak, bandwidth, watts)
    return known._replace(inline_ecc=bool(own.inline_ecc))


def best_share(part: str, tables: Sequence[Timings]) -> float:
    """The catalogue's, or else the fastest of its products in the widest type that was timed."""
    products = [rows for rows in tables if rows.part == part and rows.kernel == "product"]
    rows = min(products, key=lambda each: each.label != "bf16")
    peak = accelerator(part).peak_flops_per_s[rows.works[0].dtype]
    fastest = float(np.quantile(rows.works[0].flops / rows.seconds, 0.99))
    assert peak
    return accelerator(part).best_matmul_share or min(0.95, fastest / peak)


def limits(kernel: Kernel, parts: Sequence[PartCurves]) -> tuple[dict[str, float], dict[str, float]]:
    """The parameters that are not fitted for this kernel, and those with a lower ceiling."""
    matmul, threaded = kernel in ("product", "grouped"), not parts[0].asynchronous_matrix_units
    highest = {"least_rows": SMALL_TILE_ROWS} if matmul or threaded else {}
    if kernel == "grouped":
        dense = parts[0].curves["product"]
        return {name: getattr(dense, name) for name in AS_DENSE}, highest | {"speed": dense.speed}
    if kernel == "decode":
        return dict.fromkeys(("tile_rows", "least_columns", "ramp"), 0.0), highest | {"fp8": 1.0}
    return {}, highest


def fit_curve(kernel: Kernel, tables: Sequence[Timings], parts: Fitted, prior: Curve | None) -> Curve:
    """One curve for all the rows. Each part weighs the same, and within a part each type by the root of its rows.

    What no row informs stays at its prior. `parts` gives each part's best product and its other curves.
    """
    tables = [rows for rows in tables if rows.kernel == kernel and rows.fitted.any()]
    start = prior or Curve(**{name: each.prior for name, each in UNKNOWNS.items()})
    fixed, highest = limits(kernel, [parts[rows.part] for rows in tables] or list(parts.values()))
    if not tables:
        return start._replace(**fixed)
    informed = {name for rows in tables for name in BY_TYPE.get(rows.label, BY_TYPE[rows.works[0].dtype])}
    uninformed = {name for names in BY_TYPE.values() for name in names} - informed
    names = [name for name in UNKNOWNS if name not in fixed and name not in uninformed]
    unknowns = {}
    for name in names:
        high = highest.get(name, UNKNOWNS[name].high)
        unknowns[name] = UNKNOWNS[name]._replace(prior=min(high, getattr(start, name)), high=high)
    for rows in tables:
        unknowns |= beside_unknowns(rows)
    weights = row_weights(tables)

    def curve_of(values: Values) -> Curve:
        return start._replace(**fixed, **{name: values[name] for name in names})

    def misses(values: Values) -> Vector:
        curve, errors = curve_of(values), []
        for rows in tables:
            own = parts[rows.part]
            device = burst_device(rows.part, [own._replace(curves={**own.curves, kernel: curve})])
            errors.append(np.log(as_benchmarked(device, rows, values) / rows.seconds))
        return np.column_stack([np.concatenate(errors) / NOISE, weights])

    return curve_of(Problem(unknowns=unknowns, misses=misses, loss=cauchy, tolerance=1e-4).solve())


def row_weights(tables: Sequence[Timings]) -> Vector:
    roots: dict[str, float] = defaultdict(float)
    for rows in tables:
        roots[rows.part] += rows.fitted.sum() ** 0.5
    return np.concatenate([rows.fitted * WORTH / rows.fitted.sum() ** 0.5 / roots[rows.part] for rows in tables])


def thinned(rows: Timings, most: int) -> Timings:
    """A random sample, which is as good for a pooled curve and much quicker."""
    kept = np.random.default_rng(0).permutation(len(rows.seconds))[:most]

    def pick(value: Any) -> Any:
        if isinstance(value, tuple):
            picked = [pick(each) for each in value]
            return type(value)(*picked) if hasattr(value, "_fields") else tuple(picked)
        return value[kept] if isinstance(value, np.ndarray) else value

    return Timings(*pick(rows))


def fit_curves(tables: Sequence[Timings], parts: Fitted, prior: PartCurves | None) -> dict[Kernel, Curve]:
    """Products first, since their bandwidth also times the pointwise kernels around grouped products."""
    curves: dict[Kernel, Curve] = {}
    for kernel in KERNELS:
        known = {name: each._replace(curves=curves) for name, each in parts.items()}
        curves[kernel] = fit_curve(kernel, tables, known, prior and prior.curves[kernel])
    return curves


def pooled(tables: Sequence[Timings], parts: Fitted, asynchronous: bool) -> PartCurves:
    own = [rows for rows in tables if accelerator(rows.part).asynchronous_matrix_units == asynchronous]
    curves = fit_curves([thinned(rows, 200) for rows in own], parts, None)
    return PartCurves(curves, asynchronous_matrix_units=asynchronous)


def fit_all(tables: Sequence[Timings]) -> list[PartCurves]:
    """The pooled curves, then each part's with those as its prior."""
    tables = [rows for rows in tables if rows.fitted.any()]
    names = sorted({rows.part for rows in tables})
    parts = {name: described(name)._replace(best_matmul_share=best_share(name, tables)) for name in names}
    pools = [pooled(tables, parts, asynchronous) for asynchronous in (False, True)]
    for name, part in parts.items():
        own = [thinned(rows, 3000) for rows in tables if rows.part == name]
        parts[name] = part._replace(curves=fit_curves(own, parts, pools[part.asynchronous_matrix_units]))
    return [*pools, *parts.values()]
