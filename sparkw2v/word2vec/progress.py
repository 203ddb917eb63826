"""Shows how a fit is going: a bar on a terminal, and log lines anywhere else."""

import logging
import sys
import threading
import time

from tqdm import tqdm

from sparkw2v.word2vec.messages import Tally

log = logging.getLogger(__name__)

_BAR = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} tokens{postfix}"
_SECONDS_BETWEEN_BARS, _SECONDS_BETWEEN_LINES = 0.2, 5.0


class Progress:
    def __init__(self, total: int, done: int, bar: bool) -> None:
        self._total, self._first = total, done
        self._rounds_done = done
        self._in_round = self._recent = Tally()
        self._started = self._shown = time.monotonic()
        self._lock = threading.Lock()
        self._bar = None
        if bar and sys.stderr.isatty():
            self._bar = tqdm(
                total=total, initial=done, unit_scale=True, bar_format=_BAR, dynamic_ncols=True
            )

    def advance(self, tally: Tally) -> None:
        """For engines that can see inside a round."""
        with self._lock:
            self._in_round += tally
            self._recent += tally
            pause = _SECONDS_BETWEEN_BARS if self._bar else _SECONDS_BETWEEN_LINES
            if time.monotonic() - self._shown >= pause:
                self._show(min(self._rounds_done + self._in_round.tokens, self._total))

    def finish_round(self, tally: Tally) -> None:
        self._rounds_done += tally.tokens
        self._in_round, self._recent = Tally(), tally
        quiet = not self._bar and time.monotonic() - self._shown < 1
        if not quiet or self._rounds_done == self._total:
            self._show(self._rounds_done)

    def close(self) -> None:
        if self._bar:
            self._bar.close()

    def _show(self, done: int) -> None:
        self._shown = time.monotonic()
        speed = max(done - self._first, 1) / (self._shown - self._started)
        loss = self._recent.loss / max(self._recent.examples, 1)
        left = tqdm.format_interval((self._total - done) / speed)
        figures = f"{tqdm.format_sizeof(speed)} words/s, loss {loss:.3f}, {left} left"
        self._recent = Tally()
        if self._bar:
            self._bar.n = done
            self._bar.set_postfix_str(figures)
        else:
            log.info("%3.0f%%  %s tokens, %s", 100 * done / self._total, f"{done:,}", figures)
