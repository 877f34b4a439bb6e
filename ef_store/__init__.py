"""The archive: exact rows in immutable, hashed segments, a commit log, and a derived index."""

from ef_store.errors import (
    Conflict,
    Damaged,
    EfError,
    Forgotten,
    InvalidInput,
    LimitExceeded,
    NewerFormat,
    NotFound,
    WriteFailed,
)
from ef_store.reports import Appended, ForgetReport, ImportReport, VerifyReport
from ef_store.store import Store

__all__ = [
    "Appended",
    "Conflict",
    "Damaged",
    "EfError",
    "ForgetReport",
    "Forgotten",
    "ImportReport",
    "InvalidInput",
    "LimitExceeded",
    "NewerFormat",
    "NotFound",
    "Store",
    "VerifyReport",
    "WriteFailed",
]
