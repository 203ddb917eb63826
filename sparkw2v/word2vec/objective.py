"""From settings and counts to what the kernel learns, and the weights that it starts from."""

import numpy as np
from numpy.typing import NDArray

from sparkw2v.native.matrices import Floats
from sparkw2v.native.tables import alias_table, huffman_parents
from sparkw2v.native.training import Objective
from sparkw2v.text.hashing import stream
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec import knobs


def build_objective(settings: Settings, counts: NDArray[np.int64]) -> Objective:
    keep = None
    if settings.sample:
        keep = (keep_chances(counts, settings.sample) * (2**32 - 1)).astype(np.uint32)
    noise = None
    if settings.negative:
        # In logarithms, so that no exponent overflows.
        logs = np.log(counts)
        reference = logs.max() if settings.negative_exponent > 0 else logs.min()
        noise = alias_table(np.exp((logs - reference) * settings.negative_exponent))
    return Objective(
        words=len(counts),
        size=settings.vector_size,
        window=settings.window_size,
        fixed_window=settings.window_type == "fixed",
        cbow=settings.cbow,
        exact_cbow_gradient=settings.cbow_gradient == "exact",
        negatives=settings.negative,
        keep=keep,
        parents=huffman_parents(counts) if settings.uses_tree else None,
        noise=noise,
    )


def keep_chances(counts: NDArray[np.int64], sample: float) -> NDArray[np.float64]:
    """The chance that each word survives subsampling, as word2vec.c and gensim work it out."""
    if not sample:
        return np.ones(len(counts))
    rarity = sample * float(counts.sum()) / counts
    chances: NDArray[np.float64] = np.minimum(np.sqrt(rarity) + rarity, 1)
    return chances


def initialise(weights: Floats, words: int, size: int, seed: int) -> None:
    """Fills the input rows of zeroed weights. Every host does so itself, with the same bits."""
    scale = np.float32(knobs.INIT / size / 2**15)
    generator = np.random.PCG64(stream(seed, 1))
    step = max(2**18 // size, 1)
    for start in range(0, words, step):
        block = weights[start : min(start + step, words), :size]
        draws = generator.random_raw(-(-block.size // 4)).view(np.int16)[: block.size]
        np.multiply(draws.reshape(block.shape), scale, out=block)
