"""How the learning rate and the global weight change as ``progress`` goes from 0 to 1."""

import math

_WARM_UP = 0.3
_GLOBAL_WEIGHT, _FADE = 30.0, (0.25, 0.55)


def global_weight(progress: float, local: float) -> float:
    """A weight that first unfolds the map and then fades, given the value of the local term.

    The term's share of the loss falls linearly, since a sudden change would upset Adam. The weight
    stays above 30 × the local term: where the graph is noisy or does not fit the dimension, the
    local term alone would fold the map again.
    """
    left = min(1, max(0, (_FADE[1] - progress) / (_FADE[1] - _FADE[0])))
    share = left * _GLOBAL_WEIGHT / (1 + _GLOBAL_WEIGHT)
    return max(share / (1 - share), _GLOBAL_WEIGHT * local)


def rate_factor(progress: float) -> float:
    """One cycle: up to 1 in a line, then down to 0 on a cosine."""
    if progress < _WARM_UP:
        return 0.04 + 0.96 * progress / _WARM_UP
    return math.cos(math.pi / 2 * (progress - _WARM_UP) / (1 - _WARM_UP)) ** 2
