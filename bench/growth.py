"""What must not slow down as a session grows: recall, append, and a prepare that has nothing to fold."""

import json
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench.corpus import histories
from bench.measure import Figure, milliseconds
from ef_fold import Fold
from ef_query import Reader
from ef_store import Store

SAMPLES = 100


def many_bundles(work: Path) -> Iterator[Figure]:
    """The two sessions take turns, so that both meet the same disk."""
    rng = random.Random(0)
    stores = {count: Store(work / f"bundles-{count}") for count in (10_000, 100)}
    messages = [{"role": "user", "content": f"message {number} " * 40} for number in range(5)]
    refs = {count: [store.append("s", messages).ref for _ in range(count)] for count, store in stores.items()}
    times: dict[str, dict[int, list[float]]] = {}
    for _ in range(SAMPLES):
        for count, store in stores.items():
            ref, fresh = rng.choice(refs[count]), partial(Store, store.path)
            work_by_name: dict[str, Callable[[], object]] = {
                "recall page": partial(Reader(store).recall, ref, depth="exact"),
                "recall page, store just opened": partial(Reader(fresh()).recall, ref, depth="exact"),
                "append": partial(store.append, "s", messages),
                "append, store just opened": partial(fresh().append, "s", messages),
            }
            for name, task in work_by_name.items():
                times.setdefault(name, {}).setdefault(count, []).append(milliseconds(task))
    for name, taken in times.items():
        yield Figure(
            f"{name}, 10,000 bundles", median(taken[10_000]), median(taken[100]), "ms", "100 bundles", 2
        )


def idle_prepare(store: Path, work: Path) -> Iterator[Figure]:
    """The longest session, growing by two messages before each call as in a loop."""
    history = max(histories(store), key=len)
    for name, window in (("nothing ever folded", 100_000_000), ("between folds", 64_000)):
        fold = Fold(Store(work / "folded"), name, window=window)
        ours, dumps = [], []
        for length in range(len(history) // 2, len(history), 2):
            part, before = history[:length], fold.status().folds
            taken = milliseconds(partial(fold.prepare, part))
            if fold.status().folds == before:
                ours.append(taken)
                dumps.append(milliseconds(partial(json.dumps, part)))
        yield Figure(f"`prepare`, {name}", median(ours), median(dumps), "ms", "`json.dumps`", 1)
    cold = milliseconds(partial(Fold(Store(work / "folded"), "cold", window=100_000_000).prepare, history))
    yield Figure(
        "`prepare`, first call", cold, milliseconds(partial(json.dumps, history)), "ms", "`json.dumps`"
    )
