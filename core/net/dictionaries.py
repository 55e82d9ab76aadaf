"""Whether the sites hold the same dictionary, as their nodes told the coordinator. No run relies on this."""

import re
from collections.abc import Mapping
from itertools import islice

KEY = "fedanon-dictionaries"
MOST_DATASETS = 32  # gRPC limits the size of a call's metadata
_ENTRY = re.compile(r"([\w.-]{1,100})=([0-9a-f]{40})?", re.ASCII)


def told(fingerprints: Mapping[str, str]) -> tuple[str, str]:
    """A node's metadata, from each data set's fingerprint, which is "" where it has no dictionary."""
    return KEY, ",".join(f"{name}={fingerprints[name]}" for name in islice(fingerprints, MOST_DATASETS))


def heard(metadata: Mapping[str, str]) -> dict[str, str]:
    """The inverse of `told`. An entry of any other shape is left out."""
    entries = map(_ENTRY.fullmatch, metadata.get(KEY, "").split(",")[:MOST_DATASETS])
    return {entry[1]: entry[2] or "" for entry in entries if entry}


def compared(sites: Mapping[str, Mapping[str, str]]) -> list[str]:
    """A sentence for each data set, from what each connected site told."""
    sentences = []
    for dataset in sorted({name for own in sites.values() for name in own}):
        holders: dict[str, list[str]] = {}
        for site, own in sites.items():
            if dataset in own:
                holders.setdefault(own[dataset], []).append(site)
        held = "; ".join(f"{fingerprint or 'none'} at {', '.join(names)}" for fingerprint, names in holders.items())
        verdict = "they differ: " if len(holders) > 1 else "" if "" in holders else "the same, "
        sentences.append(f"Dictionary of {dataset}: {verdict}{held}.")
    return sentences
