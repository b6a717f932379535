"""A built-in example for the edit model: the outlines of scikit-learn's digits, as slope strings."""

import numpy as np


def outline_strings(images: np.ndarray) -> list[str]:
    """Each image's edge from four sides in turn, going up (u), level (h) or down (d)."""
    ink = images > images.max() / 3
    views = ink, ink[:, :, ::-1], ink.transpose(0, 2, 1), ink.transpose(0, 2, 1)[:, :, ::-1]
    strings = []
    for sides in zip(*views):
        steps = (np.diff(side.argmax(1)[side.any(1)]) for side in sides)
        strings.append(
            "|".join("".join("hud"[np.sign(s)] * max(abs(s), 1) for s in side) for side in steps)
        )
    return strings
