"""What the index can be asked. A plan holds for a whole entry, and may admit too much, never too little."""

from collections.abc import Callable
from typing import Literal, NamedTuple


class Everything(NamedTuple):
    def __str__(self) -> str:
        return "everything"


class Contains(NamedTuple):
    text: str  # case-folded

    def __str__(self) -> str:
        return f"text({self.text!r})"


class Tagged(NamedTuple):
    """`field` has the value `value` or, given `accepts`, one that starts with it and is accepted."""

    field: str
    value: str
    accepts: Callable[[str], bool] | None = None

    def __str__(self) -> str:
        return f"{self.field}={self.value}{'…' if self.accepts else ''}"


class Between(NamedTuple):
    field: Literal["time", "position"]
    low: int
    high: int  # inclusive

    def __str__(self) -> str:
        return f"{self.field} in {self.low}..{self.high}"


class AllOf(NamedTuple):
    plans: tuple["Plan", ...]

    def __str__(self) -> str:
        return f"all({', '.join(map(str, self.plans))})"


class AnyOf(NamedTuple):
    plans: tuple["Plan", ...]

    def __str__(self) -> str:
        return f"any({', '.join(map(str, self.plans))})"


Plan = Everything | Contains | Tagged | Between | AllOf | AnyOf


def all_of(*plans: Plan) -> Plan:
    flat = [part for plan in plans for part in (plan.plans if isinstance(plan, AllOf) else [plan])]
    narrowing = tuple(plan for plan in flat if not isinstance(plan, Everything))
    return narrowing[0] if len(narrowing) == 1 else AllOf(narrowing) if narrowing else Everything()


def any_of(*plans: Plan) -> Plan:
    if any(isinstance(plan, Everything) for plan in plans):
        return Everything()
    return plans[0] if len(plans) == 1 else AnyOf(plans)
