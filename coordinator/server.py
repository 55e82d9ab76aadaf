"""The coordinator's gRPC server: who may call, and the two calls."""

import asyncio
import logging
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from fedanon.coordinator.durable_streams import DurableStreams
from fedanon.coordinator.questions import answer
from fedanon.coordinator.relay import Relay
from fedanon.core.errors import FedanonError, InputError
from fedanon.core.net import limits
from fedanon.core.net.dial import KEEPALIVE, greeting
from fedanon.core.net.frames import FrameStream, Garbled
from fedanon.core.net.outcome import outcome_of
from fedanon.core.net.status import dictionaries_heard
from fedanon.core.net.version import PROTOCOL, UPGRADE, mismatch, own_presence
from fedanon.protos.relay_pb2 import Frame, Presence, Signal
from fedanon.protos.relay_pb2_grpc import add_RelayServicer_to_server

log = logging.getLogger("fedanon")

# By default gRPC lets a second server share the port, and deals connections to both.
OPTIONS = [*KEEPALIVE, ("grpc.so_reuseport", 0)]
QUESTION_SECONDS = 300


@asynccontextmanager
async def listening(relay: Relay, address: str, health_address: str | None = None) -> AsyncIterator[int]:
    """Serve within the block, and give the port. `health_address` gets the health check alone, without TLS."""
    identity, roster = relay.member.identity, relay.member.roster
    credentials = grpc.ssl_server_credentials(
        [(identity.tls_key.encode(), identity.certificate.encode())],
        root_certificates="".join(card.certificate for card in roster.members).encode(),
        require_client_auth=True,
    )
    async with AsyncExitStack() as stack:
        server = grpc.aio.server(options=OPTIONS)
        durable = DurableStreams(relay)
        stack.push_async_callback(durable.close)
        add_RelayServicer_to_server(_Service(relay, durable), server)  # type: ignore[arg-type]
        port = await _start(stack, server, partial(server.add_secure_port, address, credentials), address)
        stack.push_async_callback(relay.close)
        if health_address:
            probe = grpc.aio.server(options=OPTIONS)
            await _start(stack, probe, partial(probe.add_insecure_port, health_address), health_address)
        yield port


async def _start(stack: AsyncExitStack, server: grpc.aio.Server, bind: Callable[[], int], address: str) -> int:
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    try:
        port = bind()
    except RuntimeError:
        raise InputError(
            f"Cannot listen on {address}: it is in use, or is not this machine's. Stop what uses it, or choose another."
        ) from None
    await server.start()
    stack.push_async_callback(server.stop, 0.1)
    return port


async def _until_closed(framed: FrameStream, talk: Awaitable[None]) -> None:
    """Closing a stream hangs up on its peer, even one that says nothing more."""
    talking, closing = asyncio.ensure_future(talk), asyncio.ensure_future(framed.wait_closed())
    try:
        await asyncio.wait([talking, closing], return_when=asyncio.FIRST_COMPLETED)
    finally:
        talking.cancel()
        closing.cancel()
        await asyncio.gather(talking, closing, return_exceptions=True)
    if not talking.cancelled():
        talking.result()


def _presence(metadata: dict[str, Any]) -> Presence:
    def number(key: str, digits: int, otherwise: int) -> int:
        return int(metadata[key]) if re.fullmatch(f"[0-9]{{1,{digits}}}", metadata.get(key, "")) else otherwise

    now = int(time.time())
    return Presence(
        package=metadata.get("fedanon-version", "")[:40],
        protocol=number("fedanon-wire", 9, 0),
        clock_ahead=number("fedanon-time", 12, now) - now,
        dictionaries=dictionaries_heard(metadata),
    )


class _Service:
    def __init__(self, relay: Relay, durable: DurableStreams) -> None:
        self._relay, self._durable = relay, durable
        self._by_certificate = {card.certificate.encode(): card for card in relay.member.roster.members}
        self._streams: Counter[str] = Counter()

    async def Connect(self, requests: object, context: Any) -> None:
        await self._serve(context, self._node, nodes_only=True)

    async def Ask(self, requests: object, context: Any) -> None:
        await self._serve(context, self._caller, nodes_only=False)

    async def _serve(self, context: Any, talk: Callable[[str, Any], Awaitable[None]], nodes_only: bool) -> None:
        # TLS also accepts a certificate that a member has issued, so only the very bytes on the roster will do.
        card = self._by_certificate.get(next(iter(context.auth_context().get("x509_pem_cert", ())), b""))
        if card is None or (nodes_only and card.name not in self._relay.member.roster.nodes):
            log.warning("turned away %s, whose certificate is not on the roster for this call", context.peer())
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "Its certificate is not on the roster for this call")
            return
        metadata = dict(tuple(item) for item in context.invocation_metadata())
        presence, hub = _presence(metadata), self._relay.member.name
        if nodes_only and card.name not in self._relay.nodes:
            self._relay.introduce(card.name, presence)  # even if it is turned away, so that `status` can name it
        if presence.protocol != PROTOCOL:
            fault = mismatch({"it": presence, hub: own_presence()})
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"Their versions differ: {fault}. {UPGRADE}")
        if any(metadata.get(key) != value for key, value in greeting(self._relay.member)):
            advice = "It has another roster. Compare `fedanon roster show` at both"
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, advice)
        if self._streams[card.name] >= limits.STREAMS:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"It has {limits.STREAMS} calls open. End some")
        self._streams[card.name] += 1
        try:
            # Left to a write that is then cancelled, gRPC would send these again with the status, and lose both.
            await context.send_initial_metadata(())
            await talk(card.name, context)
        except Garbled as fault:
            log.warning("dropped %s, which sent %s", card.name, fault)
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"It sent {fault}")
        finally:
            self._streams[card.name] -= 1

    async def _node(self, site: str, context: Any) -> None:
        metadata = dict(tuple(item) for item in context.invocation_metadata())
        self._relay.introduce(site, _presence(metadata))
        await self._durable.serve(site, context, metadata)

    async def _caller(self, asker: str, context: Any) -> None:
        async with FrameStream(context) as framed:
            framed.send(Frame(welcome=Signal()))
            await _until_closed(framed, self._question(asker, framed))

    async def _question(self, asker: str, framed: FrameStream) -> None:
        try:
            async with aclosing(framed.frames()) as frames, asyncio.timeout(QUESTION_SECONDS):
                question = await anext(frames)
        except (StopAsyncIteration, TimeoutError):
            return
        try:
            await answer(self._relay, asker, question, framed)
        except FedanonError as error:
            framed.send(Frame(error=outcome_of(error)))
        await framed.drain(0)
