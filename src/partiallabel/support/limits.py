"""Bounds on input, set well above real use. `docs/outputs.md` lists them."""

IMAGE_PIXELS = 120_000_000
CLASSES = 100_000
TAGS = 1_000  # Each tag has a probability on every row, and a column in every model.
CELL_CHARACTERS = 1_000_000
JSON_DEPTH = 100
RECORD_CELLS = 200_000_000  # This bounds the rows times the distinct keys of a JSON file.
TEXT_PIECES = 64  # A backbone reads at most so many pieces of one text.
CANDIDATES = 1_000_000_000

# An archive is refused only when it passes both: small files may compress very well.
ARCHIVE_BYTES = 1 << 30
ARCHIVE_TEXT_BYTES = 1 << 26  # Once parsed, text takes many times its size.
ARCHIVE_RATIO = 200

# A model leaves out any value that fewer rows share, so that an export reveals no single row.
FEWEST_ALIKE = 5
