"""Choose a model's size and its training tokens for a budget, or for a cluster and a time, by a scaling law."""

from capplan.kind import CALIBRATION, HARDWARE, Kind
from core.spec.setting import Setting
from core.spec.settings import SETTINGS

USUAL_DAYS, USUAL_SEQLEN, USUAL_LAW = 60, 4096, "besiroglu"
_TERMS = {"e": "E", "a": "A", "b": "B", "alpha": "alpha", "beta": "beta"}
MEANS = {
    "budget_usd": Setting("means", "Budget ($)", float, "For training, and for serving if any is expected"),
    "deadline": Setting("means", "Deadline", str, "Days from now, or a date as YYYY-MM-DD", or_number=True),
    "gpus": Setting("means", "Devices", int, "By default a cluster's, or as many as spend the budget", most=2**17),
    "served_tokens": Setting(
        "means", "Served tokens", str, "In and out, over the model's life: such as 5T", or_number=True
    ),
    "usd_per_hour": Setting("means", "Price ($/h)", float, "For one device, in place of the catalogue's"),
    "law": Setting(
        "law", "Scaling law", str, "A published fit of loss to size and tokens", ("besiroglu", "chinchilla")
    ),
    **{
        f"law_{name}": Setting("law", f"Law's {term}", float, "In loss = E + A / N^alpha + B / D^beta")
        for name, term in _TERMS.items()
    },
}
TRAINING = {name: SETTINGS[name] for name in ("framework", "seqlen", "global_batch", "precision")}
KIND = Kind(
    package=__name__,
    label="Model size",
    command="size-model",
    help=__doc__,
    function="size_model",
    subjects=(HARDWARE, CALIBRATION),
    settings=MEANS | TRAINING,
    slow=True,
    view="model_sizes",
)
