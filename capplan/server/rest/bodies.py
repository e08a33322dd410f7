"""The routes' request bodies. That of a kind is made from its description, as its command's flags are."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, create_model, model_validator

from capplan.kind import Kind, Subject
from core.spec.setting import Setting
from core.spec.settings import CHECKPOINTING, SETTINGS
from core.store.analyses import MAX_NAME_LENGTH
from ingest.nesting import require_shallow

Text = Annotated[str, Field(min_length=1, max_length=4096)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"\S")]
Model = Annotated[
    Text, Field(description="A built-in name, a Hugging Face id or layers=…,hidden=…", examples=["Qwen/Qwen3-8B"])
]
Hardware = Annotated[Text, Field(description="An id, an alias or a cluster", examples=["nvidia_H100"])]
Fields = dict[str, tuple[Any, Any]]
"""Each field's type and default, as pydantic's `create_model` takes them."""


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _shallow(cls, values: object) -> object:
        require_shallow("The body", values)
        return values

    def given(self, names: Mapping[str, object]) -> dict[str, Any]:
        """Those of these fields that have a value."""
        return self.model_dump(include=set(names), exclude_none=True)


class Source(Body):
    """A profile, by one of the three."""

    upload_id: Text | None = Field(None, description="From POST /api/upload")
    profile_id: Text | None = Field(None, description="The id or name of a stored profile")
    path: Text | None = Field(None, description="On the server, under a folder that its operator lists")


class RunFile(Body):
    """A log, a config or the like, by one of the three."""

    text: Annotated[str, Field(min_length=1)] | None = Field(None, description="Its content")
    upload_id: Text | None = Field(None, description="From POST /api/upload")
    path: Text | None = Field(None, description="On the server, under a folder that its operator lists")


RunFiles = Annotated[list[RunFile], Field(min_length=1, max_length=200)]


class Saveable(Body):
    save: Name | None = Field(None, description="Keep the result under this name. It then has an `analysis_id`")


def is_nested(kind: Kind) -> bool:
    """With several profiles each is an object under its own name. The fields of a single one are the body's own."""
    return sum(subject.sort == "profile" for subject in kind.subjects) > 1


def of_kind(kind: Kind) -> object:
    fields = _of_settings(kind.settings)
    for subject in kind.subjects:
        fields |= _of_subject(subject, nested=is_nested(kind))
    if kind.starts_from:
        fields |= {subject.name: (fields[subject.name][0] | None, None) for subject in kind.subjects}
        fields["files"] = RunFiles | None, Field(None, description="Start from these; the other fields go over them")
        fields["run"] = int | None, Field(None, description="Which of their several runs, counted from 1")
    bases = (Saveable, Source) if kind.reads_profiles and not is_nested(kind) else (Saveable,)
    return _model(kind.command.title().replace("-", ""), bases, fields)


def _model(name: str, bases: tuple[type[Body], ...], fields: Any) -> Any:
    return create_model(name, __base__=bases, **fields)


def _of_subject(subject: Subject, *, nested: bool) -> Fields:
    match subject.sort:
        case "model":
            config = Field(None, description="In place of `model`: the content of a config.json")
            return {"model": (Model | None, None), "model_json": (dict[str, Any] | None, config)}
        case "profile":
            return {subject.name: (Source, ...)} if nested else {}
        case "files":
            return {subject.name: (RunFiles, ...)}
        case "plan":
            return {subject.name: (dict[str, Any], Field(description="A plan's tables, as its YAML file has them"))}
        case "trace":
            return {subject.name: (Text | None, Field(None, description="A request trace's id from POST /api/upload"))}
        case "capture":
            return {
                "probe": (dict[str, Any] | None, Field(None, description="In place of a profile: a probe's report")),
                "files": (RunFiles | None, Field(None, description="In place of a profile: a log, and its configs")),
            }
    described = Field(description=f"The name of a stored {subject.sort}")
    one: Any = Hardware if subject.sort == "hardware" else Annotated[Name, described]
    kind: Any = list[one] if subject.many else one
    return {subject.name: (kind, ...) if subject.required else (kind | None, None)}


def _of_settings(settings: Mapping[str, Setting], **aliases: str) -> Fields:
    fields = {}
    for key, setting in settings.items():
        kinds: dict[type, Any] = {str: Text | float if setting.or_number else Text, list: list[Text]}
        kind: Any = Literal[setting.choices] if setting.choices else kinds.get(setting.kind, setting.kind)
        more: dict[str, Any] = {"ge": setting.least, "le": setting.most} if kind is int else {}
        if key in aliases:
            more["validation_alias"] = AliasChoices(key, aliases[key])
        default = ... if setting.required else None
        fields[key] = kind if setting.required else kind | None, Field(default, description=setting.help, **more)
    return fields


_VIEWER_NAMES = {
    "batchsize": "batch_size",
    "seqlen": "seq_length",
    "gradient_checkpointing": "use_gradient_checkpointing",
}
TrainingConfig = _model("TrainingConfig", (Body,), _of_settings(SETTINGS | CHECKPOINTING, **_VIEWER_NAMES))


class ViewerAnalysis(Body):
    model_id: Model
    hardware: Hardware
    training_config: TrainingConfig | None = None  # type: ignore[valid-type]


class Rerun(Saveable):
    saved_hardware: bool = Field(False, description="Take the accelerator's saved figures, not today's")


class Expected(Body):
    name: Name | None = None
    note: Annotated[str, Field(max_length=10**6)] | None = None


class Labels(Expected):
    """What is left out stays as it is."""

    tags: list[Text] | None = None
    expected: Expected | None = Field(None, description="As you read them. If another edit came between: 409")
