"""Does all that comes before the first round: counts words, plans, and starts the workers."""

import logging
import math
import time
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.machine import format_bytes
from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.local import Corpus
from sparkw2v.corpus.segments import HELD_OUT, PROBE, Segment, corpus_files
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import MAX_ROWS
from sparkw2v.native.training import Objective
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.manifests import Checkpoint
from sparkw2v.storage.parts import Matrix
from sparkw2v.word2vec.bags import Bags, dilution_of
from sparkw2v.word2vec.fit_inputs import FitInputs
from sparkw2v.word2vec.model import REPEAT_FACTS, Embedding
from sparkw2v.word2vec.objective import (
    UNRECORDED_OPTIMISER,
    Optimiser,
    build_objective,
    keep_chances,
)
from sparkw2v.word2vec.recommending.counting import Counts, count_transitions
from sparkw2v.word2vec.recommending.learning import learn_score, update_score
from sparkw2v.word2vec.recommending.score import count_repeats
from sparkw2v.word2vec.settings import AUTOMATIC, Settings
from sparkw2v.word2vec.training.backend import Executors, Word2VecBackend, Workers
from sparkw2v.word2vec.training.initial_state import InitialState, start_range
from sparkw2v.word2vec.training.loop import (
    History,
    RoundProgress,
    best_round,
    epoch_tokens,
    split_by_epoch,
)
from sparkw2v.word2vec.training.memory import check_memory
from sparkw2v.word2vec.training.plan import AnyPlan, Plan
from sparkw2v.word2vec.training.row_weights import count_by_weight
from sparkw2v.word2vec.training.validation import check_held_out, encode_validation_set

log = logging.getLogger(__name__)


# They have no bearing on the weights; what the last three name is in the fingerprint.
_FREE_PARAMS = (
    *("checkpointDir", "checkpointInterval", "scratchDir", "shardPort", "shardTimeout"),
    *("modelPlacement", "initialModel", "treeDir", "features"),
)

AnyWorkers = TypeVar("AnyWorkers", bound=Workers)

# Of the initial model's tokens: those of words that a corpus lacks, and the corpus's own.
_MOST_ABSENT, _LEAST_SHARE = 0.2, 0.5

# A word's mean uses, times the window and the step. Below the first, the mean cosine of real text's
# words is over 0.75, and at the second it is under 0.25.
_LEAST_PROGRESS, _GOOD_PROGRESS = 20, 100

_NO_PAIRS = (
    "no row has two known tokens, so the vectors are untrained; give each row a whole sequence, "
    "split into tokens, or turn events into sessions"
)
_NONE_KEPT = (
    "no row kept two known tokens after subsampling, so the vectors are untrained; set sample to 0 "
    "if the corpus is tiny, and give each row a whole sequence, split into tokens"
)


class Word2VecCheckpoint(Checkpoint):
    """Records what a fit began with. Its weight store adds the weights as the rounds go by.

    docs/formats.md describes it.
    """

    def __init__(self, folder: Folder, settings: Settings) -> None:
        """Refuses other settings and a changed corpus at once, before any input is read."""
        super().__init__(folder, "sparkw2v word2vec checkpoint", version=2)
        folder.check_writable()
        self._settings, self.found = settings, self.read()
        if not self.found:
            return
        with self.reading():
            both = type(settings).from_params(self.found["params"]), settings
            stored, given = (each.to_params() | each.chosen for each in both)
            self.check_params(stored, given, _FREE_PARAMS)
            then = self.found.get("corpusFiles", {})
            now = corpus_files(folder) if then else {}
            for name in sorted(name for name in then | now if then.get(name) != now.get(name)):
                raise self.damage_error(f"has a changed {name}" if name in now else f"lacks {name}")

    def stored_plan(self, kind: type[AnyPlan], fingerprint: str, validation: str | None) -> AnyPlan:
        """Returns the plan of the fit that was `found`, unless its data were different."""
        with self.reading():
            if self.found["fingerprint"] != fingerprint:
                raise self.mismatch_error("from other data or phrases, or by the other backend")
            if not self._validates_alike(validation):
                raise self.mismatch_error("with another validation set")
            stored = self.found["plan"]
            # A field that an earlier release lacked has a default that does as that release did.
            values: dict[str, Any] = {
                name: int(stored[key]) for key, name in kind.STORED.items() if key in stored
            }
            chosen = {name: stored[name] for name in AUTOMATIC if name in stored}
            constants = self.found.get("optimiser")
            values["optimiser"] = Optimiser(**constants) if constants else UNRECORDED_OPTIMISER
            return kind(self._settings.from_params(chosen | self._settings.to_params()), **values)

    def begin(self, plan: Plan, fingerprint: str, validation: str | None) -> None:
        """Records a new fit, whose corpus has been stored. The last two are digests of its data."""
        self.folder.check_room(2 * plan.stored_bytes, "a checkpoint")
        params = self._settings.to_params()
        shape = {key: int(getattr(plan, name)) for key, name in plan.STORED.items()}
        manifest: dict[str, Any] = {
            "params": {name: value for name, value in params.items() if name not in _FREE_PARAMS},
            "fingerprint": fingerprint,
            "plan": shape | plan.settings.chosen,
            "optimiser": asdict(plan.optimiser),
            "validationSet": validation,
            "corpusFiles": corpus_files(self.folder),
        }
        with self.writing("round", manifest | {"weights": [], "rounds": []}):
            pass

    def stored_rounds(self) -> History:
        """Returns the rounds that a replicated fit had finished when it was `found`."""
        with self.reading():
            return list(self.found["rounds"]) if self.found else []

    def has_advanced(self) -> bool:
        """Says whether a replicated fit has saved any round since it was `found`."""
        return len(self.read().get("rounds", [])) > len(self.stored_rounds())

    def _validates_alike(self, digest: str | None) -> bool:
        if "validationSet" in self.found:
            return bool(self.found["validationSet"] == digest)
        # The first release kept no digest, but its rounds show whether it validated.
        validated = any(record["validationLoss"] is not None for record in self.found["rounds"])
        if digest and validated:
            log.warning("the checkpoint does not record its validation set; keep the same")
        return bool(digest or not validated or self._settings.validation_fraction)


@dataclass
class Fit(Generic[AnyPlan]):
    """All that a fit starts with. `plan_fit` makes it, and `start_workers` completes it."""

    settings: Settings
    """As they were given. The plan's have the preset's choices."""
    inputs: FitInputs
    corpus: Any
    """The backend's own kind of `Corpus`."""
    state: InitialState
    plan: AnyPlan
    rows: int
    held_out: Segment | None
    folder: Folder | None
    """Where the shuffled corpus is stored, if anywhere."""
    checkpoint: Word2VecCheckpoint | None
    fingerprint: str
    started_at: float
    uses: NDArray[np.int64]
    """How many tokens of each word the corpus has, whatever their weight."""
    session_counts: Counts | None = None
    """What the score of `recommend` is learnt from, if it is."""
    placement: str = field(init=False)
    """Where the model lives and why, as a sentence for the log."""
    objective: Objective = field(init=False)
    facts: dict[str, Any] = field(init=False)
    """What the model will store of its training, as far as that is known before the rounds."""

    @property
    def resuming(self) -> bool:
        """Whether the plan and the shuffled corpus are those of a checkpoint."""
        return bool(self.checkpoint and self.checkpoint.found)

    @property
    def vocabulary(self) -> Vocabulary:
        """What the corpus is encoded by."""
        return self.state.corpus_vocabulary

    def progress(self, history: History) -> AbstractContextManager[RoundProgress]:
        """Starts to show the progress of the rounds after `history`."""
        total = epoch_tokens(self.plan, self.held_out) * self.plan.settings.epochs
        return closing(RoundProgress(total, history, self.inputs.bar, self.inputs.callback))

    def embedding(self, matrices: Mapping[str, Matrix], history: History) -> Embedding:
        """Returns the trained model. `matrices` are named as the row layout names them."""
        settings, state, best = self.settings, self.state, None
        if history and not any(record["examples"] for record in history):
            warnings.warn(
                _NONE_KEPT if self.plan.settings.sample_threshold else _NO_PAIRS, stacklevel=2
            )
        if settings.early_stopping_patience and (best := best_round(history)) is not None:
            log.info("keeping round %d of %d, which validated best", best + 1, len(history))
        training = self.facts | {
            "bestRound": best,
            "stoppedEarly": len(history) < len(self.plan.rounds()),
            "rounds": split_by_epoch(history),
        }
        model = state.composition.model(
            matrices,
            vocabulary=state.vocabulary,
            tree=state.parents,
            tree_labels=state.labels,
            params=settings.to_params(),
            training=training,
        )
        if (counts := self.session_counts) and state.initial and (earlier := state.initial.score):
            model = replace(model, score=update_score(model, counts, earlier, not settings.recount))
        elif counts:
            model = replace(model, score=learn_score(model, counts))
        training["seconds"] = time.perf_counter() - self.started_at
        return model


def plan_fit(
    backend: Word2VecBackend,
    corpus: Corpus,
    settings: Settings,
    inputs: FitInputs,
    kind: type[AnyPlan],
    folder: Folder | None,
    checkpoint: Word2VecCheckpoint | None,
) -> Fit[AnyPlan]:
    """Counts the words, and makes that `kind` of plan or takes the checkpoint's."""
    started_at, validating = time.perf_counter(), inputs.validates(settings)
    settings.warn_of_idle_settings(validating)
    batches = iter(inputs.validation or ())
    first_batch = list(islice(batches, 1))  # a missing file is found before the corpus is read
    old_words = inputs.initial_words.vocabulary if inputs.initial_words else None
    word_counts = corpus.count(settings.min_count, settings.max_vocab_size, old_words)
    state = InitialState.of(settings, word_counts, inputs)
    rows, sizes = word_counts.rows, (len(state.counts), int(state.counts.sum()), word_counts.tokens)
    is_weighted, uses, vocabulary = word_counts.is_weighted, state.counts, state.corpus_vocabulary
    del word_counts
    mean_weight, of_weights = 1.0, 0
    if is_weighted:
        weighted = count_by_weight(partial(backend.tally, corpus, vocabulary), uses)
        mean_weight, of_weights = float(weighted.sum() / sizes[1]), zlib.crc32(weighted.data)
        state = state.with_weighted_counts(weighted)

    held_out = None
    if inputs.validation is not None:
        limit = settings.max_sentence_length
        held_out = encode_validation_set(chain(first_batch, batches), vocabulary, limit)
    fingerprint = ""
    if checkpoint:
        fingerprint = state.fingerprint(backend.digest(corpus, vocabulary) ^ of_weights)
    if checkpoint and checkpoint.found:
        plan = checkpoint.stored_plan(kind, fingerprint, _digest_of(held_out))
    else:
        chosen = settings.for_corpus(int(np.count_nonzero(state.counts)), sizes[1])
        capacity = backend.capacity(settings, sizes[1] * chosen.epochs)
        plan = kind.resolve(chosen, *sizes, *capacity, validating)
    plan = replace(_with_inputs(plan, state), mean_weight=mean_weight)
    return Fit(
        settings,
        inputs,
        corpus,
        state,
        plan,
        rows,
        held_out,
        folder,
        checkpoint,
        fingerprint,
        started_at,
        uses,
    )


def count_sessions(fit: Fit[Any], backend: Word2VecBackend) -> None:
    """Counts what any score of `recommend` needs, and holds out the sessions that teach it."""
    settings, initial = fit.plan.settings, fit.state.initial
    if not settings.learns_score:
        return
    run = partial(backend.tally, fit.corpus, fit.vocabulary)
    how = settings.transitions, settings.seed, backend.driver_room()
    counts = count_transitions(run, fit.uses, *how, draws=not (initial and initial.score))
    # A checkpoint's corpus may have been shuffled from rows in another order.
    tokens = fit.plan.held_tokens if fit.resuming else len(counts.drawn.items.rows)
    fit.plan = replace(fit.plan, held_tokens=tokens, held_sessions=counts.drawn.positions.tobytes())
    fit.session_counts = counts


def _with_inputs(plan: AnyPlan, state: InitialState) -> AnyPlan:
    """Adds to a plan what follows from the data alone, and so is in no checkpoint."""
    composition, dilution = state.composition, 1.0
    if composition.bags:
        kept = keep_chances(state.counts, plan.settings.sample_threshold) * state.counts
        dilution = dilution_of(composition.bags, kept, composition.extra_rows)
    plan = replace(
        plan,
        start_range=dilution * start_range(state.counts[: len(state.corpus_vocabulary)]),
        median_count=float(np.median(state.counts[state.counts > 0])),
        extra_rows=composition.extra_rows,
        bag_entries=len(composition.bags.rows) if composition.bags else 0,
        tags=len(composition.tags or ()),
    )
    if plan.layout.rows > MAX_ROWS:
        raise InputError(
            f"the model would have {plan.layout.rows:,} rows, and the limit is {MAX_ROWS:,}; "
            f"raise {named('minCount')}, or train on fewer documents"
        )
    return plan


@contextmanager
def start_workers(
    fit: Fit[AnyPlan],
    backend: Word2VecBackend,
    workers_for: Callable[[Fit[AnyPlan]], AbstractContextManager[AnyWorkers]],
) -> Iterator[AnyWorkers]:
    """Checks that there is room, builds the objective, and shuffles the corpus to workers."""
    inputs, state, plan = fit.inputs, fit.state, fit.plan
    for line in describe(fit, backend):
        log.info(line)
    for destination in filter(None, (inputs.output, None if fit.resuming else fit.folder)):
        destination.check_room(plan.stored_bytes, "the model")

    fit.objective = build_objective(
        plan.settings,
        state.counts,
        plan.replicas,
        state.parents,
        state.frozen,
        with_visits=plan.device.is_gpu,
        extra_rows=plan.extra_rows,
        bags=state.composition.bags,
        threads=plan.threads,
        optimiser=plan.optimiser,
    )
    with workers_for(fit) as workers:
        validation_set = fit.held_out
        if inputs.validates(plan.settings):
            fit.held_out = check_held_out(validation_set or workers.samples.get(HELD_OUT))
        if fit.checkpoint and not fit.resuming:
            fit.checkpoint.begin(plan, fit.fingerprint, _digest_of(validation_set))
        fit.facts = {
            "resolved": {**plan.resolved(), "concurrentTasks": backend.concurrent_tasks(plan)},
            "rows": fit.rows,
            "inputTokens": plan.input_tokens,
            "tokens": plan.tokens,
            "validationTokens": len(fit.held_out.tokens) if fit.held_out else 0,
            **({"heldOutTokens": plan.held_tokens} if plan.held_tokens else {}),
            **_repeats(workers.samples.get(PROBE), inputs.initial),
            "preparationSeconds": time.perf_counter() - fit.started_at,
        }
        yield workers


def _repeats(sample: Segment | None, initial: Embedding | None) -> dict[str, int]:
    """Counts how often sequences come back to a token, which `recommend` goes by."""
    found = count_repeats(Bags.of(sample.tokens, sample.lengths)) if sample else (0, 0)
    earlier, facts = initial.repeats if initial else {}, zip(REPEAT_FACTS, found, strict=True)
    return {name: now + earlier.get(name, 0) for name, now in facts}


def _digest_of(held_out: Segment | None) -> str | None:
    if held_out is None:
        return None
    return f"{EncodedChunk(0, 0, held_out.tokens, held_out.lengths, held_out.lengths).digest():x}"


def _warn_of_forgetting(plan: Plan, state: InitialState) -> None:
    """Warns when a model goes on from much less than it has seen, as it then unlearns the rest."""
    initial = state.initial
    if initial is None or initial.vocabulary.counts is None or plan.settings.freeze_initial:
        return
    seen = initial.vocabulary.counts
    absent = seen[state.counts[: len(seen)] == 0].sum() / max(seen.sum(), 1)
    if absent > _MOST_ABSENT or plan.tokens < _LEAST_SHARE * initial.training.get("tokens", 0):
        warnings.warn(
            "the corpus lacks much that the initial model learned from, so the model may get "
            "worse at the rest; include the earlier data too "
            "('Daily updates' in docs/recommendations.md)",
            stacklevel=2,
        )


def _warn_of_too_few_updates(plan: Plan, state: InitialState) -> None:
    """Warns of a fit that would end while negative sampling has only pushed all vectors one way.

    A tree has no such stage, shared rows leave it quickly, and an initial model is past it.
    """
    settings = plan.settings
    if settings.uses_tree or any(plan.extra_rows) or state.initial or not settings.epochs:
        return
    per_epoch = plan.tokens / plan.words * settings.window * settings.step_size
    if per_epoch * settings.epochs < _LEAST_PROGRESS:
        or_step = f", or raise {named('stepSize')}" * (settings.step_size < Settings.step_size)
        warnings.warn(
            f"{plan.tokens:,} tokens in {settings.epochs:,} epoch(s) are too few updates for "
            f"{plan.words:,} words, so their vectors will be much alike; set {named('maxIter')} to "
            f"{math.ceil(_GOOD_PROGRESS / per_epoch)}{or_step}",
            stacklevel=2,
        )


def describe(fit: Fit[Any], backend: Word2VecBackend) -> list[str]:
    """Refuses a plan that does not fit. Otherwise says, in a few lines, what was chosen and why."""
    plan, state = fit.plan, fit.state
    check_memory(backend, plan)
    backend.check_plan(plan)
    lines = [
        f"read {fit.rows:,} rows and {plan.input_tokens:,} tokens; the vocabulary has "
        f"{plan.inputs_in_words}, and the model takes {format_bytes(plan.model_bytes)}",
        f"training with {named('numPartitions')} = {plan.partitions} and "
        f"{plan.device.describe(plan.threads)}, for {plan.settings.epochs:,} epoch(s) in "
        f"{len(plan.rounds())} round(s)",
        _why_these_partitions(fit, backend.executors(plan.settings)),
        fit.placement,
        f"it needs about {'; '.join(map(str, backend.memory_of(plan)))}",
    ]
    _warn_of_forgetting(plan, state)
    _warn_of_too_few_updates(plan, state)
    sample = plan.settings.sample_threshold
    if (kept := (keep_chances(state.counts, sample) * state.counts).sum() / plan.tokens) < 0.2:
        warnings.warn(
            f"sample = {sample:g} drops {1 - kept:.0%} of the tokens; with so few distinct words, "
            "raise it or set it to 0",
            stacklevel=2,
        )
    return lines


def _why_these_partitions(fit: Fit[Any], executors: Executors) -> str:
    plan = fit.plan
    if fit.resuming:
        return "the partitions, threads and rounds are those of the checkpoint"
    cores = f"{executors.slots * executors.task_cpus} core(s)"
    place = f"{executors.count} executor(s) of {cores}" if executors.is_cluster else cores
    if plan.settings.num_partitions:
        return f"the partitions are as given, on {place}"
    if plan.partitions * plan.threads >= executors.count * executors.slots * executors.task_cpus:
        return (
            f"they use every core that Spark has now, which is {place}"
            if executors.is_cluster
            else f"they use all {place}"
        )
    if plan.settings.sharded:
        return f"narrower shards would save nothing, on {place}"
    return f"more partitions would have too little text to repay their merges, on {place}"
