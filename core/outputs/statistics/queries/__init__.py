"""The kinds of query. A new one is a module here that defines a `QueryKind`, and a line in `KINDS`."""

from fedanon.core.outputs.statistics.queries.base import QueryKind
from fedanon.core.outputs.statistics.queries.count import Count
from fedanon.core.outputs.statistics.queries.hazards import Hazards
from fedanon.core.outputs.statistics.queries.logistic import Logistic
from fedanon.core.outputs.statistics.queries.mean import Mean
from fedanon.core.outputs.statistics.queries.quantile import Quantile
from fedanon.core.outputs.statistics.queries.ranges import Ranges
from fedanon.core.outputs.statistics.queries.sum import Sum
from fedanon.core.outputs.statistics.queries.survival import Survival
from fedanon.core.outputs.statistics.queries.variance import Variance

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
