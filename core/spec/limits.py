"""How large a release may be. A node takes releases from others, so each bound is checked before the work."""

MAX_RELEASE_BYTES = 16 * 2**20  # with its hierarchies
MAX_COLUMNS = 64
MAX_BINS = 2**24  # of one number or date
MAX_DIGITS = 15  # of a bin's edge, which then survives JSON exactly
MAX_VALUES = 200_000  # of one category
MAX_LEVELS = 12
MAX_NAME = 200  # characters in a value, a node or a column's name
MAX_LISTED = 10_000  # aliases, or spellings of missing, in one column
MAX_DAYS = 73_050  # from an index: two hundred years
MAX_SETTINGS_BYTES = 2**18  # all but the columns
MAX_NESTING = 8
MAX_LISTS = 500_000  # lists and tables in all, of which each line of a hierarchy is one
MAX_ITEMS = 2_500_000
