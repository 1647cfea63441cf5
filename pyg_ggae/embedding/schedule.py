"""How the learning rate and the global weight change as ``progress`` goes from 0 to 1."""

import math

_WARM_UP = 0.3
_GLOBAL_WEIGHT, _FADE = 30.0, (0.25, 0.55)


def faded_weight(progress: float) -> float:
    """A global weight that first unfolds the map and then fades.

    The term's share of the loss falls linearly, since a sudden change would upset Adam.
    """
    left = min(1, max(0, (_FADE[1] - progress) / (_FADE[1] - _FADE[0])))
    share = left * _GLOBAL_WEIGHT / (1 + _GLOBAL_WEIGHT)
    return share / (1 - share)


def noise_floor(local: float) -> float:
    """The least safe global weight, given the value of the local term.

    Where the graph is noisy or does not fit the dimension, that term alone would fold the map.
    """
    return _GLOBAL_WEIGHT * local


def rate_factor(progress: float) -> float:
    """One cycle: up to 1 in a line, then down to 0 on a cosine."""
    if progress < _WARM_UP:
        return 0.04 + 0.96 * progress / _WARM_UP
    return math.cos(math.pi / 2 * (progress - _WARM_UP) / (1 - _WARM_UP)) ** 2
