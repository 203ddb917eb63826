"""One fit from counting to the last merge, on any engine."""

import hashlib
import logging
import time
import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sparkw2v.native.matrices import Floats
from sparkw2v.native.merging import add
from sparkw2v.native.training import Objective
from sparkw2v.text.vocabulary import Vocabulary
from sparkw2v.word2vec import memory
from sparkw2v.word2vec.engine import Engine
from sparkw2v.word2vec.guard import Guard
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.objective import build_objective, initialise, keep_chances, start_range
from sparkw2v.word2vec.plan import Plan
from sparkw2v.word2vec.progress import Progress
from sparkw2v.word2vec.schedule import Round
from sparkw2v.word2vec.settings import Settings

log = logging.getLogger(__name__)

History = list[dict[str, Any]]
"""One record for each finished round."""


class Checkpoint(Protocol):
    def stored_plan(self, fingerprint: str) -> Plan | None:
        """The plan of the fit to resume. Refuses a checkpoint of other data."""

    def begin(self, plan: Plan, fingerprint: str) -> None: ...

    def restore(self, weights: Floats) -> History:
        """Fills `weights` from the last saved round. Returns nothing if there is none."""

    def after_round(self, weights: Floats, history: History) -> None:
        """Saves, if it is time to."""


def fit(
    settings: Settings, engine: Engine, checkpoint: Checkpoint | None = None, bar: bool = False
) -> Embedding:
    started = time.perf_counter()
    settings.warn_of_idle_settings()
    census = engine.count(settings)
    vocabulary = Vocabulary.select(census, settings.min_count, settings.max_vocab_size)
    counts = vocabulary.counts
    assert counts is not None
    rows, input_tokens = census.rows, census.tokens
    del census

    stored = None
    if checkpoint:
        fingerprint = _fingerprint(vocabulary, engine.digest(vocabulary))
        stored = checkpoint.stored_plan(fingerprint)
    sizes = len(counts), int(counts.sum()), input_tokens
    plan = stored or Plan.resolve(settings, *sizes, *engine.capacity(settings))
    plan = replace(plan, start_range=start_range(counts))
    engine.check_memory(plan)
    _announce(plan, rows, counts)

    objective = build_objective(settings, counts, plan.partitions)
    guard = Guard(plan, objective, engine.deal(plan, vocabulary, resuming=stored is not None))
    weights = engine.allocate(plan, objective)
    history = checkpoint.restore(weights) if checkpoint and stored else []
    if history:
        log.info("resuming after round %d", len(history))
        engine.publish(None)
    else:
        initialise(weights, plan)
    if checkpoint and not stored:
        checkpoint.begin(plan, fingerprint)

    prepared = time.perf_counter()
    rounds = plan.rounds()
    done = sum(record["tokens"] for record in history)
    with closing(Progress(plan.tokens * settings.max_iter, done, bar)) as progress:
        for round_ in rounds[len(history) :]:
            last = round_ is rounds[-1]
            history.append(_run_round(engine, guard, weights, round_, progress, last))
            if checkpoint and not last:
                checkpoint.after_round(weights, history)
    if history and not any(record["examples"] for record in history):
        warnings.warn(
            "no row has two known tokens, so the vectors are untrained; give each row a whole "
            "sequence, split into tokens",
            stacklevel=2,
        )

    training = {
        "resolved": plan.resolved(),
        "rows": rows,
        "inputTokens": input_tokens,
        "tokens": plan.tokens,
        "preparationSeconds": prepared - started,
        "seconds": time.perf_counter() - started,
        "rounds": history,
    }
    return _embedding(settings, vocabulary, objective, weights, training)


def _run_round(
    engine: Engine, guard: Guard, weights: Floats, round_: Round, progress: Progress, last: bool
) -> dict[str, Any]:
    started = time.perf_counter()
    merged, refused = guard.accept(weights, engine.train(round_, progress.advance))
    for change in merged.changes:
        add(weights, change.rows, change.packed)
    if not last:
        engine.publish(merged.changes)
    tally = merged.tally
    progress.finish_round(tally)
    return {
        "epoch": round_.epochs[-1],
        "tokens": tally.tokens,
        "keptTokens": tally.kept_tokens,
        "examples": tally.examples,
        "loss": tally.loss / max(tally.examples, 1),
        "refusedMerges": refused,
        "deltaBytes": tally.sent_bytes,
        "updateBytes": sum(change.nbytes for change in merged.changes),
        "kernelSeconds": tally.kernel_seconds,
        "seconds": time.perf_counter() - started,
    }


def _announce(plan: Plan, rows: int, counts: NDArray[np.int64]) -> None:
    log.info(
        f"read {rows:,} rows and {plan.input_tokens:,} tokens; the vocabulary has {plan.words:,} "
        f"words, and the model takes {memory.readable(plan.model_bytes)}"
    )
    log.info(
        f"training with numPartitions = {plan.partitions} and numThreads = {plan.threads}, "
        f"in {len(plan.rounds())} round(s)"
    )
    kept = float((keep_chances(counts, plan.settings.sample) * counts).sum()) / plan.tokens
    if kept < 0.2:
        warnings.warn(
            f"sample = {plan.settings.sample:g} drops {1 - kept:.0%} of the tokens; with so few "
            "distinct words, raise it or set it to 0",
            stacklevel=2,
        )


def _fingerprint(vocabulary: Vocabulary, digest: int) -> str:
    hasher = hashlib.sha256(digest.to_bytes(8, "little"))
    for start in range(0, len(vocabulary), 100_000):
        hasher.update(ascii(vocabulary.words[start : start + 100_000].to_pylist()).encode())
    return hasher.hexdigest()


def _embedding(
    settings: Settings,
    vocabulary: Vocabulary,
    objective: Objective,
    weights: Floats,
    training: dict[str, Any],
) -> Embedding:
    words, matrices = objective.words, weights[:, : objective.size]
    return Embedding(
        vocabulary,
        matrices[:words],
        objective.parents,
        matrices[words : 2 * words] if settings.uses_tree else None,
        matrices[-words:] if settings.negative else None,
        settings.to_params(),
        training,
    )
