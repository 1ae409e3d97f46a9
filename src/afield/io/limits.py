"""The bounds that docs/tables.md states."""

# No word or category is kept on the strength of fewer people.
FEWEST_PEOPLE = 5
# Nor a matrix column, a scale or a flag for blanks, on that of fewer target rows.
FEWEST_TARGET_ROWS = 5

MOST_CLASSES = 2_000
MOST_CATEGORIES = 10_000  # a column; the commonest are kept
MOST_WORDS = 200_000  # a column; the commonest are kept
