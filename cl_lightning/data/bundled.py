"""Sources that need no download."""

import numpy as np
import torch

from cl_lightning.data.source import Samples, Source

_GAUSS_CENTRES = {"red": (1, -1, -1), "green": (-1, 1, -1), "blue": (-1, -1, 1)}


def load_digits() -> Source:
    """scikit-learn's 1,797 digits of 8x8 pixels, with every fifth image of each digit kept for testing."""
    from sklearn import datasets

    digits = datasets.load_digits()
    images = torch.from_numpy(np.rint(digits.images * (255 / 16)).astype(np.uint8))[:, None]
    subclasses = digits.target.astype(np.int64)
    tested = np.zeros(len(images), bool)
    for digit in range(10):
        tested[np.flatnonzero(subclasses == digit)[4::5]] = True
    train, test = (Samples(images[chosen], subclasses[chosen]) for chosen in (~tested, tested))
    return Source(train, test, [str(digit) for digit in range(10)])


def make_gauss() -> Source:
    """Three clusters in three dimensions with covariance 0.01 I; 2,000 and 500 samples of each."""
    generator = np.random.default_rng(0)
    centres = np.array(list(_GAUSS_CENTRES.values()))

    def draw(each: int) -> Samples:
        subclasses = np.repeat(np.arange(len(centres)), each)
        points = generator.normal(centres[subclasses], 0.1)
        return Samples(torch.from_numpy(points).float(), subclasses)

    return Source(draw(2000), draw(500), list(_GAUSS_CENTRES))
