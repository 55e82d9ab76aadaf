"""From a site's dated events to one cell for each person and column.

A layout says which tables are `wanted`. `frames` opens them in one engine, `reduction` is the query that runs there,
and `read` puts its one row for each person beside the persons' table. `columns` lets the rest read those as any cells.
"""
