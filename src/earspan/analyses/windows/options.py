"""The options of `measure_windows` and `earspan windows`."""

from __future__ import annotations

from dataclasses import KW_ONLY, asdict, dataclass
from typing import TYPE_CHECKING, Any

from earspan import options
from earspan.errors import EarspanError
from earspan.inputs.corpus.word_selection import KINDS, WordSelection
from earspan.options import (
    Choice,
    File,
    Flag,
    Number,
    Numbers,
    Options,
    Values,
    option,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    import torch

    from earspan.models.model import Model
    from earspan.results.storage import StrPath

PAPER_DURATIONS = (
    *(0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.2, 0.24, 0.28, 0.34),
    *(0.4, 0.48, 0.58, 0.7, 0.84, 1.0, 1.2, 1.44, 1.72, 2.06, 2.48),
)
FINER_DURATIONS = (0.03, 0.05, 0.07)  # where the paper's lie far apart
DEFAULT_PRECISION = 0.1
LEAST_STRETCH = 0.01
THRESHOLD = Number(0.01, 0.999)


class Words(Values):
    """A `WordSelection`, or the kind of one with the paper's thresholds."""

    def checked(self, name: str, value: Any) -> WordSelection:
        if isinstance(value, WordSelection):
            return value
        return WordSelection(KINDS.checked(name, value))


@dataclass(frozen=True)
class WindowsOptions(Options):
    model: Model | StrPath = options.model_argument()
    audio: Any = options.audio_argument()
    _: KW_ONLY
    sample_rate: int | None = options.sample_rate_option()
    layers: str | Sequence[str] | None = options.layers_option()
    directions: bool = option(
        False,
        Flag(),
        "Add the layer NAME:directions after each: up to 64 mixtures of its units, from the "
        "fastest to the slowest.",
        setting=False,  # the layers say so
    )
    durations: Sequence[float] | None = option(
        None,
        Numbers(Number(0.001, 30, "seconds")),
        "Segment durations. By default those from 0.02 to 2.48 that the windows call for.",
    )
    segments: int | None = option(
        None,
        Number(1, 1_000_000, whole=True),
        "Run at least this many at every duration, instead of stopping at a precision.",
    )
    precision: float | None = option(
        None,
        Number(0.002, 1, "a fraction: 0.1 is 10%"),
        "Stop when each layer's typical unit is known to within this fraction, its median to 0.4 "
        "times that, and its adaptation to twice that. 0.1 unless `segments` is given.",
    )
    max_seconds: float | None = option(
        None,
        Number(0, float("inf")),
        "Stop after this long, once four durations have had a first round.",
        setting=False,
    )
    threshold: float = option(0.75, THRESHOLD, "The correlation that defines a window.")
    crossfade: float = option(
        0.02, Number(0, 1, "seconds"), "The length of the ramps between segments."
    )
    stretch: float | Sequence[float] | None = option(
        None, options.STRETCH, "Duration factors at which to measure too: 1.2 is slower speech."
    )
    stretcher: str = option("wsola", Choice(("wsola", "vocoder")), "wsola or vocoder.")
    context: str = option(
        "random",
        Choice(("random", "natural")),
        "random, or natural to play the first order as unbroken speech.",
    )
    words: str | WordSelection | None = option(
        None, Words(), "Centre segments on frequent or infrequent words, or a `WordSelection`."
    )
    alignments: StrPath | None = options.alignments_option()
    as_published: bool = option(
        False,
        Flag(),
        "Use the paper's free orders, whole frames, blocks, raw maximum and straight lines.",
    )
    block: float | None = option(
        None, Number(2, 600, "seconds"), "The length of each input to the model."
    )
    normalize: bool = option(True, Flag(), "Bring all recordings to one level.")
    full_precision: bool = options.full_precision_option()
    checkpoint: StrPath | None = option(
        None,
        File(),
        "A folder in which to keep progress, and from which to resume. The command uses one in "
        "OUT until the run ends.",
        setting=False,
    )
    seed: int = options.seed_option("the segments and their orders")
    device: str | torch.device | None = options.device_option()
    distributed: bool = option(
        False,
        Flag(),
        "Share the work with the other processes that torchrun started. All of them must make "
        "this call, and all get the result.",
        command=False,
        setting=False,
    )
    progress: bool = options.progress_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.segments is not None and self.precision is not None:
            raise EarspanError("Give segments or precision, not both: each says when to stop.")
        if self.alignments is not None and self.words is None:
            raise EarspanError("Alignments are used to centre segments on words. Give words too.")
        for factor in options.stretch_factors(self.stretch)[1:]:
            if abs(factor - 1) < LEAST_STRETCH:
                raise EarspanError(
                    f"A stretch of {factor} is too near 1: the adaptation index divides by the "
                    f"difference, and would be noise. It must differ by {LEAST_STRETCH} or more."
                )
        if self.durations is None:
            return
        if not 2 <= len(set(self.durations)) <= 200:
            raise EarspanError(
                f"A window needs 2 to 200 different durations, not {len(set(self.durations))}."
            )
        if min(self.durations) < self.crossfade:
            raise EarspanError(
                f"A duration of {min(self.durations)} s is shorter than the crossfade, "
                f"{self.crossfade} s. Drop it, or shorten the crossfade."
            )

    def settings(self) -> dict[str, Any]:
        words = self.word_selection and asdict(self.word_selection)
        return super().settings() | {"words": words, "stretch": self.stretch or ()}

    @property
    def word_selection(self) -> WordSelection | None:
        return self.words if isinstance(self.words, WordSelection) else None

    @property
    def factors(self) -> tuple[float, ...]:
        return options.stretch_factors(self.stretch)

    @property
    def target(self) -> float | None:
        """The precision to stop at, unless a count of segments says when to stop."""
        return None if self.segments else self.precision or DEFAULT_PRECISION

    @property
    def refines(self) -> bool:
        """Whether the run starts from a coarse set of durations, and adds those it needs."""
        return self.durations is None and self.pooled

    @property
    def pooled(self) -> bool:
        """Whether neighbouring durations lend each other their segments."""
        return self.segments is None and not self.as_published
