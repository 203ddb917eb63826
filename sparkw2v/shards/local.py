"""Shards as threads of this process. They give the bits that Spark's give."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from sparkw2v.shards.shard import Job, run_shard
from sparkw2v.shards.sums import Adder, PeerError
from sparkw2v.word2vec.local import LocalEngine
from sparkw2v.word2vec.plan import Plan


class LocalShards(LocalEngine):
    """A `LocalEngine` that is a `ShardEngine` too."""

    _adders: tuple[Adder, ...] = ()

    def concurrent_tasks(self, plan: Plan) -> int:
        return plan.partitions if plan.settings.sharded else super().concurrent_tasks(plan)

    def run_shards(self, job: Job) -> None:
        count, attempt = job.plan.partitions, uuid.uuid4().hex[:12]
        self._adders = tuple(Adder(count) for _ in range(count))
        sends = [adder.add for adder in self._adders]

        def run(number: int) -> None:
            try:
                run_shard(job, attempt, number, lambda turns: self._dealt.runs(0, turns), sends)
            except BaseException:
                self.cancel()
                raise

        with ThreadPoolExecutor(count) as pool:
            shards = [pool.submit(run, number) for number in range(count)]
        # The first failure, rather than the others' complaints about it.
        for shard in sorted(shards, key=lambda shard: isinstance(shard.exception(), PeerError)):
            shard.result()

    def cancel(self) -> None:
        for adder in self._adders:
            adder.close()
