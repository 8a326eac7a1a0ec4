"""What a model that writes text or phones can do beyond giving its layers."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn


class Attention(NamedTuple):
    """One layer's attention to one utterance, without padding or prompt."""

    weights: Tensor
    """[heads, steps, frames]."""
    step_states: Tensor | None = None
    """[steps, units]: what the queries were made from."""
    frame_states: Tensor | None = None
    """[frames, units]: what the keys were made from."""
    tokens: tuple[str, ...] = ()
    """What a decoder writes at each step. One that begins a word begins with a space."""
    block: str = ""
    """The layer that an encoder's attention is a part of."""


class Ctc(NamedTuple):
    layer: str
    """The layer that gives each frame's log-probabilities."""
    spell: Callable[[list[int]], str]
    """From each frame's best label to text."""


@dataclass(frozen=True)
class Recogniser:
    network: nn.Module
    """All of it, the decoder included."""
    transcribe: Callable[[list[Tensor]], list[str]]
    """From utterances [samples] of any lengths to their text, or phones with spaces between."""
    phones: tuple[str, ...] = ()
    """The phones that it writes, if it does not write words."""
    ctc: Ctc | None = None
    attend: Callable[[Tensor, str | None], list[Attention]] | None = None
    """Cross-attention by layer, following a transcript, or its own output if given none."""
    speaking: Callable[[str | None], AbstractContextManager[list[str]]] = lambda _: nullcontext([])
    """While this is entered it hears that language, or its own. Any that it guesses are listed."""
    shipped_heads: Callable[[], list[list[int]]] = list
    """The [layer, head] pairs by which the model's own settings time words."""
    load_rest: Callable[[], object] = lambda: None
    """Completes a `network` of which only the audio encoder has been loaded."""
