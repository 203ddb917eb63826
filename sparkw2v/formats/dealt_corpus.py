"""Reads the corpus that Spark dealt and stored for shards: Parquet files in the order of turns."""

from collections.abc import Iterator

import pyarrow.parquet as pq

from sparkw2v.formats.folder import Folder, filesystem_of
from sparkw2v.text.runs import Run, joined


class DealtCorpus:
    FOLDER = "sparkw2v-corpus"

    def __init__(self, folder: Folder) -> None:
        self._files, root = filesystem_of(folder.path)
        self._groups: list[tuple[str, int, int, int]] = []
        for name in sorted(name for name in folder.children(self.FOLDER) if name[0] not in "._"):
            path = f"{root}/{self.FOLDER}/{name}"
            metadata = pq.read_metadata(path, filesystem=self._files)
            for group in range(metadata.num_row_groups):
                turns = metadata.row_group(group).column(metadata.schema.names.index("turn"))
                self._groups.append((path, group, turns.statistics.min, turns.statistics.max))

    def runs(self, turns: range) -> Iterator[Run]:
        return joined(self._payloads(turns))

    def _payloads(self, turns: range) -> Iterator[bytes]:
        for path, group, first, last in self._groups:
            if first < turns.stop and last >= turns.start:
                with pq.ParquetFile(path, filesystem=self._files) as file:
                    pieces = file.read_row_group(group, ["turn", "payload"], use_threads=False)
                for turn, payload in zip(
                    pieces["turn"].to_pylist(), pieces["payload"], strict=True
                ):
                    if turn in turns:
                        yield payload.as_py()
