"""What a check has to say."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    NOTE = "note"  # worth knowing, but nothing that is needed is broken
    FAILED = "FAIL"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    subject: str
    detail: str  # for a failure, the cause and the fix
