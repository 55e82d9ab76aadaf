"""What a release meant by a key that it left out, if it was signed before each default was written into it."""

from fedanon.core.spec.release import Release


def as_it_was_meant(release: Release) -> Release:
    """The settings change, and the document does not: ledgers and the shuffles in view.csv rest on its digest."""
    view = release.view
    if view is None or view.private:
        return release
    stated, sensitive = release.document["view"], [column.name for column in release.sensitive]
    unstated = {
        "algorithm": 1,
        "randomness": 0.125,
        "means": False,
        "together": [sensitive] if len(sensitive) > 1 and view.form != "permuted" else [],
    }
    meant = {key: value for key, value in unstated.items() if key not in stated}
    if stated.get("algorithm", 1) == 1:
        meant["layer"] = False
    return release.with_keys("view", **meant)
