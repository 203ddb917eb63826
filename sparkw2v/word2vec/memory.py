"""What a fit needs in memory, and the refusal when it cannot have it."""

import os
from contextlib import suppress
from pathlib import Path

from sparkw2v.errors import InputError
from sparkw2v.native.matrices import stride_of
from sparkw2v.word2vec.plan import Plan

PROCESS_BYTES = 200 << 20
"""A Python process with NumPy and Arrow, and a chunk of the corpus."""
_TABLE_BYTES_PER_WORD = 64


def shared_bytes(plan: Plan) -> int:
    """One copy of the model, with its words and tables. The driver and each host hold one."""
    return plan.model_bytes + _TABLE_BYTES_PER_WORD * plan.words


def mapped_bytes(plan: Plan) -> int:
    """The address space that a task reserves for its copies."""
    return plan.model_bytes


def update_bytes(plan: Plan) -> int:
    """A round's update, should every row change."""
    return plan.rows * plan.change_bytes


def driver_bytes(plan: Plan) -> int:
    best_round = plan.model_bytes if plan.settings.early_stopping_patience else 0
    return shared_bytes(plan) + update_bytes(plan) + best_round


def task_bytes(plan: Plan) -> int:
    """One replica's copies and deltas, from a bound on the rows that a round touches."""
    settings = plan.settings
    longest = max((len(r.turns) * len(r.epochs) for r in plan.rounds()), default=0)
    tokens = plan.tokens * longest // (plan.deal.turns * plan.partitions)
    # A path's nodes are mostly shared with other words: in all, a few are new per token.
    rows_per_token = (1, 4 * settings.uses_tree, settings.negative and settings.negative + 1)
    touched = sum(min(plan.words, tokens * share) for share in rows_per_token)
    row_bytes = 4 * stride_of(settings.vector_size) + plan.change_bytes
    return touched * row_bytes + 4 * plan.rows * (1 + plan.threads)


def machine_bytes() -> int:
    """This machine's memory, or its container's limit."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return total


def require(plan: Plan, needed: int, available: int, where: str, fix: str) -> None:
    if needed > available:
        raise InputError(
            f"a model of {plan.words:,} words and {plan.settings.vector_size:,} dimensions needs "
            f"about {readable(needed)} {where}, which has {readable(available)}; {fix}, or "
            "shrink the model with minCount, maxVocabSize or vectorSize"
        )


def readable(size: float) -> str:
    return f"{size / 2**30:,.2f} GiB" if size >= 2**28 else f"{size / 2**20:.1f} MiB"
