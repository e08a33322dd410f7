"""From a measured run, predict another layout, accelerator, batch or precision, better overlap, or a fusion."""

from capplan.kind import HARDWARE, Kind, Subject
from core.spec.setting import Setting
from core.spec.settings import SETTINGS

_CHANGES = {
    "overlap": Setting("changes", "Communication hidden", float, "The share to hide, from 0 to 1"),
    "fusions": Setting(
        "changes", "Fusions", list, "A pattern from `capplan integrate`; may be repeated", flags=("--fusion",)
    ),
}
KIND = Kind(
    package=__name__,
    label="What if",
    command="what-if",
    help=__doc__,
    function="what_if",
    subjects=(
        Subject("run", "analysis", "A saved explanation or measurement, or a capture that states its own job"),
        HARDWARE._replace(help="Another accelerator or cluster", required=False, flag=True),
    ),
    settings=_CHANGES | SETTINGS,
    slow=True,
    view="what_ifs",
)
