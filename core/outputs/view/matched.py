"""What the plan and the report say of linking by match keys."""

from fedanon.core.spec.match import Match, fields_of, key_name


def promises(match: Match, k: int) -> list[str]:
    """How persons are linked, and both ways in which that can be wrong."""
    keys = "; ".join(map(key_name, match.keys))
    items = [
        f"Rows that agree on one of these match keys are taken for one person, who is in the view once, with a row of "
        f"the first site by name: {keys}.",
        "Warning: a link is missed when errors, a new name or a move spoil every key. That person counts twice toward "
        f"{k}, may be in two classes, and is not recognised in later views. Nobody can count missed links.",
        f"A false link takes two persons for one, and leaves one of them out. {_false_links(match)}",
    ]
    if not match.id_end and not (match.street and match.house):
        items.append(
            "Warning: without an id's last digits or a street address, these keys miss many links wherever names or "
            "birth dates hold errors. Add id_end, or street and house, under person.match."
        )
    return items


def revealed() -> str:
    """Beyond the sizes and overlaps that any linking shows."""
    return (
        "To the coordinator also: on how many match keys two rows agree, but not on which, and so which rows of one "
        "site are taken for one person. It sees no field, and cannot tell whose token it is."
    )


def _false_links(match: Match) -> str:
    fields = [fields_of(key) for key in match.keys]
    who = ["strangers who share a key by chance"]
    who += ["twins"] * any(not own & {"given", "id_end"} for own in fields)
    who += ["twins whose names sound alike"] * (len(who) == 1 and any("id_end" not in own for own in fields))
    who += ["a parent and child of one name at one address"] * any(not own & {"birth_date", "id_end"} for own in fields)
    return f"Most at risk are {', and '.join(who)}, above all when they are at different sites."
