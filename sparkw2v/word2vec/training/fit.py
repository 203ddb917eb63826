"""Fits word2vec on any backend, with the weight store that the settings and the plan choose."""

import logging
from dataclasses import replace
from typing import Any

from sparkw2v.corpus.local import Corpus
from sparkw2v.errors import PlacementError
from sparkw2v.native.matrices import unpad_in_place
from sparkw2v.storage.folder import Folder
from sparkw2v.word2vec.fit_inputs import FitInputs
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training.backend import Word2VecBackend
from sparkw2v.word2vec.training.loop import train_rounds
from sparkw2v.word2vec.training.memory import fits
from sparkw2v.word2vec.training.owners.fit import fit_on_owners
from sparkw2v.word2vec.training.placement import place_replicas, place_shards
from sparkw2v.word2vec.training.preparation import (
    Fit,
    Word2VecCheckpoint,
    count_sessions,
    describe,
    plan_fit,
    start_workers,
)
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan
from sparkw2v.word2vec.training.replicated.store import DriverStore
from sparkw2v.word2vec.training.sharded.fit import fit_sharded
from sparkw2v.word2vec.training.sharded.plan import ShardedPlan

log = logging.getLogger(__name__)


def fit_replicated(
    backend: Word2VecBackend, corpus: Corpus, settings: Settings, inputs: FitInputs
) -> Embedding:
    """Chooses where the model lives, and trains it there. If the cluster turns out not to run the
    owners that were planned, it takes the next plan that fits."""
    folder, checkpoint = _open_checkpoint(backend, settings)
    if settings.model_placement == "executors" and (probe := backend.scratch_folder(settings)):
        probe.remove()  # a folder that will not do is refused before the corpus is read
    fit = plan_fit(backend, corpus, settings, inputs, ReplicatedPlan, folder, checkpoint)
    count_sessions(fit, backend)
    first, held_out, executors = fit.plan, fit.held_out, backend.executors(settings)
    fit.plan, fit.placement = place_replicas(fit, backend, executors)
    while fit.plan.owners:
        try:
            return fit_on_owners(fit, backend)
        except PlacementError as obstacle:
            if checkpoint and checkpoint.has_advanced():  # another plan would start it anew
                raise
            if fit.plan.resizes:
                executors = replace(executors, can_resize=False)
            elif settings.model_placement:
                raise
            else:
                executors = replace(executors, can_meet=False)
            fit.plan, fit.held_out = first, held_out
            fit.plan, fit.placement = place_replicas(fit, backend, executors)
            if not fits(backend, fit.plan):
                raise
            log.warning("starting anew with another plan, as %s", obstacle)
    return _fit_on_driver(fit, backend)


def _open_checkpoint(
    backend: Word2VecBackend, settings: Settings
) -> tuple[Folder | None, Word2VecCheckpoint | None]:
    if not settings.checkpoint_dir:
        return None, None
    folder = backend.checkpoint_folder(settings.checkpoint_dir)
    return folder, Word2VecCheckpoint(folder, settings)


def _fit_on_driver(fit: Fit[ReplicatedPlan], backend: Word2VecBackend) -> Embedding:
    """Runs the loop on the driver, with a round of the replicas in each pass."""
    plan = fit.plan
    with start_workers(fit, backend, backend.replicas) as replicas:
        store = DriverStore(fit, replicas)
        with fit.progress(store.history) as progress:
            train_rounds(plan, store, fit.held_out, progress)
        weights = unpad_in_place(replicas.weights, plan.settings.vector_size)
        matrices = {name: weights[plan.layout[name]] for name in plan.layout.ranges}
        return replace(fit.embedding(matrices, store.history), curve=store.curve)


EXECUTIONS = {"replicated": fit_replicated, "sharded": fit_sharded}
"""What trains a model, from counting the words to the last round, by the setting `execution`."""


def explain(
    backend: Word2VecBackend, corpus: Corpus, settings: Settings, inputs: FitInputs
) -> list[str]:
    """Counts the words, and returns what a fit would log of its plan. It writes nothing."""
    folder, checkpoint = _open_checkpoint(backend, settings)
    kind: Any = ShardedPlan if settings.sharded else ReplicatedPlan
    fit = plan_fit(backend, corpus, settings, inputs, kind, folder, checkpoint)
    place = place_shards if settings.sharded else place_replicas
    fit.plan, fit.placement = place(fit, backend, backend.executors(settings))
    return describe(fit, backend)
