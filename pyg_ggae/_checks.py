"""Checks that several public calls share: of arguments, and of optional dependencies."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

# The order of each metric's norm. Between unit vectors, the Euclidean one grows with the angle.
NORMS = {"l2": 2.0, "linf": math.inf, "cosine": 2.0}


def count(name: str, value: object, minimum: int = 1) -> int:
    """``value`` as a whole number of at least ``minimum``."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of {minimum} or more, not {value!r}.")
    return int(value)


def metric(name: str) -> str:
    if name not in NORMS:
        raise ValueError(f"metric must be 'l2', 'linf' or 'cosine', not {name!r}.")
    return name


def positive(name: str, value: float, *, or_zero: bool = False) -> float:
    """``value`` as a finite number above 0."""
    if isinstance(value, str) or not (0 < value < math.inf or (or_zero and value == 0)):
        bound = "of 0 or more" if or_zero else "above 0"
        raise ValueError(f"{name} must be a finite number {bound}, not {value!r}.")
    return float(value)


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Names the ``extra`` that provides a package whose import fails inside."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, from the '{extra}' extra of pyg_ggae. In a clone, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
