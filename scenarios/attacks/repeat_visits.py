"""A class of k rows hides nobody if the rows are visits of one patient."""

import numpy as np

from fedanon.party.tables.read import read_visits
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage


def attack(stage: Stage) -> Result:
    stage.require_ids()
    person = stage.release.document["person"]
    unlinked, by_site = (
        stage.with_tables(person=None),
        stage.with_tables(person=person | {"scope": "site", "confirm": []}),
    )
    visits = {site: read_visits(stage.release, stage.sources[site]) for site in stage.tables}
    # The same rows as each view was made from, but with the ids that tell whose they are.
    every_visit = Stage(stage.release, visits, stage.sources)
    kept = stage.truth
    everyone = len(kept.supplier)

    def score(publisher: Stage, rows: Stage | None) -> tuple[Cell, ...]:
        view = publisher.joint()
        if view is None:
            return REFUSED
        if rows is None:
            classes, persons = view.classes(kept.codes), np.arange(everyone)
        else:
            classes = np.concatenate([np.repeat(view.classes(own.codes), own.counts) for own in rows.tables.values()])
            persons = np.concatenate(list(rows.truth.persons_of.values()))
        classes, persons = np.divmod(np.unique(classes * everyone + persons), everyone)
        company = np.bincount(classes)[classes]
        few, alone = (len(np.unique(persons[company < least])) for least in (stage.k, 2))
        return view.persons, Share(few, everyone), Share(alone, everyone)

    return Result(
        f"{everyone:,} persons made {sum(int(own.counts.sum()) for own in visits.values()):,} visits. Every class has "
        f"at least {stage.k} rows. Counted are the persons in a class whose rows belong to fewer persons than that.",
        ("rows", f"among under {stage.k} persons", "alone in a class"),
        {
            "no [person]": score(unlinked, every_visit),
            'scope = "site"': score(by_site, stage),
            'scope = "federation"': score(stage, None),
        },
    )
