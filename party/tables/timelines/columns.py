"""Once events are reduced, a column over them is a plain one, read from a cell beside each person's own."""

from dataclasses import replace

from fedanon.core.spec.column import CategorySettings, Column, FlagSettings, NumberSettings
from fedanon.core.spec.events import INDEX
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import text_key
from fedanon.party.sources.extract import omop_schema
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.problems import Findings

DAY_ZERO = "the day of the index"


def heading_of(name: str) -> str:
    """Of the cells that are worked out for a column."""
    return f"{name}, from events"


def as_reduced(release: Release) -> Release:
    """The same release, as the rest of a site's reading sees it."""
    if not (release.timeline.sets or release.timeline.index):
        return release
    return _with_columns(release, {name: _plain(column) for name, column in release.columns.items()})


def with_drugs_beneath(release: Release, source: str, mapping: Mapping, findings: Findings) -> Release:
    """At an OMOP site, a flag on `drug_concept_id` also takes the products of an ingredient that it lists."""
    columns = dict(release.columns)
    for name, column in release.columns.items() if mapping.layout == "omop" else ():
        settings = column.settings
        if isinstance(settings, FlagSettings) and mapping.heading(column.source).lower() == "drug_concept_id":
            schema = omop_schema(source, mapping, alone=True)
            beneath = sorted(schema.drugs_beneath([text_key(one) for one in settings.equals]))
            columns[name] = replace(column, settings=settings.model_copy(update={"equals": beneath}))
            if not schema.has("concept_ancestor"):
                findings.remarks.append(
                    f"{source}: there is no table concept_ancestor, so {name} misses the products of any ingredient "
                    "that it lists. Add it, or name `vocabulary` in the site's mapping."
                )
    return _with_columns(release, columns) if mapping.layout == "omop" else release


def _with_columns(release: Release, columns: dict[str, Column]) -> Release:
    cohort = tuple(replace(one, column=columns.get(one.column.name) or _plain(one.column)) for one in release.cohort)
    return replace(release, columns=columns, cohort=cohort)


def _plain(column: Column) -> Column:
    settings = column.settings
    if column.timeline is None:
        return column
    if column.events or column.name == INDEX:
        if isinstance(settings, FlagSettings):
            own = {
                key: getattr(settings, key) for key in settings.model_fields_set & CategorySettings.model_fields.keys()
            }
            settings = CategorySettings.model_construct(None, **own | {"type": "category", "values": ["no", "yes"]})
        gone = dict.fromkeys(settings.model_fields_set & {"events", "window", "take", "until", "since"})
        keys = gone | {"read_from": heading_of(column.name), "missing": []}
        return replace(column, settings=settings.model_copy(update=keys), timeline=None, is_reduced=True)
    names = [DAY_ZERO if name == INDEX else name for name in column.names]
    if not isinstance(settings, NumberSettings) or len(names) == 1:
        return replace(column, settings=settings.model_copy(update={"read_from": DAY_ZERO}), timeline=None)
    dates = {"days": names} if settings.days else {"birth_date": names[0], "age_on": names[1]}
    return replace(column, settings=settings.model_copy(update=dates), timeline=None)
