"""Pack CIFAR into a few lossless parts, for a machine with a limit on each upload.

    python benchmarks/pack.py CIFAR10 --out parts

`partiallabel reproduce --data parts` reads them. They are read back here, and compared.
"""

import sys
from pathlib import Path

import numpy as np
from common import parser_for

from partiallabel.errors import PartialLabelError
from partiallabel.experiments.datasets import read_benchmarks, read_parts, write_parts


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("images", type=Path, help="A binary archive, or train/ and test/ folders.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--megabytes", type=float, default=45, help="Each part is smaller.")
    options = parser.parse_args()
    try:
        source, *others = read_benchmarks([options.images])
        if others:
            parser.error(f"{options.images} holds several data sets. Name one.")
        paths = write_parts(source, options.out, int(options.megabytes * 1e6))
    except PartialLabelError as error:
        parser.error(str(error))
    for path in paths:
        print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")
    copy = read_parts(options.out)
    for ours, theirs in ((copy.train, source.train), (copy.test, source.test)):
        pairs, images = enumerate(ours.examples.images[0].items), theirs.examples.images[0]
        same = all(np.array_equal(pixels, images.open(row)) for row, pixels in pairs)
        if not same or ours.labels.sets() != theirs.labels.sets():
            sys.exit(f"The parts differ from {options.images}. Do not use them.")
    print("Every pixel and label reads back as it was.")


if __name__ == "__main__":
    main()
