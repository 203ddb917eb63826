"""Writes a folder that TensorBoard's embedding projector opens."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

from sparkw2v.storage.destinations import check_destination, content_of, replacing
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.parts import ArrayBlocks, blocks_of
from sparkw2v.word2vec.exchange.vector_files import BLOCK_BYTES, format_vectors
from sparkw2v.word2vec.model import Embedding

FORMAT = "projector"

_FILES = "projector_config.pbtxt", "metadata.tsv", "vectors.tsv"
_CONFIG = b"""\
embeddings {
  tensor_name: "vectors"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""
# The projector has no quoting. It splits at tabs and line breaks, and passes over a blank line,
# after which every point would have another's label.
_UNREADABLE = re.compile(r"[\x00-\x1f\x85\u2028\u2029]|^\s*(\ufeff|$)")


def write(model: Embedding, folder: Folder, overwrite: bool) -> None:
    """Writes three files, and leaves any others. None is replaced before all three are whole."""
    check_destination(folder, overwrite)
    words, size = model.vocabulary.words, model.vectors.shape[1]
    with folder.unmade_on_failure(), ExitStack() as lock, ExitStack() as drafts:
        config, labels, vectors = (drafts.enter_context(folder.drafting(name)) for name in _FILES)
        config.write_bytes(_CONFIG)
        labels.write_bytes(_as_lines(map(_label, words.to_pylist())))
        with vectors.open("wb") as file:
            for _, block in blocks_of(model.vectors):
                for _, rows in blocks_of(ArrayBlocks(block, BLOCK_BYTES // (4 * size))):
                    file.write(_as_lines(format_vectors(rows, "\t").to_pylist()))
        lock.enter_context(replacing(folder, overwrite, partial(content_of, folder)))


def _label(word: str | int) -> str:
    return repr(word) if _UNREADABLE.search(text := str(word)) else text


def _as_lines(texts: Iterable[str]) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()
