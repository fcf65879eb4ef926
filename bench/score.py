"""One measured figure beside its target: a line of the table that table.py prints."""

from dataclasses import dataclass

LIMITS = ("ms", "us", "MB")  # units whose targets must not be passed; the others' must be reached


@dataclass(frozen=True)
class Score:
    row: str
    value: float
    target: float  # 0 if there is none
    unit: str = "x"  # of both: x for a ratio to the peer, TB/s, %, or one of LIMITS
    figures: str = ""  # what the value came from, such as "41.4 us; cuBLAS 44.5 us"
    ratio: float = 0  # to the best peer, where the unit is not x

    @property
    def is_met(self) -> bool:
        return not self.target or (self.value <= self.target if self.unit in LIMITS else self.value >= self.target)

    def spelled(self, number: float, digits: str) -> str:
        return f"{number:{digits}}{'' if self.unit in ('x', '%') else ' '}{self.unit}"

    @property
    def measured(self) -> str:
        return self.spelled(self.value, ".3f" if self.value < 10 else ".1f")

    @property
    def goal(self) -> str:
        return self.spelled(self.target, "g") if self.target else ""

    @property
    def verdict(self) -> str:
        return f"{'meets' if self.is_met else 'SHORT of'} {self.goal}" if self.target else ""

    def __str__(self) -> str:
        return f"{self.row:44} {self.measured:>10}  {self.verdict:19} {self.figures}".rstrip()
