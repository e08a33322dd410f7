"""Set a serving engine's measured prefill and decode steps beside the serving model's, batch by batch."""

from capplan.kind import CALIBRATION, HARDWARE, MODEL, PROFILE, Kind
from core.spec.serving import SERVING_SETTINGS
from core.spec.setting import Setting

_CONTEXT = "Tokens that the mean request holds, where the engine's marks do not say"
KIND = Kind(
    package=__name__,
    label="Serving explanation",
    command="explain-serving",
    help=__doc__,
    function="explain_serving",
    subjects=(PROFILE, MODEL, HARDWARE._replace(required=False), CALIBRATION),
    settings={name: SERVING_SETTINGS[name] for name in ("weight_dtype", "kv_dtype", "tp", "pp", "ep")}
    | {"seqlen": SERVING_SETTINGS["seqlen"]._replace(help=_CONTEXT)}
    | {"rank": Setting("capture", "Rank to follow", int, "Default: the first", least=0)},
    slow=True,
    view="serving_explanations",
)
