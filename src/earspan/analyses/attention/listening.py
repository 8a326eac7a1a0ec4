"""Taking attention maps from a model as it hears a corpus."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from earspan.analyses.attention.maps import Heard, Maps
from earspan.analyses.attention.options import FEWEST_UTTERANCES
from earspan.errors import EarspanError, UnusableError
from earspan.inputs.audio.pool import Piece, cut
from earspan.inputs.corpus.alignments import Word
from earspan.inputs.corpus.corpus import Corpus, NoAlignmentsError
from earspan.inputs.corpus.references import References, references
from earspan.inputs.corpus.scoring import errors
from earspan.inputs.corpus.text import without_tags
from earspan.models.capture import self_attention
from earspan.models.model import Model
from earspan.models.recogniser import Attention
from earspan.models.tokens import PLAIN, Fold
from earspan.progress import progress_bar
from earspan.results.storage import StrPath
from earspan.runtime.devices import running
from earspan.runtime.runner import Runner
from earspan.runtime.transcribing import recogniser_of, speaking, transcribe
from earspan.runtime.utterances import SHORTEST_SECONDS, utterance_runner

CROSS_SECONDS, SELF_SECONDS = 40, 20  # the longest parts. Self-attention grows with the square


@dataclass
class Listener:
    model: Model
    corpus: Corpus
    device: torch.device
    dictionary: StrPath | None
    language: str | None
    progress: bool
    encoder: bool = False
    """Whether to take the encoder's attention even where there is a decoder."""
    blocks: Sequence[str] = ()
    """The layers by which to say where an encoder's attention lies."""
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    """How the model was run."""

    @property
    def attends(self) -> bool:
        """Whether it takes a decoder's attention."""
        return bool(self.model.recogniser and self.model.recogniser.attend) and not self.encoder

    def fill(
        self, maps: Maps, *, best: int | None, decode: bool, seed: int, most: float = math.inf
    ) -> str:
        """Up to `most` maps, in a random order in case they do not all fit. Gives their kind."""
        recogniser, recordings, attends = (
            self.model.recogniser,
            self.corpus.recordings,
            self.attends,
        )
        longest = self.model.block or (CROSS_SECONDS if attends else SELF_SECONDS)
        texts: dict[int, str | None] = {}
        if recogniser and attends and not decode:
            texts |= self._spoken.said if recogniser.phones else enumerate(self._words)
        rng, forced = np.random.default_rng(seed), 0

        used = self.model.whole() if attends or best else self.model
        with speaking(self.model, self.language, self.notes), running(used, self.device):
            runner = utterance_runner(self.model, self.device, recordings)
            fold = max((layer.fold for layer in runner.framing.layers.values()), default=PLAIN)
            hops = (layer.hop for layer in runner.framing.layers.values())
            maps.hops = [float(hop / self.model.sample_rate) for hop in hops]
            chosen = self._best(runner, best, rng) if best else list(range(len(recordings)))
            # An empty recording keeps a part, so that it is named as left out.
            parts = [p for i in chosen for p in cut(recordings, i, longest) or [Piece(i, 0, 0)]]
            by_part = len(chosen) < 2 * FEWEST_UTTERANCES
            with progress_bar("Listening", show=self.progress) as report:
                for done, number in enumerate(rng.permutation(len(parts)).tolist(), 1):
                    index, start, stop = parts[number]
                    recording, whole = recordings[index], stop - start == recordings[index].length
                    text = texts.get(index) if whole else None
                    try:
                        with runner.kernels():
                            layers = self._hear(parts[number], text, longest, fold)
                    except UnusableError as error:
                        self.skipped[recording.name] = str(error)
                    else:
                        words = self._aligned.get(index, []) if whole and attends else []
                        heard = Heard(
                            (stop - start) / recording.sample_rate, layers[0].tokens, words
                        )
                        arrays = [each[:3] for each in layers]
                        maps.add(number if by_part else index, recording.name, arrays, heard)
                        maps.blocks = [each.block for each in layers]
                        forced += bool(text)
                    report(done, max(min(len(parts), most), done))
                    if len(maps.names) >= most:
                        break
                    if maps.full and done < len(parts):
                        self.notes.append(maps.sample_note(len(parts)))
                        break

        self.facts = runner.facts()
        if len(parts) > len(chosen):
            self.notes.append(
                f"Recordings of over {longest:g} s were heard in equal parts"
                + (", on which the model followed its own output." if attends else ".")
                + (" With so few recordings, the split is by part." if by_part else "")
            )
        self.notes = [*self.corpus.left_out(self.skipped), *self.notes]
        how = f"{forced} utterances teacher-forced and {len(maps.names) - forced} decoded"
        return f"cross-attention, with {how}" if attends else "self-attention"

    def _hear(self, part: Piece, text: str | None, longest: float, fold: Fold) -> list[Attention]:
        model, rate = self.model, self.model.sample_rate
        samples = self.corpus.recordings[part.recording].decode(rate, part.start, part.stop)
        if len(samples) < SHORTEST_SECONDS * rate:
            raise UnusableError(f"shorter than {SHORTEST_SECONDS} s")
        audio = torch.from_numpy(samples[: round(longest * rate)]).to(self.device)
        attend = recogniser_of(model).attend if self.attends else None
        layers = attend(audio, text) if attend else self_attention(model, audio, fold, self.blocks)
        if not layers:
            raise EarspanError(
                f"No attention was found in {model.name}. If it has some, give "
                "explain_attention the matrices themselves."
            )
        for weights, *_ in layers:
            if not (weights.numel() and weights.isfinite().all()):
                raise UnusableError("the model wrote nothing, or its weights are not finite")
        return layers

    @property
    def _words(self) -> list[str | None]:
        return [
            " ".join(without_tags(text or "").split()) or None for text in self.corpus.transcripts
        ]

    @cached_property
    def _aligned(self) -> dict[int, list[Word]]:
        """Each recording's words, if alignments were named or lie beside the audio."""
        with suppress(*([] if self.corpus.alignment_source else [NoAlignmentsError])):
            return {index: each.words for index, each in enumerate(self.corpus.alignments) if each}
        return {}

    @cached_property
    def _spoken(self) -> References:
        phones = bool(recogniser_of(self.model).phones)
        spoken = references(self.corpus, phones=phones, dictionary=self.dictionary)
        self.notes += spoken.guesses()
        return spoken

    def _best(self, runner: Runner, count: int, rng: np.random.Generator) -> list[int]:
        """The recordings with the lowest error rates. Ties are broken at random."""
        spoken, phones = self._spoken, recogniser_of(self.model).phones
        spoken.require_some()
        normaliser = spoken.normaliser(self.language)
        recordings, rates = {index: self.corpus.recordings[index] for index in spoken.said}, {}
        with progress_bar("Scoring", show=self.progress) as report:
            for index, heard in transcribe(runner, recordings, spoken.skipped):
                (wrong, tokens), *_ = errors(
                    spoken.as_written(index), heard, normaliser, phones
                ).values()
                rates[index] = wrong / max(tokens, 1)
                report(len(rates), len(recordings))
        self.skipped |= spoken.skipped
        if len(rates) < count:
            self.notes.append(f"Only {len(rates)} utterances could be scored, not {count}.")
        return sorted(rng.permutation(sorted(rates)).tolist(), key=rates.__getitem__)[:count]
