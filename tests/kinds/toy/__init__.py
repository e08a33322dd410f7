"""A whole kind of analysis in one folder: how long a model's weights take to download."""

from capplan.kind import MODEL, Kind
from core.spec.setting import Setting

KIND = Kind(
    package=__name__,
    label="Download time",
    command="download",
    help=__doc__,
    function="download_time",
    subjects=(MODEL,),
    settings={"line_gbps": Setting("line", "Line (Gb/s)", float, "The line's speed (default: 1)")},
    labels={"dl_seconds": "Time to download"},
    view="downloads",
)
