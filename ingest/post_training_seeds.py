"""What ships with capplan for post-training: libraries' defaults, constants, and the errors on published runs."""

import json
import tomllib
from functools import cache

from core.post_training.constants import Constants, Loop
from core.spec.post_training import Library
from core.timing.efficiency import Efficiency
from core.training.confidence import PublishedRun
from ingest import seed_files, serving_seeds

CONSTANTS_FILE = "post_training_constants.csv"
HOLDOUT_FILE = "post_training_holdout.json"
RUNS = seed_files.SEEDS / "post_training_runs.csv"


@cache
def libraries() -> dict[str, Library]:
    """A training framework is a library too, with no defaults but itself."""
    entries = tomllib.loads((seed_files.SEEDS / "post_training_libraries.toml").read_text(encoding="utf-8"))
    for name, framework in seed_files.frameworks().items():
        entries.setdefault(name, {"description": framework.description, "defaults": {"train_backend": name}})
    empty: dict[str, object] = {"generating_defaults": {}, "backend_defaults": {}}
    return {name: Library(name=name, **(empty | entry)) for name, entry in entries.items()}


def constants(efficiency: Efficiency) -> Constants:
    loop = Loop(**{row["name"]: float(row["value"]) for row in seed_files.read_table(CONSTANTS_FILE)})
    return Constants(efficiency, serving_seeds.constants()._replace(efficiency=serving_seeds.served(efficiency)), loop)


@cache
def holdout() -> list[PublishedRun]:
    """The scored runs, each with the errors that `scripts/fit_post_training.py` found with its source left out."""
    runs: list[PublishedRun] = json.loads((seed_files.SEEDS / HOLDOUT_FILE).read_bytes())
    return runs
