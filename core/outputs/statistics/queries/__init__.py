"""The kinds of query. A new one is a module here that defines a `QueryKind`, and a line in `KINDS`."""

from fedanon.core.outputs.statistics.queries.base import QueryKind
from fedanon.core.outputs.statistics.queries.hazards import Hazards
from fedanon.core.outputs.statistics.queries.logistic import Logistic
from fedanon.core.outputs.statistics.queries.moments import Mean, Variance
from fedanon.core.outputs.statistics.queries.survival import Survival
from fedanon.core.outputs.statistics.queries.totals import Count, Sum
from fedanon.core.outputs.statistics.queries.tree import Quantile, Ranges

KINDS: dict[str, type[QueryKind]] = {
    "count": Count,
    "sum": Sum,
    "mean": Mean,
    "variance": Variance,
    "quantile": Quantile,
    "ranges": Ranges,
    "survival": Survival,
    "hazards": Hazards,
    "logistic": Logistic,
}
