"""Whatever the relay or the network does, it can only stop a run."""

import asyncio
import dataclasses
import logging
import math
import time
from collections import Counter

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedanon.core.errors import InputError, MemberError
from fedanon.core.members.home import Home
from fedanon.core.net import limits
from fedanon.core.net.frames import FrameStream
from fedanon.core.net.launcher import Launcher
from fedanon.core.net.request import make_offer
from fedanon.core.net.sealed_links import SealedLinks
from fedanon.core.protocol.context import Context
from fedanon.core.release.load import release_from_toml
from fedanon.crypto.channel import Channel, Ephemeral
from fedanon.crypto.identity import Identity
from fedanon.party.books.ledger import Ledger
from fedanon.party.node import dataset
from fedanon.protos.relay_pb2 import Frame, Signal
from tests.support.commands import fedanon
from tests.support.federation import Federation, soon
from tests.support.releases import PERSON, STATISTICS, STUDY

MARKER = "Xq7-marker-Zz9"


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path)


@pytest.fixture
def opened(monkeypatch):
    """The step of every opening at any member."""
    steps, open_values = [], Context.open
    monkeypatch.setattr(Context, "open", lambda ctx, reveal: steps.append(ctx.path) or open_values(ctx, reveal))
    return steps


def recorded(federation):
    frames = []
    federation.tamper = lambda site, frame: (
        frames.append((site, Frame.FromString(frame.SerializeToString()))) or [frame]
    )
    return frames


def at_message(number, change):
    """Hand `change` this and the following message from south to north, and send what it returns."""
    seen, held = Counter(), []

    def tamper(site, frame):
        if (site, frame.member, frame.HasField("last_chunk")) != ("north", "south", True):
            return [frame]
        seen[frame.run] += 1
        if len(seen) > 1 or seen[frame.run] not in (number, number + 1):
            return [frame]
        held.append(frame)
        return change(*held)

    return tamper


def flipped(first, second=None):
    if second:
        return [second]
    first.last_chunk = bytes([first.last_chunk[0] ^ 1]) + first.last_chunk[1:]
    return [first]


CHANGES = {
    "changed": flipped,
    "replayed": lambda first, second=None: [second] if second else [first, first],
    "split": lambda first, second=None: [second or Frame(run=first.run, member="south", chunk=first.last_chunk)],
}


def looks_random(data):
    """χ² of the bytes, within six standard deviations."""
    counts, expected = Counter(data), len(data) / 256
    return sum((counts[byte] - expected) ** 2 / expected for byte in range(256)) < 255 + 6 * math.sqrt(510)


@pytest.mark.parametrize("leaky", [False, True])
def test_the_relay_sees_only_ciphertext(federation, monkeypatch, leaky):
    if leaky:
        monkeypatch.setattr(Channel, "seal", lambda self, chunk, last: chunk)
        monkeypatch.setattr(Channel, "open", lambda self, chunk, last: chunk)
    frames = recorded(federation)
    federation.test(lambda: federation.release(STUDY + STATISTICS))
    sealed = b"".join(frame.last_chunk + frame.chunk for _, frame in frames)
    assert len(sealed) > 50_000
    assert looks_random(sealed) != leaky
    assert (b"admit view" in sealed) == leaky
    kinds = {frame.WhichOneof("kind") for _, frame in frames}
    assert kinds <= {"offer", "start", "hello", "last_chunk", "waiting", "stop"}


@pytest.mark.parametrize("change", CHANGES)
def test_a_tampered_message_stops_the_run_and_a_retry_finishes(federation, change):
    federation.tamper = at_message(12, CHANGES[change])

    async def scenario():
        with pytest.raises(MemberError, match="from south to north was changed, replayed, reordered or lost"):
            await federation.release()
        await soon(lambda: all("stopped" in federation.events(site) for site in federation.sites))
        assert not any(federation.copies().values())
        assert "view.csv" in await federation.release(approve=True)

    federation.test(scenario)


def test_reordered_messages_give_exit_code_4_and_no_output(federation, tmp_path):
    held = []

    def swap(site, frame):
        # South's first two messages do not wait for north to have read either.
        if (site, frame.member, frame.HasField("last_chunk")) != ("north", "south", True) or len(held) > 1:
            return [frame]
        held.append(frame)
        return held[::-1] if len(held) == 2 else []

    federation.tamper = swap
    (tmp_path / "study.toml").write_text(STUDY)
    command = ("run", tmp_path / "hub", tmp_path / "study.toml", "--out", tmp_path / "out")
    done = federation.test(lambda: asyncio.to_thread(fedanon, *command, code=4))
    assert "reordered" in done.stderr
    assert not (tmp_path / "out").exists() and not any(federation.copies().values())


def test_a_swapped_key_is_detected(federation, opened):
    def swap(site, frame):
        if site == "north" and frame.HasField("hello") and frame.member == "south":
            frame.hello.key = Ephemeral().public
        return [frame]

    federation.tamper = swap
    with pytest.raises(MemberError, match="from south to north holds a key that it did not sign"):
        federation.test(federation.release)
    assert not opened and not Ledger(federation.homes["north"].state, "patients").entries()


@pytest.mark.parametrize("signed", [False, True])
def test_different_releases_for_two_sites_are_detected(federation, monkeypatch, opened, signed):
    """The coordinator is also the launcher here, so it can sign a second request with the same id."""
    other = release_from_toml(STUDY.replace("k = 10", "k = 11"))

    def swap(site, frame):
        if site != "north" or not frame.HasField("offer"):
            return [frame]
        with monkeypatch.context() as patch:
            patch.setattr("fedanon.core.net.request.id_for", lambda *given: frame.run)
            _, offer = make_offer(federation.homes["hub"].member(), other, federation.sites, "patients")
        if not signed:
            offer.request, offer.signature = frame.offer.request, frame.offer.signature
        return [Frame(run=frame.run, offer=offer)]

    federation.tamper = swap
    with pytest.raises(
        MemberError, match="another run, release, roster or protocol" if signed else "not the one that its launcher"
    ):
        federation.test(federation.release)
    assert not opened


@pytest.mark.parametrize("coordinator_checks", [True, False])
def test_a_site_with_another_roster_takes_no_part(federation, monkeypatch, caplog, opened, coordinator_checks):
    spy = Home(federation.folder / "spy").create("spy", "launcher", "Spy")
    federation.homes["north"].accept(federation.roster.amended([spy]))
    if not coordinator_checks:
        monkeypatch.setattr("fedanon.coordinator.server.greeting", lambda member: ())

    async def scenario():
        await soon(lambda: "It has another roster" in caplog.text or not coordinator_checks)
        await federation.collect(await federation.submit(), wait=1 if coordinator_checks else 60)

    with pytest.raises(MemberError, match="waiting for north" if coordinator_checks else "under another roster"):
        federation.test(scenario)
    assert not opened


def test_a_replayed_run_is_detected_even_after_a_restart(federation, caplog, opened):
    frames = recorded(federation)

    async def scenario():
        await federation.release()
        await soon(lambda: not federation.runs("north").begun())
        old, before = [frame for site, frame in frames if site == "north"], federation.events("north")
        await federation.stop("north")
        await soon(lambda: "north" not in federation.relay.nodes)
        await federation.start("north")
        framed = await soon(lambda: federation.relay.nodes.get("north"))
        assert opened, "the fixture misses openings, so that no test of their absence means anything"
        opened.clear()
        for frame in old:
            framed.send(frame)
        await soon(lambda: "has already dealt with" in caplog.text and "has not approved" in caplog.text)
        assert federation.events("north") == [*before, "rejected"] and not opened

        # Nor do an old run's keys serve in a new one.
        hello = next(frame.hello for frame in old if frame.HasField("hello") and frame.member == "south")
        federation.tamper = lambda site, frame: [
            Frame(run=frame.run, member="south", hello=hello)
            if (site, frame.member, frame.HasField("hello")) == ("north", "south", True)
            else frame
        ]
        with pytest.raises(MemberError, match="is for another run"):
            await federation.release()
        assert not opened

    federation.test(scenario)


def test_the_coordinator_cannot_start_what_an_officer_has_not_approved(tmp_path):
    federation = Federation(tmp_path, approve="manual")
    federation.tamper = lambda site, frame: [frame, Frame(run=frame.run, start=Signal())]
    with pytest.raises(MemberError, match="has not approved"):
        federation.test(federation.release)
    assert not any("started" in federation.events(site) for site in federation.sites)


def issued_by(member):
    """An identity with the member's own subject, under a certificate that the member signed."""
    issuer = x509.load_pem_x509_certificate(member.certificate.encode())
    key, new = ec.generate_private_key(ec.SECP256R1()), Identity.generate()
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "north")])
    builder = x509.CertificateBuilder(
        issuer.subject, subject, key.public_key(), 1, issuer.not_valid_before_utc, issuer.not_valid_after_utc
    )
    certificate = builder.sign(serialization.load_pem_private_key(member.tls_key.encode(), None), hashes.SHA256())
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = certificate.public_bytes(serialization.Encoding.PEM).decode()
    return dataclasses.replace(new, certificate=public, tls_key=pem.decode())


@pytest.mark.parametrize("issued", [False, True])
def test_a_certificate_that_is_not_on_the_roster_is_turned_away(federation, issued):
    north = federation.homes["north"].member()
    stranger = dataclasses.replace(north, identity=issued_by(north.identity) if issued else Identity.generate())

    async def scenario():
        assert await Launcher(north, federation.routes["north"]).overview() is not None
        with pytest.raises(MemberError, match=r"not on the roster|cannot be reached"):
            await Launcher(stranger, federation.routes["north"]).overview()

    federation.test(scenario, ["hub"])


def test_a_member_does_not_talk_to_another_coordinator(federation, tmp_path):
    impostor = Federation(tmp_path / "impostor")
    launcher = Launcher(federation.homes["north"].member(), impostor.routes["hub"])
    with pytest.raises(MemberError, match="cannot be reached"):
        impostor.test(launcher.overview, ["hub"])


def test_a_time_out_names_the_silent_member(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TICK", 0.05)
    federation, read_site, stuck = Federation(tmp_path, timeout=1.5), dataset.read_site, [True]

    def read(release, source, mapping):
        while stuck and "west" in source.name:
            time.sleep(0.01)
        return read_site(release, source, mapping)

    monkeypatch.setattr(dataset, "read_site", read)

    async def scenario():
        with pytest.raises(MemberError, match=r"^west sent nothing for 1.5 s"):
            await federation.release()
        stuck.clear()
        assert "view.csv" in await federation.release(approve=True)

    federation.test(scenario)


def test_a_swallowed_message_ends_in_a_time_out(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TICK", 0.05)
    federation = Federation(tmp_path, timeout=1)
    federation.tamper = lambda site, frame: [] if site == "north" and frame.HasField("last_chunk") else [frame]
    with pytest.raises(MemberError, match="a message was lost"):
        federation.test(federation.release)


@pytest.mark.parametrize("fault", [None, "bad cell", "crash"])
def test_a_marker_in_a_sites_data_reaches_no_other_member(tmp_path, monkeypatch, caplog, fault):
    federation = Federation(tmp_path, person="id")
    caplog.set_level(logging.DEBUG, "fedanon")
    with federation.sources["south"].open("a") as file:
        file.write(f"{MARKER},{MARKER if fault == 'bad cell' else 30},F,flu\n")
    if fault == "crash":
        read_site = dataset.read_site
        monkeypatch.setattr(
            dataset, "read_site", lambda *given: int(MARKER) if "south" in given[1].name else read_site(*given)
        )
    # Every frame on the wire, and every message as its receiver reads it.
    seen, send, queue = [], SealedLinks.send, FrameStream.send
    monkeypatch.setattr(
        FrameStream, "send", lambda framed, frame: seen.append(frame.SerializeToString()) or queue(framed, frame)
    )
    monkeypatch.setattr(
        SealedLinks, "send", lambda links, to, payload: seen.append(payload) or send(links, to, payload)
    )

    try:
        federation.test(lambda: federation.release(STUDY + PERSON + STATISTICS))
        told = None
    except (InputError, MemberError) as error:
        told = str(error).split(".")[0]
    assert told == {None: None, "bad cell": "south was not ready", "crash": "south failed"}[fault]
    assert seen
    private = [record.getMessage() for record in caplog.records if getattr(record, "private", False)]
    assert (MARKER in " ".join(private)) == bool(fault)
    seen += [record.getMessage().encode() for record in caplog.records if not getattr(record, "private", False)]
    seen += [path.read_bytes() for home in federation.homes.values() for path in home.path.rglob("*") if path.is_file()]
    assert not any(MARKER.lower().encode() in data.lower() for data in seen)
