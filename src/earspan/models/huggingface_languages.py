"""The language that Whisper or MMS hears."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from earspan.errors import EarspanError

MULTILINGUAL_TOKENS = 51_865  # the least that a multilingual Whisper has


class WhisperPrompt:
    """The tokens that start Whisper's decoder. The settings that its files lack are worked out."""

    def __init__(self, network: Any, tokenizer: Callable[[], Any]) -> None:
        self._network, self._tokenizer = network, tokenizer
        self._language: str | None = None
        self._guessed: list[str] = []

    @contextmanager
    def speaking(self, language: str | None) -> Iterator[list[str]]:
        self._language, self._guessed = language and self._token(language), []
        try:
            yield self._guessed
        finally:
            self._language = None

    def options(self, features: Tensor) -> dict[str, Any]:
        """Those of `generate`, for a batch's features."""
        settings = self._settings()
        if not settings.is_multilingual:
            return {}
        block = features[..., : 2 * self._network.config.max_source_positions]
        return {"task": "transcribe", "language": self._languages(len(block), input_features=block)}

    def tokens(self, encoded: Any) -> list[int]:
        """For one utterance, from the encoder's output."""
        settings = self._settings()
        prompt = [settings.decoder_start_token_id]
        if settings.is_multilingual:
            (language,) = self._languages(1, encoder_outputs=encoded)
            prompt += [settings.lang_to_id[language], settings.task_to_id["transcribe"]]
        return [*prompt, settings.no_timestamps_token_id]

    def _languages(self, count: int, **heard: Any) -> list[str]:
        """The one that was asked for, or else the model's own, or else a guess for each."""
        settings = self._settings()
        names = {number: name for name, number in settings.lang_to_id.items()}
        forced = (number for _, number in getattr(settings, "forced_decoder_ids", None) or [])
        own = getattr(settings, "language", None) or next(
            filter(None, map(names.get, forced)), None
        )
        if known := self._language or own:
            return [self._token(known)] * count
        guessed = [names[number] for number in self._network.detect_language(**heard).tolist()]
        self._guessed += [name.strip("<|>") for name in guessed]
        return guessed

    def _token(self, language: str) -> str:
        name = language.lower().strip("<|>")
        code, settings = TO_LANGUAGE_CODE.get(name, name.split("-")[0]), self._settings()
        known = settings.lang_to_id if settings.is_multilingual else ["<|en|>"]
        if f"<|{code}|>" not in known:
            some = ", ".join(each.strip("<|>") for each in list(known)[:8])
            raise EarspanError(f"This Whisper has no language '{language}'. It has {some}.")
        return f"<|{code}|>"

    def _settings(self) -> Any:
        settings, config = self._network.generation_config, self._network.config
        if getattr(settings, "is_multilingual", None) is None:
            settings.is_multilingual = config.vocab_size >= MULTILINGUAL_TOKENS
        tables = ("lang_to_id", "task_to_id") if settings.is_multilingual else ()
        if not all(getattr(settings, name, None) for name in ("no_timestamps_token_id", *tables)):
            numbers = self._tokenizer().get_vocab()
            settings.no_timestamps_token_id = numbers["<|notimestamps|>"]
            if settings.is_multilingual:
                tokens = (f"<|{code}|>" for code in LANGUAGES)
                settings.lang_to_id = {each: numbers[each] for each in tokens if each in numbers}
                settings.task_to_id = {"transcribe": numbers["<|transcribe|>"]}
        return settings


@contextmanager
def with_mms_adapter(
    network: Any, tokenizer: Callable[[], Any], fetch: Callable[[str], Any], language: str | None
) -> Iterator[list[str]]:
    """MMS has an adapter and a vocabulary for each language. The earlier ones are put back."""
    if language is None or language == tokenizer().target_lang:
        yield []
        return
    if language not in tokenizer().vocab or not fetch(f"adapter.{language}.safetensors"):
        some = ", ".join(list(tokenizer().vocab)[:8])
        raise EarspanError(
            f"The model has no adapter for the language '{language}'. It has {some}."
        )
    own, head, size = tokenizer().target_lang, network.lm_head, network.config.vocab_size
    weights = copy.deepcopy(network._get_adapters())
    try:
        network.load_adapter(language, use_safetensors=True)
        tokenizer().set_target_lang(language)
        yield []
    finally:
        network.lm_head, network.config.vocab_size = head, size
        network.load_state_dict(weights, strict=False)
        tokenizer().set_target_lang(own)
