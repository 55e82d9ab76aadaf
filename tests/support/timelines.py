"""Releases on events, a plain Python oracle for them, and a site's tables in each engine."""

import math
import secrets
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from fractions import Fraction

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fedanon.core.release.load import release_from_toml
from fedanon.party.tables.read import read_site
from fedanon.scenarios.histories import STUDY, Histories

EVENTS = STUDY[STUDY.index("[events.") : STUDY.index("[index]")] + '[events.death]\ntable = "deaths"\n'
DAY_0 = date(2020, 1, 1)


def study_text(columns, index="", events=EVENTS, output="[view]\nk = 2"):
    """Every column is a quasi-identifier, so that a view's table has them all."""
    declared = "".join(f'{name} = {{ role = "quasi", {keys} }}\n' for name, keys in columns.items())
    person = '[person]\nid = "patient_id"\nscope = "site"\n'
    return f'name = "t"\n{person}{events}\n{f"[index]{chr(10)}{index}" * bool(index)}\n[columns]\n{declared}{output}\n'


def rows_by_id(text, source, mapping=None, output="view"):
    """By person of the cohort, their labels."""
    release = release_from_toml(text)
    table = read_site(release, source, mapping).tables[output]
    columns = {
        name: [release.columns[name].domain.label(code) for code in codes]
        for name, codes in table.codes.items()
        if name in release.columns
    }
    return {one: {name: labels[at] for name, labels in columns.items()} for at, one in enumerate(table.ids)}


def histories_of(patients):
    """Each patient has `periods`, `deaths` and `events` of (name, day, value, unit, operator). Days are from DAY_0."""

    def frame(rows, names, *dated):
        table = pd.DataFrame(rows, columns=names).astype({"id": int})
        return table.assign(
            **{name: pd.Timestamp(DAY_0) + pd.to_timedelta(table[name].astype(float), "D") for name in dated}
        )

    numbered = list(enumerate(patients, 1))
    persons = [(at, "female", -14610, min(one["deaths"], default=None)) for at, one in numbered]
    periods = [(at, *period) for at, one in numbered for period in one["periods"]]
    events = [(at, *event) for at, one in numbered for event in one["events"]]
    return Histories(
        frame(persons, ["id", "sex", "dob", "death"], "dob", "death"),
        frame(periods, ["id", "start", "stop"], "start", "stop"),
        frame(events, ["id", "name", "day", "value", "unit", "operator"], "day").astype(
            {"value": float, "unit": str, "operator": str}
        ),
    )


def expected(patient, columns, index, observed_before):
    """One person's values, or None outside the cohort. `columns` has (how, set, first, last). It walks the days."""
    death = min(patient["deaths"], default=math.inf)
    observed = {day for start, stop in patient["periods"] for day in range(start, stop + 1) if day <= death}
    events = [one for one in [*patient["events"], ("death", death, None, "", "")] if one[1] in observed]
    zero = index if isinstance(index, int) else min((day for name, day, *_ in events if name in index), default=None)
    if zero is None or not observed.issuperset(range(zero - observed_before, zero + 1)):
        return None
    end = next(day for day in range(zero, zero + 10**4) if day + 1 not in observed)
    values = []
    for how, name, first, last in columns:
        own = [one for one in events if one[0] == name and first <= one[1] - zero <= last]
        days = [day - zero for _, day, *_ in own]
        followed = [day for day in days if day <= end - zero]
        if how == "flag" and ("until", name, first, last) in columns:
            values.append(bool(followed))
        elif how == "flag":
            ends = [zero + day for day in (first, last) if math.isfinite(day)] or [zero]
            values.append(bool(own) or (False if observed.issuperset(range(min(ends), max(ends) + 1)) else None))
        elif how == "until":
            values.append(min([*followed, last, end - zero]))
        elif how == "count":
            values.append(len(own))
        elif how == "since":
            values.append(-max(days) if days else None)
        elif how == "date":
            values.append(DAY_0 + timedelta(zero + min(days)) if days else None)
        else:
            values.append(_value(how, [one[1:] for one in own if one[2] is not None]))
    return values


def _value(how, measured):
    """For a column from 0 to an open bin at 12, in steps of 0.5, whose values outside that are missing."""
    known = []  # by day, the value or None if there is one that is not known
    for day, value, unit, sign in measured:
        number = Fraction(str(value))
        number = {"%": number, "mmol/mol": number * Fraction("0.0915") + Fraction("2.15")}.get(unit)
        if number is not None and sign:
            is_one_bin = {">": number >= 12, ">=": number >= 12, "<": 0 <= number <= 0.5, "<=": 0 <= number < 0.5}[sign]
            number = (number if ">" in sign else 0) if is_one_bin and how != "mean" else None
        if number is None or number >= 0:
            known.append((day, number))
    if how in ("first", "last") and known:
        pick = min if how == "first" else max
        day = pick(day for day, _ in known)
        return pick((number for own, number in known if own == day and number is not None), default=None)
    numbers = [number for _, number in known]
    if not numbers or None in numbers:
        return None
    return sum(numbers) / len(numbers) if how == "mean" else {"min": min, "max": max}[how](numbers)


def typed(table):
    """An Arrow table with dates, as a database would hold it."""
    table = pa.Table.from_pandas(table, preserve_index=False)
    kinds = [
        pa.date32()
        if pa.types.is_timestamp(kind) and not kind.tz
        else pa.int64()
        if pa.types.is_integer(kind)
        else kind
        for kind in table.schema.types
    ]
    kinds = [pa.string() if kind in (pa.large_string(), pa.null()) else kind for kind in kinds]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))


def put_all(request, engine, tables, folder):
    """Stores frames by name. Returns the SOURCE of them all, and that of one with {} for its name."""
    tables, name = {own: typed(table) for own, table in tables.items()}, f"s{secrets.token_hex(4)}"
    path = folder / name
    if engine in ("parquet", "spark"):
        path.mkdir()
        for own, table in tables.items():
            pyarrow.parquet.write_table(table, path / f"{own}.parquet")
        scheme = "spark:" if engine == "spark" and request.getfixturevalue("spark") is None else ""
        return f"{scheme}{path}", f"{scheme}{path}/{{}}.parquet"
    if engine == "duckdb":
        import duckdb

        with duckdb.connect(path) as connection:
            for own, table in tables.items():
                connection.from_arrow(table).create(own)
        return f"duckdb:{path}", f"duckdb:{path}#{{}}"
    from tests.support.engines import connect_to, fill

    source = f"sqlite:{path}" if engine == "sqlite" else request.getfixturevalue(engine)
    with closing(sqlite3.connect(path) if engine == "sqlite" else connect_to(source)) as connection:
        if engine != "sqlite":
            connection.cursor().execute(f"CREATE SCHEMA {name}")
        for own, table in tables.items():
            fill(connection, own if engine == "sqlite" else f"{name}.{own}", table)
    return (source, f"{source}#{{}}") if engine == "sqlite" else (f"{source}#{name}", f"{source}#{name}.{{}}")
