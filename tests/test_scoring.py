"""A perfect transcript scores zero, and the language is never a hidden guess."""

import json
import shutil
import unicodedata

import pytest
import soundfile
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from known import white_noise
from safetensors.torch import save_file
from test_huggingface import RAW

import earspan
from earspan import EarspanError
from earspan.inputs.corpus.normalising import Normaliser
from earspan.inputs.corpus.scoring import errors
from earspan.models.recogniser import Recogniser

TURKISH = "I\u015eIK \u0130stanbul", "\u0131\u015f\u0131k istanbul"


def scores(folder, said, heard, **options):
    soundfile.write(folder / "a.wav", white_noise(1, 16_000) / 10, 16_000)
    (folder / "a.txt").write_text(said, encoding="utf-8")
    recogniser = Recogniser(torch.nn.Identity(), lambda batch: [heard] * len(batch))
    model = earspan.Model("echo", lambda x: x[:, ::320], 16_000, recogniser=recogniser)
    return earspan.evaluate(model, folder, progress=False, **options)


@pytest.mark.parametrize(
    ("said", "heard", "main"),
    [
        ("[noise] good {breath} morning <unk>", "Good morning.", "wer"),
        ("今天 天气 很 好", "今天天气很好。", "cer"),
        ("コーヒー を 飲む", "ｺｰﾋｰを飲む", "cer"),
        ("สวัสดี ครับ", "สวัสดีครับ", "cer"),
        (*TURKISH, "wer"),
        ("STRASSE GRÜN", "Straße gru\u0308n", "wer"),
        (
            "MISTER SMITH PAID TWENTY FIVE DOLLARS FOR THE COLOUR",
            "Mr. Smith paid $25 for the color.",
            "wer",
        ),
    ],
)
def test_a_perfect_transcript_scores_zero(said, heard, main, tmp_path):
    result = scores(tmp_path, said, heard)
    assert result.summary()[["wer", "cer"]].values.tolist() == [[0, 0]]
    assert result.rates()[0] == main


@given(st.text("abéñüçЖщωΣक्षि今天 ", min_size=1), st.sampled_from(["NFC", "NFD", "NFKD"]))
def test_no_unicode_form_or_case_counts(text, form):
    other = unicodedata.normalize(form, text.upper())
    assert [wrong for wrong, _ in errors(text, other, Normaliser(False)).values()] == [0, 0]


def test_real_errors_still_count(tmp_path):
    assert scores(tmp_path, "今天 天气 很 好", "今天天气不好").summary().cer.item() == 1 / 6
    assert scores(tmp_path, "दिल", "दाल").summary().wer.item() == 1
    assert scores(tmp_path, "um dia", "dia", language="pt").summary().wer.item() == 0.5


def test_verbatim_compares_numbers_as_written_and_the_result_says_which(tmp_path):
    plain, verbatim = (scores(tmp_path, "room twenty", "Room 20", verbatim=v) for v in (0, 1))
    assert (plain.summary().wer.item(), verbatim.summary().wer.item()) == (0, 0.5)
    assert "Whisper's English normaliser" in plain.describe()
    assert "as written" in verbatim.describe()


def test_a_copy_is_scored_once(tmp_path):
    scores(tmp_path, "one", "one")
    for suffix in ("wav", "txt"):
        shutil.copy(tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}")
    assert scores(tmp_path, "one", "one").summary().utterances.item() == 1


def test_mms_takes_a_languages_adapter_and_gives_it_back(tmp_path):
    words = {"eng": ["yes"], "deu": ["nein", "ja"]}
    vocabulary = {
        language: {token: n for n, token in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", *own])}
        for language, own in words.items()
    }
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    for language in ("deu", "eng"):
        sizes = RAW | {"vocab_size": len(vocabulary[language]), "adapter_attn_dim": 4}
        network = hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**sizes, do_stable_layer_norm=True))
        network.lm_head.bias.data[-1] = 99
        save_file(network._get_adapters(), tmp_path / f"adapter.{language}.safetensors")
    tokenizer = hf.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json", target_lang="eng")
    for part in (network, tokenizer, hf.Wav2Vec2FeatureExtractor()):
        part.save_pretrained(tmp_path)
    scores(tmp_path, "yes", "")
    model = earspan.load_model(tmp_path)
    before = model.checksum()

    def heard(language):
        result = earspan.evaluate(model, tmp_path / "a.wav", language=language, progress=False)
        return result.utterances().heard.item()

    assert [heard(None), heard("deu"), heard(None)] == ["yes", "ja", "yes"]
    assert model.checksum() == before
    with pytest.raises(EarspanError, match="no adapter for the language 'de'"):
        heard("de")


@pytest.mark.slow
def test_whisper_follows_a_language_reports_a_guess_and_needs_no_settings(data, tmp_path):
    file = data / "librispeech" / "test-clean" / "1089" / "134686" / "1089-134686-0000.flac"
    network = hf.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    network.generation_config.language = "en"
    for part in (network, hf.WhisperProcessor.from_pretrained("openai/whisper-tiny")):
        part.save_pretrained(tmp_path)

    def run(model, **options):
        return earspan.evaluate(model, file, progress=False, **options)

    own = run(tmp_path)
    assert not own.notes
    assert own.summary().wer.item() < 0.2
    untrained = earspan.load_model(tmp_path, untrained=True).recogniser.network
    assert untrained.generation_config.language == "en"

    (tmp_path / "generation_config.json").unlink()
    bare = earspan.load_model(tmp_path)
    guessing = run(bare)
    assert "guessed the language: en (100.0%)" in guessing.notes[0]
    assert guessing.utterances().heard.item() == own.utterances().heard.item()
    assert not run(bare, language="English").notes
    with pytest.raises(EarspanError, match="no language 'xx'"):
        run(bare, language="xx")
