"""Making pictures and clips: the parts around a diffusion transformer, and the settings under their public names."""

from dataclasses import dataclass
from typing import Any

from core.spec.model import Model
from core.spec.parts import LatentDecoder
from core.spec.serving import SERVING_SETTINGS
from core.spec.setting import Setting
from core.spec.settings import SETTINGS

DIFFUSION_SETTINGS = {
    "image_size": Setting("picture", "Image size", str, "Pixels, such as 1280x720; by default the pipeline's"),
    "video_frames": Setting("picture", "Video frames", int, "Of one clip", most=2**14),
    "steps": Setting("picture", "Steps", int, "Denoising steps", most=10_000),
    "guidance": Setting("picture", "Guidance", bool, "Classifier-free: each step runs with the prompt and without"),
    "batchsize": Setting("running", "At once", int, "Pictures or clips that are made together", most=2**12),
    "cp": Setting("running", "Devices", int, "That share one picture's tokens (Ulysses)", most=64),
    "weight_dtype": SERVING_SETTINGS["weight_dtype"]._replace(group="running", help="Of the transformer"),
    "compiled": SETTINGS["compiled"]._replace(group="running", help="torch.compile fuses norms and pointwise work"),
    "tuned_attention": SETTINGS["tuned_attention"]._replace(group="running"),
    "offload": Setting("running", "Offload", bool, "Each part waits in RAM, and is on the device only while it runs"),
    "host_memory_gib": SETTINGS["host_memory_gib"]._replace(group="running"),
}


@dataclass(frozen=True, kw_only=True)
class DiffusionPipeline:
    name: str
    text_encoders: list[tuple[Model, int]]
    """Each with the tokens that it reads."""
    decoder: LatentDecoder
    denoisers: int
    """Transformers of one shape, which take the steps in turn."""
    defaults: dict[str, Any]
