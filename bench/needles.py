"""Seeded needles of each kind, drawn from the text itself."""

import random
import re
from collections import Counter
from collections.abc import Callable

_DRAWS = 50_000


def draw(texts: list[str], count: int, seed: int) -> dict[str, list[str]]:
    """A kind that the text does not have is left out."""
    rng = random.Random(seed)
    sample = " ".join(text[:2000] for text in rng.choices(texts, k=2000)).lower()
    common = [word for word, _ in Counter(re.findall(r"\b[a-z]{2,}\b", sample)).most_common(200)]
    word = f"(?:{'|'.join(common)})"

    def matches(pattern: str, cut: Callable[[str], str] = str) -> list[str]:
        regex, found = re.compile(pattern), dict[str, None]()
        for text in rng.choices(texts, k=_DRAWS):
            if words := regex.findall(text):
                found[cut(rng.choice(words))] = None
            if len(found) == count:
                break
        return list(found)

    def absent() -> list[str]:
        phrases = (" ".join(rng.sample(common, 4)) for _ in range(count * 2 * (len(common) > 4)))
        whole = "\0".join(texts).lower()
        return [phrase for phrase in phrases if phrase not in whole][:count]

    kinds = {
        "identifier": matches(r"\b[a-z]+(?:[A-Z_][a-z]+){2,}\b"),
        "path": matches(r"(?:[\w.-]{1,40}/){2,}[\w.-]+"),
        "hash fragment": matches(r"\b[0-9a-f]{40}\b", lambda digest: digest[11:23]),
        "common-word phrase": matches(rf"\b{word} {word} {word}\b"),
        "mid-word cut": matches(r"\b[a-z]{6,} [a-z]{6,}\b", lambda pair: pair[3:-3]),
        "two Han characters": matches("[一-鿿]{2}"),
        "absent phrase": absent(),
    }
    return {kind: needles for kind, needles in kinds.items() if needles}
