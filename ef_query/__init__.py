"""Reading the archive: the query language, bounded pages, recall, and the two tools for agents."""

from ef_query.parser import parse
from ef_query.reader import Reader
from ef_query.results import CheckpointPage, Hit, Recall, SearchPage, SessionPage
from ef_query.tools import Tools
from ef_query.tree import And, Field, Not, Or, Query, QueryError, Regex, Text

__all__ = [
    "And",
    "CheckpointPage",
    "Field",
    "Hit",
    "Not",
    "Or",
    "Query",
    "QueryError",
    "Reader",
    "Recall",
    "Regex",
    "SearchPage",
    "SessionPage",
    "Text",
    "Tools",
    "parse",
]
