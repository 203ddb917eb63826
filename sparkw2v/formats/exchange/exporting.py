"""One call for every format that a model in hand can be written in."""

from collections.abc import Callable
from typing import Any

from sparkw2v.errors import InputError
from sparkw2v.formats import mapped, model_folder
from sparkw2v.formats.exchange import writing
from sparkw2v.formats.folder import Folder, Location
from sparkw2v.word2vec.blocks import blocks_of
from sparkw2v.word2vec.model import Embedding

OUR_FORMAT = "sparkw2v"
EXPORT_FORMATS = (*writing.WRITE_FORMATS, mapped.FORMAT, OUR_FORMAT)


def export(
    model: Embedding,
    path: Location,
    format: str,
    overwrite: bool,
    replace_spaces: str | None,
    open_folder: Callable[[Location], Folder],
    estimator: dict[str, Any] | None = None,
) -> None:
    words = model.vocabulary.words
    rows = writing.Rows(
        *model.vectors.shape,
        lambda: ((words.slice(at, len(block)), block) for at, block in blocks_of(model.vectors)),
    )
    if format in writing.FILE_FORMATS:
        writing.write_vector_file(rows, path, format, overwrite, replace_spaces)
    elif format in writing.FOLDER_FORMATS:
        writing.write_vector_folder(rows, open_folder(path), format, overwrite, estimator)
    elif format == mapped.FORMAT:
        mapped.save(model, path, overwrite)
    elif format == OUR_FORMAT:
        folder = open_folder(path)
        model_folder.check_destination(folder, overwrite, "pass overwrite=True")
        model_folder.save(model, folder, estimator)
    else:
        raise InputError(f"cannot write the format {format!r}; choose {', '.join(EXPORT_FORMATS)}")
