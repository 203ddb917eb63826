"""One fit of topics as the driver sees it, from counting to the model, on any backend."""

import json
import logging
import time
import warnings
from collections import ChainMap
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparkw2v.base.naming import named
from sparkw2v.base.progress import Progress
from sparkw2v.corpus.local import Corpus
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.native.topics import Counts, Priors
from sparkw2v.network.peers import Channel, FileChannel, follow_job
from sparkw2v.storage.folder import Folder, Scratch
from sparkw2v.topics.blocks import join_cells
from sparkw2v.topics.checkpoint import TopicCheckpoint
from sparkw2v.topics.examples import find_openings, quote_examples
from sparkw2v.topics.job import OUTCOME, TopicJob
from sparkw2v.topics.model import Topics, with_totals
from sparkw2v.topics.model_folder import read_priors
from sparkw2v.topics.plan import TopicBackend, TopicPlan
from sparkw2v.topics.scores import score_corpus_coherence
from sparkw2v.topics.settings import TopicSettings
from sparkw2v.topics.words import (
    LEADING_WORDS,
    WordLists,
    build_terms,
    choose_words,
    warn_of_shared_words,
)

log = logging.getLogger(__name__)


_BAR, _LINE = "sweep {n}/{total}{postfix}, {remaining} left", "sweep {done}/{total}: "
_POLL_SECONDS = 0.2


def fit(
    backend: TopicBackend,
    corpus: Corpus,
    settings: TopicSettings,
    lists: WordLists | None,
    checkpoint_folder: Folder | None,
    bar: bool,
    watcher: Callable[[Topics], object] | None,
) -> Topics:
    """Fits topics to a corpus. `watcher` gets the model after each sweep."""
    started, lists = time.perf_counter(), lists or WordLists()
    settings.warn_of_idle_settings()
    checkpoint, partitions = None, settings.num_partitions
    if checkpoint_folder:
        checkpoint_folder.check_writable()
        checkpoint = TopicCheckpoint(backend.for_tasks(checkpoint_folder))
        partitions = checkpoint.check_settings(settings) or partitions
    word_counts = corpus.count(settings.min_count)
    vocabulary, quotable = choose_words(word_counts, settings, lists)
    assert vocabulary.counts is not None
    terms = build_terms(vocabulary, settings, lists)
    plan = TopicPlan(settings, terms, vocabulary.counts, word_counts.rows)
    backend = backend.for_topics(corpus, plan)
    plan = plan.placed_on(*backend.topic_workers(), partitions)
    for use in backend.topic_memory(plan):
        fixes = f", lower k or {named('maxVocabSize')}, or raise {named('minCount')}"
        use.require("a model of these topics", fixes)

    with ExitStack() as cleanup:
        folder, may_lose_samplers = backend.topic_folder(plan)
        if folder:
            cleanup.callback(Scratch(folder.remove).release)
            checkpoint = checkpoint or (TopicCheckpoint(folder) if may_lose_samplers else None)
        samplers = cleanup.enter_context(backend.samplers(corpus, quotable, plan))
        channel = FileChannel(folder) if folder else Channel()
        watching = watcher and partial(_watch, watcher, vocabulary, plan)
        job = TopicJob(samplers.share(plan), plan.partitions, checkpoint, folder, channel, watching)
        progress = cleanup.enter_context(closing(_SweepProgress(plan, channel, bar)))
        outputs: dict[int, bytes] = {}
        follow_job(samplers, job, outputs.__setitem__, progress.poll, _POLL_SECONDS)
        outcome = json.loads(bytes(outputs[OUTCOME]))
        progress.finish(outcome["training"], outcome["resumed"])
        model = _assemble(vocabulary, plan, job, outcome, outputs)

    map_chunks, best = partial(backend.map_chunks, corpus, quotable), outcome["best"]
    openings = ChainMap(*map_chunks(partial(find_openings, np.unique([each[2] for each in best]))))
    model.training["examples"] = quote_examples(best, openings, quotable, settings.k)
    model.training["coherence"] = score_corpus_coherence(model, map_chunks)
    model.training["seconds"] = time.perf_counter() - started
    if not (lists.stop_words or settings.drop_top):
        leading, _ = model.describe(LEADING_WORDS)
        warn_of_shared_words(leading, model.sizes.tolist(), len(vocabulary))
    return model


def _assemble(
    vocabulary: Vocabulary,
    plan: TopicPlan,
    job: TopicJob,
    outcome: dict[str, Any],
    outputs: dict[int, bytes],
) -> Topics:
    """Puts together the model that the samplers have handed over."""
    blocks = [job.read_block(number, outputs, plan.settings.k) for number in range(plan.partitions)]
    cells = join_cells(plan.deal_blocks(), blocks)
    counts = with_totals(plan.terms, cells, np.array(outcome["shared"]))
    return Topics(
        *(vocabulary, plan.terms, replace(counts, samples=outcome["samples"])),
        read_priors(outcome["priors"], len(plan.terms.levels)),
        *(plan.settings.to_params(), outcome["training"]),
    )


def _watch(
    watcher: Callable[[Topics], object],
    vocabulary: Vocabulary,
    plan: TopicPlan,
    counts: Counts,
    priors: Priors,
    training: dict[str, Any],
) -> None:
    watcher(Topics(vocabulary, plan.terms, counts, priors, plan.settings.to_params(), training))


class _SweepProgress:
    """Shows what the first sampler says of the fit."""

    def __init__(self, plan: TopicPlan, channel: Channel, bar: bool) -> None:
        self._plan, self._channel, self._has_bar = plan, channel, bar
        self._progress: Progress | None = None
        self._shown = 0

    def poll(self) -> None:
        statuses = []
        with suppress(OSError, ValueError):  # a file is just being replaced
            statuses = [json.loads(status) for status in self._channel.read()]
        for training, resumed in statuses:
            if not self._progress or self._progress.is_due():
                self._show(training, resumed, training["sweeps"][-1])

    def finish(self, training: dict[str, Any], resumed: int) -> None:
        """Shows the last sweep, after the first if the fit was too quick for any to be seen."""
        history = training["sweeps"]
        if not self._progress:
            self._show(training, resumed, history[min(resumed, len(history) - 1)])
        self._show(training, resumed, history[-1])
        if training["stoppedEarly"]:
            log.info("stopped early, as the validation perplexity no longer fell")

    def close(self) -> None:
        if self._progress:
            self._progress.close()

    def _show(self, training: dict[str, Any], resumed: int, record: dict[str, Any]) -> None:
        if not self._progress:
            _announce(self._plan, training, resumed)
            total = self._plan.settings.max_iter
            self._progress = Progress(total, resumed, self._has_bar, _BAR, _LINE)
        if record["sweep"] > max(self._shown, resumed):
            self._shown = record["sweep"]
            self._progress.show(self._shown, _figures(record))


def _figures(record: dict[str, Any]) -> str:
    likelihood, held_out = record["logLikelihood"], record.get("validationPerplexity")
    return (
        f"log-likelihood {'unknown' if likelihood is None else f'{likelihood:.3f}'}, "
        f"{record['seconds']:.2f} s a sweep, topics of {record['smallestTopic']:,} to "
        f"{record['largestTopic']:,} tokens"
    ) + (f", validation perplexity {held_out:,.1f}" if held_out else "")


def _announce(plan: TopicPlan, training: dict[str, Any], resumed: int) -> None:
    documents, topics, partitions = training["documents"], plan.settings.k, plan.partitions
    log.info(
        f"{documents:,} documents, {training['tokens']:,} tokens and {len(plan.counts):,} words; "
        f"{topics:,} topics on {partitions} partition{'s' * (partitions > 1)}"
    )
    if resumed:
        log.info("resuming after sweep %d", resumed)
    if topics > documents:
        warnings.warn(
            f"k = {topics:,} is more than the {documents:,} documents with known words, so "
            "topics may be empty or arbitrary; each row or line is one document",
            stacklevel=2,
        )
