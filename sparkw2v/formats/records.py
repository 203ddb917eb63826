"""Checks what a manifest records of a fit, so that no later use trips over a wrong type."""

from typing import Any

from sparkw2v.formats.checks import shown, typed
from sparkw2v.word2vec.settings import DECLARED


def checked_params(params: Any, name: str = "params") -> dict[str, Any]:
    """Leaves out the settings of a later release, which do not change what is stored."""
    known = {key: value for key, value in typed(params, dict, name).items() if key in DECLARED}
    for key, value in known.items():
        declared = DECLARED[key]
        if not (declared.rule.accepts(value) or (value is None and declared.default is None)):
            raise ValueError(
                f"{key} in {name} must be {declared.rule.expectation}, not {shown(value)}"
            )
    return known


def checked_estimator(estimator: Any) -> dict[str, Any] | None:
    if estimator is None:
        return None
    uid = typed(typed(estimator, dict, "estimator")["uid"], str, "uid")
    params = typed(estimator["paramMap"], dict, "paramMap")
    given = {name: value for name, value in params.items() if value is not None}
    checked_params(given, "paramMap")
    for name in given.keys() & {"inputCol", "outputCol"}:
        typed(given[name], str, name)
    return {"uid": uid, "paramMap": params}


def checked_training(training: Any) -> dict[str, Any]:
    record: dict[str, Any] = typed(training, dict, "training")
    typed(record.get("resolved", {}), dict, "resolved")
    for entry in typed(record.get("rounds", []), list, "rounds"):
        typed(entry, dict, "a round")
    return record
