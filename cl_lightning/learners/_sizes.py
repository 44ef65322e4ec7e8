"""The check on a list of layer sizes."""

from typing import Any

from cl_lightning.errors import UserError, check_count


def check_sizes(name: str, sizes: Any, length: int | None = None) -> list[int]:
    """Return `sizes` as a list, if it holds positive whole numbers: `length` of them, or at least one."""
    if not isinstance(sizes, list | tuple) or not sizes or length not in (None, len(sizes)):
        raise UserError(
            f"{name} must be a list of {length or 'one or more'} sizes, such as [64,16]; got {sizes!r}."
        )
    return [check_count(f"Each of {name}", size, at_least=1) for size in sizes]
