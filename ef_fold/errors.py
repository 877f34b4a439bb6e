"""The fold engine's own errors. A write that fails raises `ef_store.WriteFailed`."""

from ef_store import EfError, InvalidInput


class DoesNotFit(EfError):
    """Even after folding and clipping, the prompt is too large. Nothing is lost."""


class Ungrounded(InvalidInput):
    """The authority gate refused a change of state."""
