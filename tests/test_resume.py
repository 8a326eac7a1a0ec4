"""Interrupted runs, time budgets and checkpoints."""

import pandas as pd
import pytest
from known import boxcar_window, boxcars, measure, median_window, position_code, white_noise

import earspan
from earspan import EarspanError
from earspan.analyses.windows import engine


class Interrupted:
    """Boxcars that count their calls, and meet Ctrl-C at one of them."""

    def __init__(self, at=None, *, slots=False):
        self.at, self.slots, self.calls = at, slots, 0

    def __call__(self, samples):
        self.calls += 1
        if self.calls == self.at:
            raise KeyboardInterrupt
        response = boxcars()(samples)
        return position_code(response) if self.slots else response


@pytest.mark.parametrize("slots", [False, True])
@pytest.mark.parametrize("stop", [{"segments": 3000}, {"precision": 0.025}])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_an_interrupted_run_goes_on_to_the_same_result(tmp_path, monkeypatch, slots, stop, share):
    monkeypatch.setattr(engine, "WORK_PER_SAVE", 0)
    whole, rest = Interrupted(slots=slots), Interrupted(slots=slots)
    expected = measure(whole, **stop).to_dataframe()
    with pytest.raises(KeyboardInterrupt):
        measure(Interrupted(int(share * whole.calls), slots=slots), checkpoint=tmp_path, **stop)
    found = measure(rest, checkpoint=tmp_path, **stop).to_dataframe()
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert rest.calls < whole.calls


def test_ctrl_c_leaves_a_result_from_the_rounds_that_were_done():
    whole = Interrupted()
    finished = measure(whole, segments=3000).dataset
    with pytest.raises(earspan.Interrupted) as caught:
        measure(Interrupted(whole.calls // 2), segments=3000)
    early = caught.value.result
    assert median_window(early) == pytest.approx(boxcar_window(0.2), rel=0.04)
    assert (early.dataset.finished, finished.finished) == (0, 1)
    assert early.dataset.segments.sum() < finished.segments.sum()


def test_ctrl_c_between_two_stages_does_not_finish_a_run(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(engine, "next_stage", interrupt)
    with pytest.raises(earspan.Interrupted) as caught:
        measure(boxcars(), precision=0.02)
    assert caught.value.result.dataset.finished == 0


def test_a_first_estimate_spans_the_durations():
    first = measure(boxcars(), precision=0.1, durations=None, max_seconds=0)
    assert first.dataset.duration.values.tolist() == [0.02, 0.16, 0.7, 2.48]
    assert first.summary().median_ms.item() == pytest.approx(boxcar_window(0.2), rel=0.15)


@pytest.mark.slow
def test_a_run_out_of_time_says_so_and_can_be_finished(tmp_path):
    hurried = measure(boxcars(), precision=0.02, max_seconds=0, checkpoint=tmp_path)
    assert "time ran out" in hurried.notes[0]
    assert "not reached in: output" in hurried.notes[1]
    finished = measure(boxcars(), precision=0.02, checkpoint=tmp_path)
    expected = measure(boxcars(), precision=0.02)
    pd.testing.assert_frame_equal(finished.to_dataframe(), expected.to_dataframe())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "differ: seed"),
        ({"durations": [0.1, 0.2]}, "differ: durations"),
        ({"audio": white_noise(seed=1)}, "differ: audio"),
        ({"function": boxcars(seed=1)}, "responses have changed"),
    ],
)
def test_another_measurement_is_never_mixed_in(tmp_path, change, message):
    options = {"function": boxcars(), "checkpoint": tmp_path, "segments": 100}
    measure(**options)
    with pytest.raises(EarspanError, match=message):
        measure(**options | change)


def test_a_position_code_does_not_hide_a_changed_function(tmp_path):
    measure(lambda x: position_code(boxcars(0.2, units=1)(x)), checkpoint=tmp_path, segments=48)
    with pytest.raises(EarspanError, match="responses have changed"):
        measure(lambda x: position_code(boxcars(0.4, units=1)(x)), checkpoint=tmp_path, segments=48)


def test_a_truncated_checkpoint_is_named(tmp_path):
    measure(boxcars(), checkpoint=tmp_path, segments=100)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(EarspanError, match="damaged"):
        measure(boxcars(), checkpoint=tmp_path, segments=100)
