"""Each protocol, algorithm and report version is held to its test vectors, so that equal numbers mean equal behaviour.

    python -m tests.test_vectors            rewrites the vectors of the versions that are not released yet
    python -m tests.test_vectors --release  also marks them as released. From then on a change needs a new number

Whole releases are made in memory with all randomness seeded, and every message is hashed.
"""

import functools
import hashlib
import json
import random
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from fedanon.core.errors import DataError
from fedanon.core.members.roster import Roster
from fedanon.core.outputs.view.algorithms import ALGORITHMS
from fedanon.core.protocol.versions import PROTOCOLS, REPORTS, Versions
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.make import make_release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.sides import sides_of
from fedanon.party.outputs.tokens import fingerprints
from fedanon.party.tables.read import read_site
from tests.support import matched_world
from tests.support.federation import write_patients
from tests.support.releases import COLUMNS, PERSON, STATISTICS, VIEW
from tests.support.world import World

FILE = Path(__file__).with_name("vectors.json")
STORED = json.loads(FILE.read_text())
SITES = ("a", "b", "c")
PRIVATE = "[view]\nk = 20\n[view.private]\nepsilon = 1.0\nrate = 0.3\nsites_per_person = 1\nedges = { age = [] }\n"
RELEASES = {
    "view": COLUMNS + VIEW,
    "linked view": COLUMNS + PERSON + VIEW,
    "statistics": COLUMNS + STATISTICS,
    "private view": COLUMNS + PRIVATE,
    "confirmed view of format 2": f'format = 2\n{COLUMNS}{PERSON}confirm = ["sex"]\n{VIEW}',
    "synthetic data": COLUMNS + "[synthetic]\nepsilon = 8.0\ndelta = 1e-9\nsites_per_person = 1\n",
}
# Sites that read one of these differently would not link its person, or would link two.
IDS = ["a17", " A17 ", "0042", "42", "42.0", "1e+05", "A-17", "a 17", "Straße", "E\u0301", "\uff21", "İ", "x\u00a0"]
# Likewise, they would count one cell under two values.
CELLS = ["7,F,flu", " 07 ,f,FLU", "7.0, M ,Gout", ",,flu", "NA,NULL,flu", "99,F,asthma"]
# Likewise they would miss a link, and so would a ledger that holds the earlier hashes.
MATCH_FIELDS = {
    "given": ["Zoë", " ZOE", "Zoe\u0308", "Ann-Marie", "Łukasz", "Иван", "unknown"],
    "family": ["O'Brien", "van der Berg", "Møller", "Strauß", "Ashcraft", "?"],
    "birth_date": ["1956-04-09", "19560409", "9 Apr 1956", "1956-04-09T00:30+02:00", "03/04/1956", "19561345"],
    "sex": ["F", "weiblich", "Male", "1"],
    "postcode": ["02134", "2134.0", "02134-1234", "SW1A 1AA"],
    "town": ["St. Gallen", "Århus"],
    "street": ["12 High St", "Hauptstraße"],
    "house": ["12", "012a", "3/14", "-"],
    "id_end": ["555-12-0042", "555120042.0", "42", "QQ123456C", "1.2E+11", "999-99-9999"],
}


def digest(data):
    return hashlib.sha256(data).hexdigest()[:32]


@contextmanager
def seeded():
    """Stands in for the operating system's randomness."""

    async def at_once(work, *arguments, **keys):  # threads would draw in any order
        return work(*arguments, **keys)

    stream = random.Random(1)

    def noise(measurement, count):  # OpenDP cannot be seeded. tests/crypto/test_noise.py holds the distribution
        return np.array([stream.randint(-3, 3) for _ in range(count)], np.int64)

    with (
        mock.patch("os.urandom", stream.randbytes),
        mock.patch("random._urandom", stream.randbytes),
        mock.patch("asyncio.to_thread", at_once),
        mock.patch("fedanon.crypto.noise._sample", noise),
    ):
        yield


@functools.cache
def made(text, versions, checked=False):
    """A release's files, and a digest of all that each member sent to each other."""
    release, roster = release_from_toml(text), Roster.model_validate(STORED["roster"])
    sent = defaultdict(hashlib.sha256)

    def note(sender, to, payload):
        sent[sender, to].update(hashlib.sha256(payload).digest())
        return payload

    with tempfile.TemporaryDirectory() as scratch:
        folder, data = Path(scratch), {}
        for site in SITES:
            source = write_patients(folder / f"{site}.csv", 400 if "private" in text else 60)
            source.write_text(source.read_text() + "shared,40,F,flu\n")
            data[site] = read_site(release, source)

        async def member(ctx):
            ctx.run.versions, own, sides = versions, folder / ctx.me, {}
            if ctx.me in data:
                sides = sides_of(release, data[ctx.me], Ledger(own, "data"), Budget(own, "data", 10, 1e-3))
            return await make_release(ctx, release, roster, sides, own)

        with seeded():
            files = World(SITES, seed=1, alter=note, checked=checked).run(member)["a"]
    return files, digest(b"".join(sent[pair].digest() for pair in sorted(sent)))


def read(text, line):
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "site.csv"
        source.write_text(f"id,age,sex,diagnosis\n{line}\n", encoding="utf-8")
        return read_site(release_from_toml(text), source).tables["view"]


def match_keys(fields=matched_world.FIELDS, **changed):
    with tempfile.TemporaryDirectory() as scratch:
        source = matched_world.export(Path(scratch) / "site.csv", [matched_world.patient(1, **changed)])
        return digest(read_site(matched_world.release(fields=fields), source).view.marks.astype("<u8").tobytes())


def match_vectors():
    vectors = {f"{field} {text!a}": match_keys(**{field: text}) for field, own in MATCH_FIELDS.items() for text in own}
    return vectors | {f"keys of {count} fields": match_keys(matched_world.FIELDS[:count]) for count in range(3, 10)}


def protocol(number):
    versions = Versions(protocol=number)
    vectors = {f"messages of the {name}": made(text, versions)[1] for name, text in RELEASES.items()}
    for name in ("confirmed view of format 2", "view", "statistics", "private view"):
        vectors[f"messages of the {name} under four seats"] = made(RELEASES[name], versions, checked=True)[1]
    vectors |= match_vectors()
    for text in IDS:
        vectors[f"id {text!a}"] = fingerprints(read(RELEASES["linked view"], f"{text},1,F,flu").ids).tobytes().hex()
    for line in CELLS:
        vectors[f"cells {line!a}"] = "refused"
        with suppress(DataError):
            codes = read(RELEASES["view"], f"1,{line}").codes
            vectors[f"cells {line!a}"] = " ".join(str(codes[name][0]) for name in sorted(codes))
    return vectors


def algorithm(number):
    vectors = {}
    for name in ("view", "linked view"):
        files, _ = made(RELEASES[name] + f"algorithm = {number}\n" * (number > 1), Versions())
        vectors |= {f"{file} of the {name}": digest(files[file]) for file in ("view.csv", "partition.json")}
    return vectors


def report(number):
    return {name: digest(made(text, Versions(report=number))[0]["report.html"]) for name, text in RELEASES.items()}


KINDS = ((protocol, PROTOCOLS), (algorithm, ALGORITHMS), (report, REPORTS))
VERSIONS = {f"{kind.__name__} {n}": functools.partial(kind, n) for kind, numbers in KINDS for n in numbers}


@pytest.mark.xdist_group("vectors")
@pytest.mark.parametrize("version", VERSIONS)
def test_a_version_behaves_as_its_vectors_say(version):
    released = version in STORED["released"]
    advice = "It is released: give the change a new number." if released else "Run python -m tests.test_vectors."
    assert VERSIONS[version]() == STORED["vectors"].get(version), f"{version} has changed. {advice}"


def test_no_released_algorithm_is_dropped():
    assert "algorithm 1" in STORED["released"]
    assert {version for version in STORED["released"] if version.startswith("algorithm")} <= VERSIONS.keys()


def rewrite(release):
    for version in VERSIONS.keys() - STORED["released"]:
        STORED["vectors"][version] = VERSIONS[version]()
    if release:
        STORED["released"] = sorted({*STORED["released"], *VERSIONS})
    FILE.write_text(json.dumps(STORED, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    rewrite(release="--release" in sys.argv)
