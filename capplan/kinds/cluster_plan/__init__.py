"""Schedule many jobs and services on the clusters: what is on time, what it costs, and whether to rent or buy."""

from capplan.kind import Kind, Subject
from core.spec.setting import Setting

_KEEP = "A saved cluster plan. Its jobs that started before today stay as they are"
KIND = Kind(
    package=__name__,
    label="Cluster plan",
    command="schedule",
    help=__doc__,
    function="schedule",
    subjects=(
        Subject("plan", "plan", "A YAML, CSV or Excel file of clusters and jobs"),
        Subject("keep", "analysis", _KEEP, required=False, flag=True),
    ),
    settings={
        "today": Setting("plan", "Today", str, "A date or a day's number; no job starts before it", or_number=True),
        "time_limit": Setting("solver", "Time limit (s)", float, "Seconds of search for each schedule. Default: 5"),
    },
    labels={
        "feasible": "All on time",
        "finish_day": "Last job ends on day",
        "rented_device_hours": "Rented device-hours",
        "chance": "Chance that all are on time",
        "proven": "Proven best",
    },
    slow=True,
    view="cluster_plans",
)
