"""The saved form of a partial audit: versioned JSON, in which every float survives exactly."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing._clusters import ClusterTotals
from jbop.auditing._digest import Digest
from jbop.auditing._settings import Scoring
from jbop.auditing._tally import Tally
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.groups import key_order
from jbop.auditing.inputs.labels import label_order
from jbop.stats.moments import Moments

FORMAT, VERSION = "jbop partial audit", 1


def dumps(digest: Digest, parts: frozenset[str], chunks: int) -> str:
    tally, moments, seen = digest.tally, digest.tally.moments, digest.classes
    clusters = digest.clusters and digest.clusters.settle()
    arrays = {
        "count": moments.count,
        "max_weight": moments.max_weight,
        "center": moments.center,
        "sums": moments.sums,
    }
    arrays |= {"generic": tally.generic, "personalized": tally.personalized}
    if not digest.scoring.worst_is_known:
        arrays |= {"worst": tally.worst, "best": tally.best}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "parts": sorted(parts),
        "chunks": chunks,
        "settings": {
            field.name: getattr(digest.scoring, field.name) for field in fields(Scoring) if field.compare
        },
        "columns": digest.columns,
        "has_weights": digest.has_weights,
        "given": digest.given,
        "clipped": digest.clipped,
        "classes": {
            "actual": sorted(seen.actual, key=label_order),
            "predicted": sorted(seen.predicted, key=key_order),
            "certain": sorted(seen.certain, key=key_order),
            "is_binary": seen.is_binary,
        },
        "keys": digest.keys,
        "dropped_keys": sorted(digest.dropped_keys, key=key_order),
        "groups": {name: array.tolist() for name, array in arrays.items()},
        "clusters": clusters
        and {n: getattr(clusters, n).tolist() for n in ("groups", "labels", "weight", "benefit")},
    }
    return json.dumps(document, allow_nan=False)


def loads(text: str | bytes) -> tuple[Digest, frozenset[str], int]:
    try:
        document = json.loads(text)
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']!r}")
        if document["version"] == VERSION:
            return _digest(document), frozenset(document["parts"]), int(document["chunks"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"not a saved partial audit, or a damaged one ({type(error).__name__}: {error})"
        ) from error
    raise InputError(
        f"the partial audit has version {document['version']!r}, but this jbop reads {VERSION}; upgrade it"
    )


def _digest(document: dict[str, Any]) -> Digest:
    settings: dict[str, Any] = {
        name: tuple(x) if isinstance(x, list) else x for name, x in document["settings"].items()
    }
    scoring, keys = Scoring(**settings), [tuple(key) for key in document["keys"]]
    columns, seen, totals = tuple(document["columns"]), document["classes"], document["clusters"]
    dropped_keys = frozenset(map(tuple, document["dropped_keys"]))
    if len(set(keys)) < len(keys) or any(len(key) != len(columns) for key in (*keys, *dropped_keys)):
        raise ValueError("its keys repeat, or do not match its columns")

    def array(name: str, *shape: int) -> np.ndarray:
        return _finite(document["groups"][name], len(keys), *shape)

    count = np.array(document["groups"]["count"], np.int64).reshape(len(keys))
    moments = Moments(count, array("max_weight"), array("center"), array("sums", 3, 4))
    if (count < 1).any() or (moments.weight <= 0).any() or count.sum() > document["given"]:
        raise ValueError("its counts are impossible")
    unused = Tally.empty(len(keys))
    extremes = (unused.worst, unused.best) if scoring.worst_is_known else (array("worst"), array("best"))
    predicted, certain = (
        frozenset((model, x) for model, x in seen[name]) for name in ("predicted", "certain")
    )
    clusters = None
    if totals is not None:
        labels = np.array(totals["labels"], object)
        groups = np.array(totals["groups"], np.intp).reshape(len(labels))
        if set(groups.tolist()) != set(range(len(keys))):
            raise ValueError("its clusters do not match its groups")
        weight, benefit = (_finite(totals[name], len(labels)) for name in ("weight", "benefit"))
        clusters = ClusterTotals(groups, labels, weight, benefit, len(labels))
    return Digest(
        scoring=scoring,
        columns=columns,
        has_weights=bool(document["has_weights"]),
        keys=keys,
        tally=Tally(moments, array("generic"), array("personalized"), *extremes),
        clusters=clusters,
        classes=ClassesSeen(frozenset(seen["actual"]), predicted, bool(seen["is_binary"]), certain),
        given=int(document["given"]),
        clipped=int(document["clipped"]),
        dropped_keys=dropped_keys,
    )


def _finite(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, float).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("it holds a figure that is not finite")
    return array
