"""Random directions."""

import numpy as np
from numpy.typing import NDArray

from .options import Options


def dimension(options: Options, size: int) -> int:
    """The k that was asked for, or ln N as the Johnson–Lindenstrauss lemma suggests."""
    return options.k or max(1, round(np.log(size)))


def random_directions(width: int, k: int, projection: int, options: Options) -> NDArray[np.float64]:
    """(width, k) with columns of unit length. Each projection has a random stream of its own."""
    generator = np.random.default_rng([options.seed, 2, projection])
    directions = generator.standard_normal((width, k))
    if options.projection == "sparse" and width:
        # Achlioptas (2001): ±1 with probability 1/6 each. A column's largest entry stays, so that none is
        # empty.
        sizes = np.abs(directions)
        directions = np.sign(directions) * ((sizes > 0.9674) | (sizes == sizes.max(axis=0)))
    return directions / np.linalg.norm(directions, axis=0)
