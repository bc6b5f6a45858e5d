"""What 8-bit features cost in accuracy: a linear probe on cifar10-small, with true labels.

python benchmarks/precision.py
"""

import torch
from common import DATA, parser_for
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from partiallabel.encoders.backbones import THUMBNAIL_BACKBONE, image_backbone
from partiallabel.encoders.extraction import Extractor
from partiallabel.experiments.datasets import read_benchmarks


def main() -> None:
    parser_for(__doc__).parse_args()
    (data,) = read_benchmarks([DATA / "cifar10-small"])
    cpu, right = torch.device("cpu"), {}
    for precision in ("int8", "float32"):
        backbone = image_backbone(
            THUMBNAIL_BACKBONE, data.train.examples.images[0], cpu, None, precision
        )
        train, test = (
            Extractor("cpu").images(backbone, split.examples.images[0].items)
            for split in (data.train, data.test)
        )
        probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=500))
        probe.fit(train, data.train.labels.candidates.indices)
        right[precision] = 100.0 * (probe.predict(test) == data.test.labels.candidates.indices)
        print(f"{precision}: {right[precision].mean():.2f}%", flush=True)
    cost = right["float32"] - right["int8"]
    error = cost.std() / len(cost) ** 0.5
    print(f"8 bits cost {cost.mean():.2f} ± {error:.2f} points (standard error)")


if __name__ == "__main__":
    main()
