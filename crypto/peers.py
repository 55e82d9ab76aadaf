"""What a primitive needs from the world. `fedanon.core.protocol.context.Context` provides it."""

from typing import Any, Protocol, Self

from numpy.typing import DTypeLike, NDArray

from fedanon.crypto.prg import Prg


class Peers(Protocol):
    """One member's private, ordered links to the others, at one named step."""

    @property
    def me(self) -> str: ...

    @property
    def trustees(self) -> tuple[str, ...]: ...

    def step(self, name: str) -> Self: ...

    def shared(self, peer: str) -> Prg: ...

    async def send(self, to: str, array: NDArray[Any]) -> None: ...

    async def receive(self, sender: str, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]: ...

    async def send_bytes(self, to: str, data: bytes) -> None: ...

    async def receive_bytes(self, sender: str, limit: int) -> bytes: ...

    def progress(self, text: str) -> None: ...
