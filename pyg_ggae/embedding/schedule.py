"""How the learning rate changes as ``progress`` goes from 0 to 1."""

import math

_WARM_UP = 0.3


def rate_factor(progress: float) -> float:
    """One cycle: up to 1 in a line, then down to 0 on a cosine."""
    if progress < _WARM_UP:
        return 0.04 + 0.96 * progress / _WARM_UP
    return math.cos(math.pi / 2 * (progress - _WARM_UP) / (1 - _WARM_UP)) ** 2
