"""Prints English that comes with Python: its reference manual, docstrings and comments."""

import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

PROSE = re.compile(r'"""(.*?)"""|((?:^[ \t]*# [^\n]*\n)+)', re.DOTALL | re.MULTILINE)
NOT_PROSE = {"site-packages", "dist-packages", "encodings", "pydoc_data", "test"}


def passages() -> Iterator[str]:
    from pydoc_data.topics import topics

    yield from topics.values()
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted(library.rglob("*.py")):
        if NOT_PROSE.isdisjoint(path.relative_to(library).parts):
            source = path.read_text(encoding="utf-8", errors="ignore")
            yield from map("".join, PROSE.findall(source))


if __name__ == "__main__":
    for passage in dict.fromkeys(passages()):
        for paragraph in passage.split("\n\n"):
            if len(words := re.findall(r"[a-z]+", paragraph.lower())) > 3:
                print(*words)
