"""What the user asks of a measurement, checked."""

from dataclasses import dataclass

from earspan.audio.stretching import STRETCHERS, stretch_factors
from earspan.corpus.words import WordSelection
from earspan.errors import EarspanError, check_choice, check_number, check_seed

PAPER_DURATIONS = (
    *(0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.2, 0.24, 0.28, 0.34),
    *(0.4, 0.48, 0.58, 0.7, 0.84, 1.0, 1.2, 1.44, 1.72, 2.06, 2.48),
)
DEFAULT_PRECISION = 0.1
LONGEST_DURATION = 30


@dataclass(frozen=True)
class Settings:
    """The options of `measure_windows` that shape the result."""

    durations: tuple[float, ...] | None
    segments: int | None
    precision: float | None
    threshold: float
    crossfade: float
    stretch: tuple[float, ...]
    stretcher: str
    context: str
    words: WordSelection | None
    as_published: bool
    block: float | None
    normalize: bool
    full_precision: bool
    seed: int

    def __post_init__(self) -> None:
        if self.segments is not None and self.precision is not None:
            raise EarspanError("Give segments or precision, not both: each says when to stop.")
        if self.segments is not None:
            check_number("segments", self.segments, 1, 1_000_000, whole=True)
        if self.precision is not None:
            check_number("precision (a fraction: 0.1 is 10%)", self.precision, 0.002, 1)
        if self.block is not None:
            check_number("block (seconds)", self.block, 2, 600)
        check_threshold(self.threshold)
        check_number("crossfade (seconds)", self.crossfade, 0, 1)
        check_seed(self.seed)
        stretch_factors(self.stretch)
        check_choice("stretcher", self.stretcher, STRETCHERS)
        check_choice("context", self.context, ("random", "natural"))
        for duration in self.durations or ():
            check_number("Each duration (seconds)", duration, 0.001, LONGEST_DURATION)
            if duration < self.crossfade:
                raise EarspanError(
                    f"A duration of {duration} s is shorter than the crossfade, "
                    f"{self.crossfade} s. Drop it, or shorten the crossfade."
                )
        if self.durations is not None and not 2 <= len(set(self.durations)) <= 200:
            raise EarspanError(
                f"A window needs 2 to 200 different durations, not {len(set(self.durations))}."
            )

    @property
    def factors(self) -> tuple[float, ...]:
        return stretch_factors(self.stretch)

    @property
    def target(self) -> float | None:
        """The precision to stop at, unless a count of segments says when to stop."""
        return None if self.segments else self.precision or DEFAULT_PRECISION

    @property
    def pooled(self) -> bool:
        """Whether neighbouring durations lend each other their segments."""
        return self.segments is None and not self.as_published


def check_threshold(threshold: float) -> None:
    check_number("threshold", threshold, 0.01, 0.999)
