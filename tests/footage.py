"""Reading the films that `watch` writes."""

from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageSequence


def frames_of(path):
    """[frame, height, width, 3]. A GIF holds a run of equal frames only once."""
    if Path(path).suffix.lower() == ".gif":
        with Image.open(path) as film:
            return np.array([np.asarray(own.convert("RGB")) for own in ImageSequence.Iterator(film)], np.int16)
    with av.open(str(path)) as film:
        return np.array([own.to_ndarray(format="rgb24") for own in film.decode(video=0)], np.int16)


def assert_lively(frames):
    """No frame is blank, and something moves, by more than an encoder's noise."""
    assert (np.ptp(frames, axis=(1, 2)).max(axis=1) > 100).all()
    assert (np.ptp(frames, axis=0).max(axis=-1) > 60).sum() > 10
