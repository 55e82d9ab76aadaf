"""Joint anonymous views and private statistics, without pooling rows.

Only the names in `__all__` are public. They load when first used, so that a node does not import them all.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedanon.core.errors import FedanonError, InputError, MemberError, RefusedError, VerificationError

if TYPE_CHECKING:
    from fedanon._api import Result, Verified, count, launch, load, simulate, verify

__all__ = [
    "FedanonError",
    "InputError",
    "MemberError",
    "RefusedError",
    "Result",
    "VerificationError",
    "Verified",
    "count",
    "launch",
    "load",
    "simulate",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("fedanon._api"), name)
    raise AttributeError(f"module 'fedanon' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
