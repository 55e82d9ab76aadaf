"""Every view algorithm that was ever released, by the number that release files and manifests give it."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from fedanon.core.errors import InputError
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.release import Release

if TYPE_CHECKING:
    from fedanon.core.outputs.view.algorithm import ViewAlgorithm

# As "module:Class", so that a release imports only its own.
ALGORITHMS = {1: "fedanon.core.outputs.view.v1.run:Version1", 2: "fedanon.core.outputs.view.v2.run:Version2"}


def require_known(number: int, place: str) -> None:
    if number not in ALGORITHMS:
        known = ", ".join(map(str, ALGORITHMS))
        raise InputError(f"{place}: algorithm {number} is newer than this fedanon, which has {known}. Upgrade fedanon.")


def algorithm_of(release: Release) -> ViewAlgorithm:
    algorithm: ViewAlgorithm = pkgutil.resolve_name(ALGORITHMS[settings_of(release).algorithm])()
    return algorithm
