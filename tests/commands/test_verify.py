"""`fedanon verify` on a real release, and on forgeries of it by someone who holds every site's key."""

import json
import shutil

import pytest

from fedanon.core.errors import InputError, MemberError, VerificationError
from fedanon.core.protocol.context import Context, Opening
from fedanon.core.release import manifest
from fedanon.core.release.folder import write_folder
from fedanon.core.release.verify import verify
from tests.support.commands import fedanon
from tests.support.federation import Federation
from tests.support.releases import STATISTICS, STUDY


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    federation = Federation(tmp_path_factory.mktemp("verify"))
    write_folder(federation.folder / "out", federation.test(lambda: federation.release(STUDY + STATISTICS)))
    return federation


@pytest.fixture
def out(federation, tmp_path):
    return shutil.copytree(federation.folder / "out", tmp_path / "out")


def sign_again(federation, out, edit=lambda document: None):
    document = json.loads((out / manifest.NAME).read_text())
    del document["signatures"]
    document["files"] = manifest.hashes({name: (out / name).read_bytes() for name in document["files"]})
    edit(document)
    identities = {site: federation.homes[site].member().identity for site in federation.sites}
    signatures = {site: keys.sign("statement", manifest.statement(document)) for site, keys in identities.items()}
    (out / manifest.NAME).write_bytes(manifest.dump(document, signatures))


def test_a_real_release_passes_and_signing_it_again_changes_nothing(federation, out):
    before = (out / manifest.NAME).read_bytes()
    sign_again(federation, out)
    assert (out / manifest.NAME).read_bytes() == before
    (out / "extra.csv").touch()
    shown = fedanon("verify", out).stdout.split("Not checked")[1]
    assert "whose keys these are" in shown and "nobody signed: extra.csv" in shown
    assert "another roster" in fedanon("verify", out, "--fingerprint", "0" * 64, code=1).stderr


@pytest.mark.parametrize(("change", "fault"), [("extra", "twice"), ("missing", "order"), ("swapped", "order")])
def test_a_changed_log_of_openings_fails_even_when_signed(federation, out, change, fault):
    lines = (out / "opened.jsonl").read_text().splitlines(keepends=True)
    lines[1:3] = {"extra": [lines[1], *lines[1:3]], "missing": lines[2:3], "swapped": [lines[2], lines[1]]}[change]
    (out / "opened.jsonl").write_text("".join(lines))
    sign_again(federation, out)
    with pytest.raises(VerificationError, match=f"opened.jsonl line .*{fault}"):
        verify(out)


def test_a_protocol_that_opens_one_value_more_is_caught(tmp_path, monkeypatch):
    step = Context.step

    def leaky(ctx, name):
        if name == "view":
            ctx.run.openings.append(Opening("a rejected cut", [7]))
        return step(ctx, name)

    monkeypatch.setattr(Context, "step", leaky)
    federation = Federation(tmp_path)
    write_folder(tmp_path / "out", federation.test(federation.release))
    with pytest.raises(VerificationError, match=r"opened\.jsonl line \d+ does not follow"):
        verify(tmp_path / "out")


def test_sites_sign_nothing_unless_all_saw_the_same_openings(tmp_path, monkeypatch):
    honest = Context.open

    async def open_another(ctx, reveal):
        values = await honest(ctx, reveal)
        if ctx.me == "west":
            ctx.run.openings.append(Opening(ctx.path, [7]))
        return values

    monkeypatch.setattr(Context, "open", open_another)
    federation = Federation(tmp_path)
    with pytest.raises(MemberError, match="different files, so nothing was signed"):
        federation.test(federation.release)
    assert not any(federation.copies().values())


def test_every_file_is_covered(out):
    for path in sorted(out.iterdir()):
        data = path.read_bytes()
        for changed in (data.replace(b"e", b"a", 1), None):
            path.unlink() if changed is None else path.write_bytes(changed)
            with pytest.raises((VerificationError, InputError), match=path.name):
                verify(out)
        path.write_bytes(data)
    assert verify(out).name == "study"


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace('"k": 10', '"k": 11'),
        lambda text: text.replace('"sites": [', '"sites": [], "sites": ['),
        lambda text: text[: text.rindex(', "west": ')] + "}}",
        lambda text: text[:100],
        lambda text: "[]",
        lambda text: "[" * 100_000,
    ],
)
def test_a_changed_manifest_fails(out, edit):
    (out / manifest.NAME).write_text(edit((out / manifest.NAME).read_text()))
    with pytest.raises(VerificationError):
        verify(out)


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document["release"]["view"].update(k=100),
        lambda document: document["files"].pop("view.csv"),
        lambda document: document["files"].update({"../elsewhere.csv": "0" * 64}),
        lambda document: document["release"].pop("statistics"),
    ],
)
def test_a_signed_manifest_that_does_not_fit_its_files_fails(federation, out, edit):
    sign_again(federation, out, edit)
    with pytest.raises(VerificationError):
        verify(out)


def test_a_newer_release_is_refused_and_not_called_faulty(federation, out):
    sign_again(federation, out, lambda document: document.update({"format": 999}))
    with pytest.raises(InputError, match="Upgrade"):
        verify(out)


def test_an_output_folder_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        write_folder(tmp_path / "out", {"view.csv": b"1", "absent/file": b"2"})
    assert not list(tmp_path.iterdir())
    (tmp_path / "out").mkdir()
    write_folder(tmp_path / "out", {"view.csv": b"1"})
    with pytest.raises(InputError, match="not an empty folder"):
        write_folder(tmp_path / "out", {"view.csv": b"2"})
    assert (tmp_path / "out/view.csv").read_bytes() == b"1"
