"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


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
