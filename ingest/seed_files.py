"""The text files that ship with capplan: hardware, model dimensions, frameworks and fitted constants.

Every command loads this module, so each function imports the types that it builds.
"""

from __future__ import annotations

import csv
import hashlib
import json
import tomllib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core.errors import InputError
from core.store.catalogue import StoredConfig

if TYPE_CHECKING:
    from core.spec.settings import Framework
    from core.timing.efficiency import Efficiency
    from core.timing.kernel_curves import PartCurves
    from core.training.confidence import PublishedRun

SEEDS = Path(__file__).with_name("seeds")
DEFAULT_FRAMEWORK = "transformers"
KERNEL_CURVES_FILE = "kernel_curves.json"


def read_table(name: str) -> list[dict[str, str]]:
    with (SEEDS / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def catalogue_digest() -> str:
    return hashlib.sha256(b"".join((SEEDS / name).read_bytes() for name in ("hardware.csv", "models.json"))).hexdigest()


def catalogue() -> tuple[list[dict[str, Any]], list[StoredConfig]]:
    from ingest.config_file import RESOLVER_VERSION

    hardware = [{column: value or None for column, value in row.items()} for row in read_table("hardware.csv")]
    models = json.loads((SEEDS / "models.json").read_bytes())
    return hardware, [
        StoredConfig(name.casefold(), name, "builtin", sizes, sizes, RESOLVER_VERSION) for name, sizes in models.items()
    ]


@cache
def launch_rules() -> dict[str, list[dict[str, Any]]]:
    """By framework, and by the release that an export is written for."""
    return tomllib.loads((SEEDS / "launch_rules.toml").read_text(encoding="utf-8"))


@cache
def frameworks() -> dict[str, Framework]:
    """A framework's `like` names another whose entries it starts from."""
    from core.spec.settings import Framework

    found: dict[str, Framework] = {}
    for name, entry in tomllib.loads((SEEDS / "frameworks.toml").read_text(encoding="utf-8")).items():
        base = vars(found[entry["like"]]) if "like" in entry else {}
        tables = {key: base.get(key, {}) | entry.get(key, {}) for key in ("defaults", "sharded_defaults", "supports")}
        tables["supports"]["rules"] = launch_rules().get(name, tables["supports"].get("rules", []))
        found[name] = Framework(name=name, description=entry["description"], **tables)
    return found


def framework(name: str | None) -> Framework:
    key = (name or DEFAULT_FRAMEWORK).casefold()
    if key not in frameworks():
        raise InputError(f"Unknown framework {name!r}. Choose from {', '.join(frameworks())}.")
    return frameworks()[key]


@cache
def efficiency() -> Efficiency:
    from core.timing.efficiency import Efficiency

    constants = {row["name"]: float(row["value"]) for row in read_table("training_constants.csv")}
    return Efficiency(kernel_curves=kernel_curves(), **constants)


def kernel_curves(folder: Path = SEEDS) -> tuple[PartCurves, ...]:
    """What `scripts/fit_kernels.py` wrote."""
    from core.timing.kernel_curves import Curve, PartCurves

    return tuple(
        PartCurves({kernel: Curve(**curve) for kernel, curve in entry["curves"].items()}, **entry["part"])
        for entry in json.loads((folder / KERNEL_CURVES_FILE).read_bytes())["parts"]
    )


@cache
def training_holdout() -> list[PublishedRun]:
    """The published runs, each with the errors that `scripts/fit_training.py` found with its source left out."""
    runs: list[PublishedRun] = json.loads((SEEDS / "training_holdout.json").read_bytes())
    return runs
