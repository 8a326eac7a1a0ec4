"""The same speech in every container, and files that are not what their headers say."""

import os
import shutil

import av
import numpy as np
import pytest
import soundfile
import soxr
import torch
from known import RATE, boxcars, measure, median_window, white_noise

import earspan

SOUNDFILE = {"wav": {}, "flac": {}, "aiff": {}, "mp3": {}, "ogg": {}, "sph": {"format": "NIST"}}
SOUNDFILE["opus"] = {"format": "OGG", "subtype": "OPUS"}
FFMPEG = {"m4a": "aac", "mp4": "aac", "mov": "aac", "mkv": "flac", "webm": "libopus"}


def chirps(seconds):
    """No two moments are alike, and every codec keeps the waveform."""
    time = np.arange(16_000 * seconds) / 16_000
    pitch = 300 + 100 * np.sin(time) + 50 * np.sin(3.7 * time)
    return (0.3 * np.sin(2 * np.pi * pitch.cumsum() / 16_000)).astype("f")


def write(path, samples):
    kind = path.suffix[1:]
    if kind in SOUNDFILE:
        soundfile.write(path, samples, 16_000, **SOUNDFILE[kind])
        return path
    with av.open(str(path), "w") as container:
        stream = container.add_stream(FFMPEG[kind], rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 16_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def only(audio):
    (recording,) = earspan.load_corpus(audio).recordings
    return recording


@pytest.mark.parametrize("kind", [*SOUNDFILE, *FFMPEG])
def test_every_container_gives_its_sound_whole_and_from_any_place(kind, tmp_path):
    truth = chirps(12)
    write(tmp_path / f"a.{kind}", truth)
    recording = only(tmp_path)
    whole, rate = recording.decode(16_000), recording.sample_rate
    assert (len(whole), recording.cut_short) == (len(truth), False)
    assert np.corrcoef(whole, truth)[0, 1] > 0.98
    part, expected = recording.read(7 * rate, 9 * rate), recording.read()[7 * rate : 9 * rate]
    # Matroska gives times in whole milliseconds.
    shifts = range(-rate // 1000, rate // 1000 + 1) if kind in ("mkv", "webm") else [0]
    errors = (np.abs(np.roll(part, shift) - expected)[99:-99].max() for shift in shifts)
    assert min(errors) < 0.01


@pytest.mark.parametrize("kind", ["wav", "aiff", "mp3", "sph", "flac", "mkv"])
def test_a_halved_file_is_not_taken_for_a_whole_one(kind, tmp_path):
    file = write(tmp_path / f"a.{kind}", chirps(12))
    os.truncate(file, file.stat().st_size // 2)
    corpus = earspan.load_corpus(file)
    assert corpus.recordings[0].cut_short
    assert corpus.recordings[0].seconds == pytest.approx(6, abs=1)
    assert "hold less than their headers say" in corpus.left_out()[0]


def without_length(file):
    """As a program leaves it that writes to a pipe."""
    data = bytearray(file.read_bytes())
    if file.suffix == ".flac":
        data[21:26] = bytes([data[21] & 0xF0, 0, 0, 0, 0])
    elif file.suffix == ".wav":
        data[4:8] = data[40:44] = b"\xff" * 4
    else:  # an MP3's first frame holds only its length
        data = data[data.index(data[:2], 100) :]
    file.write_bytes(data)
    return file


@pytest.mark.parametrize("kind", ["flac", "wav", "mp3"])
def test_a_file_with_no_length_in_its_header_is_read_whole(kind, tmp_path):
    file, sound = tmp_path / f"a.{kind}", np.r_[np.zeros(32_000, "f"), chirps(20)]
    variable = {"bitrate_mode": "VARIABLE", "compression_level": 0.3} if kind == "mp3" else {}
    soundfile.write(file, sound, 16_000, **variable)
    recording = only(without_length(file))
    assert not recording.cut_short
    assert len(recording.read()) == pytest.approx(len(sound), abs=2000)


def test_a_wav_file_whose_header_says_too_little_is_read_whole(tmp_path):
    file = write(tmp_path / "a.wav", chirps(2))
    file.write_bytes(file.read_bytes() + (chirps(10) * 2**15).astype("<i2").tobytes())
    assert (only(file).seconds, only(file).cut_short) == (12, False)


@pytest.mark.parametrize("kind", ["flac", "ogg"])
def test_sound_that_is_lost_in_the_middle_is_not_passed_over(kind, tmp_path):
    file = write(tmp_path / f"a.{kind}", white_noise(20, 16_000) / 10)
    data, third = file.read_bytes(), file.stat().st_size // 3
    file.write_bytes(data[:third] + bytes(third) + data[2 * third :])
    with pytest.raises(earspan.EarspanError, match=r"missing|unreadable"):
        only(file).read()


def test_a_chain_of_ogg_streams_is_read_past_its_first(tmp_path):
    links = [write(tmp_path / f"{n}.ogg", chirps(6) / n).read_bytes() for n in (1, 3)]
    (tmp_path / "a.ogg").write_bytes(b"".join(links))
    late = only(tmp_path / "a.ogg").read(8 * 16_000, 10 * 16_000)
    assert (len(late), late.std()) == (32_000, pytest.approx(0.1 / 2**0.5, rel=0.05))


def test_a_big_endian_wav_file_is_not_read_as_noise(tmp_path):
    soundfile.write(tmp_path / "a.wav", chirps(1), 16_000, endian="BIG")
    assert "big-endian" in earspan.load_corpus(tmp_path).left_out()[0]


def test_a_long_gsm_file_is_read_in_pieces(tmp_path):
    soundfile.write(tmp_path / "a.wav", soxr.resample(chirps(130), 16_000, 8000), 8000, "GSM610")
    recording = only(tmp_path)
    late, whole = recording.read(1_000_000, 1_010_000), recording.read()
    assert np.corrcoef(late, whole[1_000_000:1_010_000])[0, 1] > 0.999


def energy(samples):
    return samples.abs().unfold(1, 200, 20).mean(-1)


def test_a_quiet_recordings_offset_is_not_amplified():
    hum = 0.01 + white_noise(5, seed=1) / 5000
    assert median_window(measure(energy, [white_noise(), hum])) == pytest.approx(
        median_window(measure(energy, [white_noise(), hum - 0.01])), rel=1e-3
    )


def test_an_inverted_channel_does_not_cancel_the_sound():
    sound, hiss = white_noise(5), white_noise(5, seed=1) / 100
    corpus = earspan.load_corpus(np.stack([sound, hiss - sound], 1), sample_rate=RATE)
    torch.testing.assert_close(corpus.recordings[0].read(), sound, atol=0.03, rtol=0)


def test_copies_of_a_file_are_no_more_audio(tmp_path):
    soundfile.write(tmp_path / "a.wav", white_noise(40) / 10, RATE)
    shutil.copy(tmp_path / "a.wav", tmp_path / "b.wav")
    soundfile.write(tmp_path / "c.aiff", soundfile.read(tmp_path / "a.wav", dtype="int16")[0], RATE)
    result = measure(boxcars(), tmp_path, segments=50)
    assert result.dataset.audio_seconds == 40
    assert result.notes[0].count("a copy of") == 2


def test_odd_names_and_links_lose_no_run(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    soundfile.write(tmp_path / "a.wav", white_noise(40) / 10, RATE)
    (tmp_path / "a.wav").rename(folder / os.fsdecode(b"\xff.wav"))
    (folder / os.fsdecode(b"\xfe.wav")).write_text("no audio")
    (folder / "loop.wav").symlink_to("loop.wav")
    result = measure(boxcars(), folder, segments=50, checkpoint=folder / "unfinished")
    measure(boxcars(), folder, segments=50, checkpoint=folder / "unfinished")
    result.save(folder / "run")
    earspan.write_report(earspan.load_result(folder / "run"), folder / "report.html")
    assert "loop.wav (unreadable" in result.notes[0]
    assert r"caf\xe9/\xfe.wav" in result.notes[0]


def test_a_folder_that_cannot_be_entered_is_named(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.wav", white_noise(1), RATE)
    (tmp_path / "closed").mkdir()
    listing = os.scandir

    def refusing(path):
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", path)
        return listing(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert "closed (a folder that cannot be read" in earspan.load_corpus(tmp_path).left_out()[0]
