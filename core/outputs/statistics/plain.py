"""Statistics, for a lawyer."""

from fedanon.core.outputs import invented
from fedanon.core.outputs.base import Named, Plain
from fedanon.core.outputs.statistics.settings import Query, StatisticsSettings
from fedanon.core.page.wording import listed
from fedanon.core.spec.release import Release

MOST_NAMED = 4
_INVENTED = ({"count": 412, "share": 83}, {"count": 97, "share": 71})
# By kind: what it is, and an invented figure.
_WORDS = {
    "count": ("number of patients", "about {count}"),
    "sum": ("total {column}", "about {count}0"),
    "mean": ("average {column}", "about {value}"),
    "variance": ("spread of {column}", "about {value}"),
    "quantile": ("typical values of {column}", "about {value}"),
    "ranges": ("number of patients in ranges of {column}", "about {count}"),
    "survival": ("how {event} develops over {time}", "about {share}% unaffected"),
    "hazards": ("how {event} over {time} depends on {covariates}", "about 1.{share} times the risk"),
    "logistic": ("how {event} depends on {covariates}", "about 1.{share} times the odds"),
}


def plain_statistics(release: Release, settings: StatisticsSettings, named: Named) -> Plain:
    queries = settings.query
    subjects = [_subject(one, named) + f" by {listed(map(named, one.by))}" * bool(one.by) for one in queries]
    more = f"; and {len(queries) - MOST_NAMED} more" * (len(queries) > MOST_NAMED)
    leaves = f"Figures for all hospitals together, blurred by random noise: {'; '.join(subjects[:MOST_NAMED])}{more}."
    return Plain([leaves], sample=_sample(release, queries[0], named))


def _subject(query: Query, named: Named) -> str:
    names = {key: named(name) for key in ("column", "time", "event") if (name := getattr(query, key))}
    words = _WORDS[query.kind][0] if query.kind in _WORDS else query.kind
    return words.format(covariates=listed(map(named, query.covariates)), **names)


def _sample(release: Release, query: Query, named: Named) -> list[list[str]]:
    by = [release.columns[name] for name in query.by[:2]]
    rows = [[*(named(column.name) for column in by), _subject(query, named)]]
    for row in range(2 if by else 1):
        value = invented.value(release.columns[query.column], row).split()[0] if query.column else ""
        figure = _WORDS.get(query.kind, ("", "about {count}"))[1]
        rows.append([*(invented.value(one, row) for one in by), figure.format(**_INVENTED[row], value=value)])
    return rows
