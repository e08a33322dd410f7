"""Plan a whole run: the devices, days, dollars and kWh that meet a deadline or a budget."""

from capplan.kind import CALIBRATION, HARDWARE, MODEL, Kind
from core.spec.setting import Setting
from core.spec.settings import SEARCH_SETTINGS

GOAL = {
    "tokens": Setting("goal", "Training tokens", str, "Such as 2T or 300B", required=True, or_number=True),
    "deadline": Setting("goal", "Deadline", str, "Days from now, or a date as YYYY-MM-DD", or_number=True),
}
OPERATIONS = {
    "device_mtbf_hours": Setting("assumptions", "MTBF (h)", float, "Hours between failures of one device"),
    "restart_minutes": Setting("assumptions", "Restart (min)", float, "From a failure until the checkpoint is read"),
    "power_overhead": Setting(
        "assumptions", "Power factor", float, "Hosts, network and cooling, times the devices' rated power"
    ),
    "checkpoint_gbs": Setting("storage", "Writes (GB/s)", float, "The whole job's; by default it grows with the job"),
    "read_gbs": Setting("storage", "Reads (GB/s)", float, "The whole job's, of data and of a checkpoint"),
    "storage_tb": Setting("storage", "Storage (TB)", float, "For the kept checkpoints and the data set"),
    "kept_checkpoints": Setting("storage", "Checkpoints kept", int, "How many are stored at once"),
    "async_checkpoints": Setting("storage", "Async saves", bool, "Copy to RAM, and write while training goes on"),
    "data_bytes_per_token": Setting("storage", "Bytes per token", float, "Of the data set as it is stored"),
}
RUN_SETTINGS = {
    "chance_percent": Setting("goal", "Chance (%)", float, "Of meeting the deadline and the budget"),
    "budget_usd": Setting("goal", "Budget ($)", float, "The most that the run may cost"),
    "max_gpus": Setting("goal", "Most devices", int, "The most that could be had"),
    "usd_per_hour": Setting("assumptions", "Price ($/h)", float, "For one device, in place of the catalogue's"),
    **OPERATIONS,
}
KIND = Kind(
    package=__name__,
    label="Run plan",
    command="plan",
    help=__doc__,
    function="plan_run",
    subjects=(MODEL, HARDWARE, CALIBRATION),
    settings=GOAL | RUN_SETTINGS | {name: each for name, each in SEARCH_SETTINGS.items() if name != "gpus"},
    slow=True,
    starts_from=("training",),
    view="run_plans",
)
