"""Runs a job's peers as a gang of ordinary tasks, which dynamic allocation allows as it does not a
barrier stage. The gang starts again after a failure, and with fewer tasks if not all come."""

import logging
import random
import uuid
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkw2v.base.encryption import Cipher
from sparkw2v.errors import PeerError, PlacementError, Sparkw2vError
from sparkw2v.network.meeting import DoorRules
from sparkw2v.network.peers import PeerJob, Receive
from sparkw2v.spark.platform import cluster
from sparkw2v.spark.platform.allocation import release_idle_executors
from sparkw2v.spark.platform.failures import clean_up, raised_by_worker
from sparkw2v.spark.platform.jobs import WAIT_SETTING, tagged_jobs
from sparkw2v.spark.platform.sharing import new_secret
from sparkw2v.spark.platform.tasks import Batches, map_numbers
from sparkw2v.spark.training.gang_stage import GangStage
from sparkw2v.spark.training.gang_task import GangNeeds, GangTask, Venue, offer_venue

log = logging.getLogger(__name__)


_ATTEMPTS = 4  # in a row that reach no new snapshot


class Gang:
    """Decides how many tasks each attempt asks for, and when to give up."""

    def __init__(
        self, parts: DataFrame, needs: GangNeeds, cipher: Cipher | None, is_encrypted: bool
    ) -> None:
        """`parts` are the corpus, which `is_encrypted` with the `cipher` for the tasks' disks, or
        not."""
        self._parts, self._needs, self._role = parts, needs, needs.role
        self._least, self._most = needs.peers[0], needs.peers[-1]
        self._spark, self._encryption = parts.sparkSession, (cipher, is_encrypted)
        self._jobs = tagged_jobs(self._spark)

    def run(self, job: PeerJob, receive: Receive) -> None:
        """Runs the job to its end."""
        self._jobs.adopt_this_thread()
        try:
            self._attempt_until_done(job, receive)
        finally:
            self._release_resized_executors()

    def cancel(self) -> None:
        self._jobs.cancel()

    def _attempt_until_done(self, job: PeerJob, receive: Receive) -> None:
        rules = wanted = self._rules(job)
        saved, setbacks, has_failed, had_too_few = job.saved_rounds(), 0, False, False
        while not self._jobs.cancelled.is_set():
            task, lacking = self._task(job, rules, has_failed), wanted.tasks - rules.tasks
            (stage := GangStage(self._parts, task, receive, lacking, had_too_few)).run()
            had_too_few = False
            before, saved = saved, job.saved_rounds()
            setbacks = 0 if saved > before else setbacks
            if stage.failures:
                error, setbacks = _cause_of(stage.failures), setbacks + 1
                # After a loss, a missing route is more likely another loss than a firewall.
                may_pass = (PeerError, PlacementError) if has_failed else PeerError
                if setbacks == _ATTEMPTS or not isinstance(error, may_pass):
                    raise error
                has_failed, article = True, "an" if self._role[0] in "aeiou" else "a"
                log.debug("the gang failed:\n%s", stage.failures[0])
                log.warning(f"{article} {self._role} failed; starting again after round {saved}")
            elif stage.turnout and stage.turnout[1] >= self._least:
                tasks, peers = stage.turnout
                log.warning(f"going on with {peers} {self._role}(s) in place of {self._most}")
                rules = replace(rules, tasks=tasks)
            elif stage.turnout:
                if (setbacks := setbacks + 1) == _ATTEMPTS:
                    raise self._shortage_error(stage.turnout[1])
                self._give_way()
                rules, had_too_few = wanted, True
            elif stage.more_tasks:
                log.info("more task slots are free; starting again after round %d", saved)
                rules = replace(rules, tasks=rules.tasks + stage.more_tasks)
            else:
                return

    def _rules(self, job: PeerJob) -> DoorRules:
        tasks, each = self._needs.tasks, self._needs.per_executor
        if not job.folder:  # one of them must land on the host that is to keep the door
            tasks = max(tasks, cluster.running_slots(self._spark))
        return DoorRules(tasks, self._least, self._most, each or tasks, self._jobs.patience)

    def _task(self, job: PeerJob, rules: DoorRules, follows_a_loss: bool) -> GangTask:
        name, driver = (
            f"gang-{uuid.uuid4().hex[:12]}",
            cluster.setting(self._spark, "driver.host", ""),
        )
        route = job.folder or self._find_venue(driver), new_secret(self._spark), driver
        return GangTask(job, self._needs, name, rules, *route, *self._encryption, follows_a_loss)

    def _find_venue(self, driver_host: str) -> Venue:
        def offer(_: int) -> Batches:
            yield pa.RecordBatch.from_pylist([vars(offer_venue(driver_host))])

        (found,) = map_numbers(self._spark, 1, offer, "host string, port bigint", 1).collect()
        return Venue(*found)

    def _give_way(self) -> None:
        """Lets go for a while, in case another fit holds the other half of the cluster."""
        log.warning("waiting for room for %d %s(s)", self._least, self._role)
        self._release_resized_executors()
        self._jobs.cancelled.wait(random.uniform(0, self._jobs.patience / 2))

    def _release_resized_executors(self) -> None:
        if self._needs.resizes:
            clean_up(partial(release_idle_executors, self._spark, wanted_profile=0))

    def _shortage_error(self, peers: int) -> PlacementError:
        return PlacementError(
            f"{self._least} {self._role}s must run at once, but {_ATTEMPTS} waits of "
            f"{self._jobs.patience:g} s brought executors for {peers}; add executors, free those "
            f"that hold cached data, or raise spark.{WAIT_SETTING}"
        )


def _cause_of(traces: list[str]) -> Sparkw2vError:
    """Picks the failure that the others follow from. One that is not ours counts as a lost peer."""
    errors = [raised_by_worker(trace) for trace in traces]
    foreign = (trace for trace, error in zip(traces, errors, strict=True) if error is None)
    lost = [PeerError(f"a task failed: {trace.strip()[-2000:]}") for trace in foreign]
    ours = [error for error in errors if error]
    final = [error for error in ours if not isinstance(error, PeerError | PlacementError)]
    return (final or lost or sorted(ours, key=lambda error: isinstance(error, PeerError)))[0]
