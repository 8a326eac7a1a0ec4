"""The options of `audit_streaming` and `earspan audit`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from earspan import options
from earspan.options import Files, Number, Options, Values, argument, option

if TYPE_CHECKING:
    import torch

    from earspan.models.model import Model
    from earspan.results.storage import StrPath


@dataclass(frozen=True)
class AuditOptions(Options):
    """Find a model's exact look-ahead and history, and the module at fault."""

    model: Model | StrPath = options.model_argument()
    audio: Any = argument(Files(), "Sound to test on. By default it is noise.", None)
    _: KW_ONLY
    span: float = option(
        4.0,
        Number(0.5, 30, "seconds"),
        "Frames are tested over this long, and a layer that hears farther has no bound.",
    )
    max_look_ahead: float | None = option(
        None, Number(0, 30, "seconds"), "The budget. Past it, the command exits with 1."
    )
    offline: Model | StrPath | None = option(
        None,
        Values(),
        "The whole-input form of a chunked model, to compare it with.",
        setting=False,
    )
    sample_rate: int | None = options.sample_rate_option()
    device: str | torch.device | None = options.device_option()
    progress: bool = options.progress_option()
