"""What each sampler does from its first sweep to its last, and what it hands to the driver."""

import io
import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.base.hashing import mix_bits, stream_seed
from sparkw2v.base.naming import named
from sparkw2v.corpus.segments import Segment
from sparkw2v.errors import InputError, Sparkw2vError
from sparkw2v.native.sweep_topics import Block, Labels, Partition
from sparkw2v.native.threads import stoppable_pool
from sparkw2v.native.topics import OPENER, UNSEATED, Counts, Priors
from sparkw2v.network.group import PeerGroup
from sparkw2v.network.peers import Channel, Output, WorkerContext
from sparkw2v.redaction import params_without_secrets
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.manifests import SavePolicy
from sparkw2v.storage.schemas import parse_settings
from sparkw2v.topics.blocks import pack_cells, unpack_cells
from sparkw2v.topics.checkpoint import Share, TopicCheckpoint
from sparkw2v.topics.examples import Candidate, find_candidates, keep_best
from sparkw2v.topics.model import list_cells, no_counts
from sparkw2v.topics.model_folder import read_priors, read_training
from sparkw2v.topics.partition import HELD_OUT, count_topics, digest_documents, read_documents
from sparkw2v.topics.plan import TopicPlan
from sparkw2v.topics.sampler import Sampler, partitions_of
from sparkw2v.topics.settings import TopicSettings
from sparkw2v.topics.validation import choose_last_sweep, score_held_out

OUTCOME = -1
"""Numbers the output that has all but the cells, as JSON. The others are blocks."""

_STATUS_SECONDS = 0.1

Watcher = Callable[[Counts, Priors, dict[str, Any]], object]
"""Takes the counts, the priors and the record of a fit after each sweep."""


@dataclass(frozen=True)
class TopicJob:
    """The `PeerJob` of samplers."""

    plan: Callable[[], TopicPlan]
    partitions: int
    checkpoint: TopicCheckpoint | None
    folder: Folder | None
    """Where the blocks go at the end. With none, they are the job's outputs."""
    channel: Channel
    watcher: Watcher | None

    def peers_of(self, partition: int, peers: int) -> range:
        owner = partition * peers // self.partitions
        return range(owner, owner + 1)

    def run(self, context: WorkerContext) -> Iterator[Output]:
        plan = self.plan()
        with stoppable_pool(plan.threads) as pool:
            group = PeerGroup(context, pool, "sampler", plan.settings.shard_timeout)
            work = _Work(self, plan, context, group)
            work.sweep_until_done()
            outcome = work.sum_up()
            for number, payload in work.pack_blocks():
                if self.folder:
                    self.folder.write(_block_file(number), payload)
                else:
                    yield number, payload
            group.wait_for_all()
        if not context.number:
            yield OUTCOME, json.dumps(outcome).encode()

    def saved_rounds(self) -> int:
        manifest = self.checkpoint.read() if self.checkpoint else {}
        return len(manifest["training"]["sweeps"]) if manifest else 0

    def read_block(self, number: int, outputs: dict[int, bytes], topics: int) -> csr_array:
        """Returns the cells that a block ended with, given the job's outputs."""
        stored = self.folder.read(_block_file(number)) if self.folder else outputs.pop(number)
        return unpack_cells(list(np.load(io.BytesIO(stored)).values()), topics)


def _block_file(number: int) -> str:
    return f"blocks/{number}.npz"


class _Work:
    """One sampler's attempt at a job. All of them keep the same record of the fit."""

    def __init__(
        self, job: TopicJob, plan: TopicPlan, context: WorkerContext, group: PeerGroup
    ) -> None:
        self._job, self._plan, self._segments, self._group = job, plan, context.segments, group
        layout = plan.deal_blocks()
        self._own = {at: layout[at] for at in partitions_of(group.number, group.size, len(layout))}
        self._saves, self._told = SavePolicy(plan.settings.checkpoint_interval), 0.0
        self._held_out = read_documents(self._segments, 0, HELD_OUT)  # the first sampler's counts
        self._fingerprint, self._training = self._survey()
        shares, priors = self._resume()
        self._summed = [share.summed for share in shares]
        self._resumed = len(self._training["sweeps"])

        numbers = np.argsort(np.concatenate([each.words for each in layout])).astype(np.int32)

        def load(numbered: tuple[int, Share]) -> tuple[Partition, Block]:
            number, share = numbered
            text, (_, terms, room, _) = read_documents(self._segments, number), layout[number]
            labels, topics = share.labels if self._resumed else None, plan.settings.k
            partition = Partition(numbers[text.tokens], text.lengths, plan.terms, topics, labels)
            return partition, Block(terms, room, share.counts.cells)

        partitions, blocks = zip(
            *group.each(load, zip(self._own, shares, strict=True)), strict=True
        )
        totals = self._add_up(np.sum([share.counts.totals for share in shares], axis=0))
        totals[-1] = shares[0].counts.totals[-1]
        numbered = dict(zip(self._own, partitions, strict=True))
        self._sampler = Sampler(plan, group, layout, numbered, blocks, totals, priors)

    def sweep_until_done(self) -> None:
        """Sweeps, averages and saves, and tells the driver how that goes."""
        plan, sampler, history = self._plan, self._sampler, self._training["sweeps"]
        last = choose_last_sweep(plan.settings, history)
        averaged = plan.averaged_sweeps(last)
        while (sweep := len(history) + 1) <= last:
            started = time.perf_counter()
            history.append(record := {"sweep": sweep, **sampler.sweep(sweep)})
            if sweep in averaged:
                self._summed = self._group.each(self._add_state, range(len(self._own)))
            if plan.settings.validates_after(sweep):
                record["validationPerplexity"] = self._validate()
                averaged = plan.averaged_sweeps(last := choose_last_sweep(plan.settings, history))
            record["seconds"] = time.perf_counter() - started
            self._tell_driver()
            self._save_if_due(is_last=sweep == last)
            if self._job.watcher and (counts := sampler.gather_counts()):
                self._job.watcher(counts, sampler.priors, self._training)
        self._training["stoppedEarly"] = last < plan.settings.max_iter

    def sum_up(self) -> dict[str, Any]:
        """Returns the job's outcome, which is whole on the first sampler."""

        def find(number: int) -> list[Candidate]:
            text, labels = read_documents(self._segments, number), self._labels(number)
            counts = count_topics(text, labels, self._plan.settings.k)
            return find_candidates(counts, text.documents)

        own = keep_best(each for found in self._group.each(find, self._own) for each in found)
        counts = self._summed[0] or self._counts(0)
        return {
            "training": self._training,
            "resumed": self._resumed,
            "priors": self._sampler.priors._asdict(),
            "shared": counts.totals[-1].tolist(),
            "samples": counts.samples,
            "best": self._group.all_reduce_json(own, lambda lists: keep_best(chain(*lists))),
        }

    def pack_blocks(self) -> Iterator[Output]:
        """Yields the cells that this sampler's blocks give the model."""
        for place, number in enumerate(self._own):
            counts, stored = self._summed[place] or self._counts(place), io.BytesIO()
            np.savez(stored, *pack_cells(counts.cells))
            yield number, stored.getvalue()

    def _validate(self) -> float:
        """Has the first sampler score the held-out documents, and returns their perplexity."""
        found = None
        if counts := self._sampler.gather_counts():
            found = score_held_out(
                self._plan, self._group, counts, self._sampler.priors, self._held_out
            )
        return float(self._group.broadcast_from_root(found))

    def _survey(self) -> tuple[str, dict[str, Any]]:
        """Returns a fingerprint of the documents and their sizes, if they are whole."""
        plan = self._plan

        def survey(number: int) -> tuple[int, int, int, int]:
            text = read_documents(self._segments, number)
            digest = digest_documents(text, plan.terms) if self._job.checkpoint else 0
            return number, digest, len(text.lengths), len(text.tokens)

        own = self._group.each(survey, self._own)
        every = self._group.all_reduce_json(own, lambda lists: sorted(chain(*lists)))
        _, digests, documents, tokens = zip(*every, strict=True)
        held_out = self._group.broadcast_from_root(len(self._held_out.tokens))
        if not plan.settings.max_doc_terms and (found := sum(tokens) + held_out) != plan.tokens:
            raise Sparkw2vError(
                f"the partitions hold {found:,} tokens, and {plan.tokens:,} were counted: "
                "part of the encoded corpus is missing, changed or out of the tasks' reach"
            )
        if plan.settings.validation_fraction and not (held_out and sum(tokens)):
            raise InputError(
                f"{named('validationFraction')} holds out {'every' if held_out else 'no'} "
                "document; change it, or give more and shorter documents"
            )
        sizes = {"rows": plan.rows, "documents": sum(documents), "tokens": sum(tokens)}
        training = sizes | {"resolved": {"numPartitions": plan.partitions}, "sweeps": []}
        return f"{stream_seed(len(plan.terms), *digests):x}", training

    def _resume(self) -> tuple[list[Share], Priors]:
        """Returns the state that was saved last, or else an empty one."""
        plan, checkpoint, topics = self._plan, self._job.checkpoint, self._plan.settings.k
        if not (checkpoint and (manifest := checkpoint.read())):
            empty = (no_counts(block.terms, topics) for block in self._own.values())
            return [Share(np.empty(0, np.uint16), each, None) for each in empty], plan.first_priors
        checkpoint.check_documents(manifest, self._fingerprint)
        with checkpoint.reading():
            history = self._training["sweeps"] = read_training(manifest)["sweeps"]
            then = parse_settings(manifest["params"], TopicSettings)
            if choose_last_sweep(then, history) != choose_last_sweep(plan.settings, history):
                manifest["summed"] = None  # other sweeps are averaged now
            shares = checkpoint.read_shares(manifest, self._own, plan.terms, topics)
            self._check_labels(shares)
            return shares, read_priors(manifest["priors"], len(plan.terms.levels))

    def _check_labels(self, shares: list[Share]) -> None:
        """Refuses labels that are not those of the counts, as the kernel trusts that they are."""
        topics = self._plan.settings.k
        sums = np.zeros(topics + 1, np.int64)  # each topic's tables in documents, and a checksum
        for (number, block), (labels, counts, _) in zip(self._own.items(), shares, strict=True):
            text = read_documents(self._segments, number)
            sums += _sum_labels(text, labels, topics)
            rows, own, values = list_cells(counts.cells[: len(block.words)])
            sums[-1:] -= _hash_cells(block.rows[rows], own) @ (values >> 32)
        *tables, checksum = self._add_up(sums).tolist()
        shared = shares[0].counts.totals[-1, :, 0].tolist()
        if checksum or (self._plan.settings.shared_topics and tables != shared):
            raise ValueError("its labels and its counts do not fit together")

    def _add_up(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        (total,) = self._group.all_reduce([values], lambda sent: [np.sum(sent, axis=0)[0]])
        return total.copy()

    def _labels(self, number: int) -> Labels:
        return self._sampler.partitions[number].labels()

    def _counts(self, place: int) -> Counts:
        """Returns the counts of one of this sampler's blocks, with the totals of all."""
        return Counts(self._sampler.blocks[place].cells(), self._sampler.totals.copy())

    def _add_state(self, place: int) -> Counts | None:
        summed, counts = self._summed[place], self._counts(place)
        return summed + counts if summed else counts

    def _tell_driver(self) -> None:
        if self._group.number or time.monotonic() - self._told < _STATUS_SECONDS:
            return
        latest = self._training | {"sweeps": self._training["sweeps"][-1:]}
        with suppress(OSError):
            self._job.channel.write(0, json.dumps([latest, self._resumed]).encode())
        self._told = time.monotonic()

    def _save_if_due(self, is_last: bool) -> None:
        plan, checkpoint, done = self._plan, self._job.checkpoint, len(self._training["sweeps"])
        # A snapshot of the last sweep would not be used.
        is_due = bool(plan.settings.checkpoint_dir) if is_last else self._saves.is_due(done)
        if not (checkpoint and self._group.broadcast_from_root(is_due)):
            return
        manifest = {
            "fingerprint": self._fingerprint,
            "params": params_without_secrets(plan.settings.to_params()),
            "priors": self._sampler.priors._asdict(),
            "training": self._training,
        }
        shares = (
            (number, block, Share(self._labels(number), self._counts(place), self._summed[place]))
            for place, (number, block) in enumerate(self._own.items())
        )
        with self._saves.saving():
            checkpoint.write_shares(self._group, manifest, shares, plan.terms)


def _sum_labels(text: Segment, labels: Labels, topics: int) -> NDArray[np.int64]:
    """Returns each topic's tables in some documents, and a checksum of the words' topics."""
    if len(labels) != len(text.tokens):
        raise ValueError("it does not have a label for each token")
    openers = np.where(labels >= OPENER, labels, UNSEATED).astype(np.uint16)
    tables, seated = count_topics(text, openers, topics), labels != UNSEATED
    if tables.nnz != count_topics(text, labels, topics).nnz:
        raise ValueError("one of its documents has a topic with no table")
    return np.append(tables.sum(0), _hash_cells(text.tokens[seated], labels[seated] % OPENER).sum())


def _hash_cells(rows: NDArray[np.integer], topics: NDArray[np.uint16]) -> NDArray[np.int64]:
    return mix_bits(rows.astype(np.uint64) << np.uint64(16) | topics).view(np.int64)
