"""The envelope of high gamma, from raw voltage."""

import numpy as np

from earspan.analyses.neural.sequences import Response
from earspan.errors import EarspanError

BAND = (70, 140)  # Hz
ORDER = 3  # of a Butterworth filter on each side, as in Norman-Haignere et al. (2022)
MAINS_HARMONICS, NOTCH_WIDTH = (100, 120), 1.0  # Hz
LEAST_RATE = 300
RINGING = 0.1  # seconds around missing data


def high_gamma(voltage: Response) -> Response:
    """Filtered forwards and backwards, so that nothing is delayed."""
    from scipy import fft, ndimage, signal  # slow to import

    rate = voltage.sample_rate
    if rate < LEAST_RATE:
        raise EarspanError(
            f"High gamma needs voltage at {LEAST_RATE} Hz or more, and this is at {rate:g} Hz."
        )
    band = signal.butter(ORDER, BAND, "bandpass", fs=rate, output="sos")
    notches = [np.r_[signal.iirnotch(hz, hz / NOTCH_WIDTH, fs=rate)] for hz in MAINS_HARMONICS]
    sections, samples = np.vstack([band, *notches]), np.arange(voltage.values.shape[1])
    envelopes = np.full_like(voltage.values, np.nan, np.float32)
    for repetition, channel in np.ndindex(len(envelopes), voltage.values.shape[2]):
        trace = voltage.values[repetition, :, channel]
        known = np.isfinite(trace)
        if known.any() and np.ptp(trace[known]) > 0:
            bridged = np.interp(samples, samples[known], trace[known])
            filtered = signal.sosfiltfilt(sections, bridged)
            analytic = signal.hilbert(filtered, fft.next_fast_len(len(samples)))[: len(samples)]
            clear = ndimage.minimum_filter1d(known, round(2 * RINGING * rate))
            envelopes[repetition, clear, channel] = np.abs(analytic[clear])
    return voltage._replace(values=envelopes)
