"""The rows of a table of serving runs under load, each with its model and its accelerator."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from capplan.catalogue.hardware import list_hardware, load_hardware
from capplan.catalogue.models import named_model
from core.errors import InputError
from core.serving.simulation.replay import LoadReplay
from core.spec.setting import check_settings
from core.spec.simulation import SIMULATION_SETTINGS
from ingest import load_table, seed_files
from ingest.loose_hardware import identify
from ingest.sheets import Row, read_sheet

PUBLISHED = seed_files.SEEDS / "serving_load_runs.csv"


class LoadCase(NamedTuple):
    run_id: str
    source: str
    replay: LoadReplay
    measured: dict[str, float]
    assumed: list[str]
    url: str

    @property
    def hardware(self) -> str:
        return self.replay.served.part.id

    def predicted(self, figures: Mapping[str, object]) -> dict[str, float]:
        """Those of its measured figures that have a prediction."""
        return {name: value for name in self.measured if isinstance(value := figures[name], float) and value}


def read_cases(name: str, content: bytes) -> tuple[list[LoadCase], list[dict[str, str]]]:
    """With them, the `run_id` and `reason` of each row that cannot be read."""
    catalogue, model_of = list_hardware(), cache(lambda name: named_model(name).model)

    def case(run_id: str, row: Row) -> LoadCase:
        run = load_table.to_run(row)
        hardware, choice = identify(catalogue, run.hardware)
        settings = check_settings(run.settings, SIMULATION_SETTINGS)
        replay = LoadReplay(model_of(run.model), load_hardware(hardware).accelerator, settings, saturated=run.saturated)
        assumed = run.assumed + ([choice] if choice else [])
        measured = {} if "doubt" in row.cells else load_table.measurements(row)
        source = row.cells.get("source_group") or row.cells.get("engine", "")
        return LoadCase(run_id, source, replay, measured, assumed, row.cells.get("url", ""))

    cases, skipped = [], []
    for row in read_sheet(name, content, load_table.COLUMNS, keep_ragged=True).rows:
        run_id = row.cells.get("run_id", f"line {row.line}")
        try:
            cases.append(case(run_id, row))
        except InputError as error:
            skipped.append({"run_id": run_id, "reason": str(error)})
    return cases, skipped


def published() -> list[LoadCase]:
    return read_cases(PUBLISHED.name, PUBLISHED.read_bytes())[0]
