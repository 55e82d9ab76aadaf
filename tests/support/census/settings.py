from typing import Annotated

from fedanon.core.spec.keys import Key, OutputKeys, Table, allows


class Settings(Table):
    column: Annotated[str, Key("columns")]
    epsilon: Annotated[float, Key("largest_epsilon", "budget_epsilon")]


KEYS = OutputKeys(Settings, [allows("allow_census", False, "a census")])
