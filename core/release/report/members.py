"""The members' part of the report: who learned what, what they spent and overrode, and who signs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from fedanon.core.members.roster import KEY_BITS, Roster
from fedanon.core.page.chapter import Chapter
from fedanon.core.page.markup import bullets, counted, joined, note, section, table, tag
from fedanon.core.release.manifest import NAME, hashes
from fedanon.core.spec.release import Release

MOST_FILES = 16


def members_part(
    release: Release, roster: Roster, sites: Sequence[str], notes: Mapping[str, Any], files: Mapping[str, bytes]
) -> Chapter:
    return Chapter(
        {},
        _warnings(roster, sites, notes),
        [
            _learned(release, roster, sites),
            section("Budget and overrides", _budgets(notes), _overrides(release, notes)),
            # On paper, the hashes must be on the sheet that is signed.
            tag("div", _signatures(release, roster, sites, files), _sign_off(roster, sites), class_="together"),
        ],
    )


def _warnings(roster: Roster, sites: Sequence[str], notes: Mapping[str, Any]) -> list[str]:
    warnings = []
    if all(roster.cards[site].operator == f"simulated {site}" for site in sites):
        warnings.append(
            "This release was simulated. One user ran every member, and held all the rows and keys. What this report "
            "says of separate members does not hold against that user."
        )
    if overriding := [override["site"] for override in notes.get("overrides", ())]:
        warnings.append(
            f"The ledger of earlier views was overridden at {', '.join(overriding)}. Two views of the same persons "
            "can together single one out, and no figure here allows for that."
        )
    runs = defaultdict[str, list[str]](list)
    for site in sites:
        runs[roster.cards[site].operated_by].append(site)
    warnings += [
        f"{' and '.join(shared)} have one operator. What holds against one site does not hold against that operator."
        for shared in runs.values()
        if len(shared) > 1
    ]
    if (bits := notes.get("statistics", {}).get("key_bits", min(KEY_BITS))) < min(KEY_BITS):
        warnings.append(f"The statistics were encrypted under a key of {bits} bits, which is for tests only.")
    return warnings


def _in_ledger(release: Release) -> bool:
    """A differentially private view is charged to the budget instead, and links no persons."""
    return release.view is not None and release.view.private is None


def _learned(release: Release, roster: Roster, sites: Sequence[str]) -> Markup:
    linked = _in_ledger(release) and release.linked
    only_new = release.view is not None and release.view.persons == "new"
    sampled = release.view is not None and not _in_ledger(release)
    held = ["secret shares of counts"] * bool(release.view) + ["a part of the decryption key"] * bool(
        release.statistics
    )
    rows = [
        [
            _role("Each site", sites),
            "Its own rows"
            + ", its own sample" * sampled
            + ", its own share of the noise" * bool(release.statistics)
            + ".",
            "Whatever follows from the release and what it held."
            + " If it helped with linking, one other site's padded size." * linked,
        ],
        [
            _role("Each trustee", roster.trustees),
            f"{' and '.join(held).capitalize()}.",
            "Nothing more about the data. What the trustees opened of it is in opened.jsonl, and follows from the "
            "published files. Two trustees together could open what each site sent.",
        ],
        [
            _role("The coordinator", [roster.coordinator]),
            "Sealed messages"
            + ", encrypted noisy counters" * bool(release.statistics)
            + ", keyed tokens of the ids" * linked
            + ".",
            "Who asked and who approved, and the size, time, sender and receiver of each message."
            + " Each site's padded size, how many persons each group of sites shares, and so the sum of their sizes."
            * linked
            + " Padded sizes and overlaps for the persons of earlier views too." * only_new,
        ],
    ]
    return section(
        "Who learned what",
        table(["Member", "Held", "Learned beside the release"], rows, "roles"),
        note(
            "Every member and the launcher also saw the run's progress, and how long the others took. This covers the "
            "run that made these files: refused or stopped runs are in each site's audit log."
        ),
    )


def _role(role: str, names: Sequence[str]) -> Markup:
    return joined(tag("b", role), tag("small", ", ".join(names)))


def _budgets(notes: Mapping[str, Any]) -> Markup:
    # Statistics are charged after a private view, so their balance is the later one.
    if not (charged := notes.get("statistics") or notes.get("private_view")):
        return tag("p", "No differential-privacy budget was charged.")
    budgets = charged["budgets"]
    keys = {"ε spent": "epsilon_spent", "ε allowed": "epsilon", "δ spent": "delta_spent", "δ allowed": "delta"}
    rows = [[site, *(f"{budgets[site][key]:.15g}" for key in keys.values())] for site in sorted(budgets)]
    return joined(
        tag("p", "Each site's account of its budget for this data set, over all releases up to and with this one:"),
        table(["Site", *keys], rows, "budgets"),
    )


def _overrides(release: Release, notes: Mapping[str, Any]) -> Markup | None:
    if overrides := notes.get("overrides"):
        rows = [[override["site"], override["reason"]] for override in overrides]
        return table(["Ledger overridden at", "The reason that was recorded"], rows, "roles")
    return tag("p", "No site overrode its ledger of earlier views.") if _in_ledger(release) else None


def _signatures(release: Release, roster: Roster, sites: Sequence[str], files: Mapping[str, bytes]) -> Markup:
    # The tables of single queries come last, since there can be a thousand.
    listed = sorted(files, key=lambda name: (name.startswith("statistics-"), name))[:MOST_FILES]
    digests = hashes({name: files[name] for name in listed})
    rows = [
        ["The roster", _hex(roster.fingerprint)],
        *([f"Keys of {site}", _hex(roster.cards[site].fingerprint)] for site in sites),
        ["The release as approved", _hex(release.digest.hex())],
        *([name, _hex(digests[name])] for name in listed),
    ]
    more = len(files) - len(listed)
    steps = [
        "Compare the roster's fingerprint with one that a member gave you by another route.",
        joined(
            "In the folder that holds this page, run this. It also says what files cannot show.",
            tag("code", f"fedanon verify . --fingerprint {roster.fingerprint}", class_="command"),
        ),
    ]
    return section(
        "Signatures",
        tag(
            "p",
            f"The node of each site ({', '.join(sites)}) signs {NAME}, which holds the hash of this page and of every "
            "other file. The signatures are there, so this page alone proves nothing. To check them:",
        ),
        bullets(steps),
        table(["Fingerprint or hash of", "SHA-256"], rows, "hashes"),
        note(f"{NAME} has the hashes of {counted(more, 'more file')}.") if more else None,
    )


def _hex(digits: str) -> Markup:
    """In groups to compare by eye, and without spaces when copied."""
    return tag("code", (tag("span", digits[at : at + 8]) for at in range(0, len(digits), 8)), class_="hex")


def _sign_off(roster: Roster, sites: Sequence[str]) -> Markup:
    rows = [[_role(site, [roster.cards[site].operator]), "", "", ""] for site in sites]
    return section(
        "Sign-off",
        tag("p", "I have read this report and its warnings, and agree to the publication of the files that it lists."),
        table(["For", "Name", "Date", "Signature"], rows, "lines"),
    )
