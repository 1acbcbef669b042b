"""Replies from Claude. A structured one that is not whole and valid is a `Refusal`."""

from typing import TYPE_CHECKING

from beforehand.claude.client import Claude, ClaudeAccess, ClaudeSettings, Question, Text, as_data
from beforehand.lazy import lazy_names

if TYPE_CHECKING:
    from beforehand.claude.cache import ReplyCache
else:
    __getattr__ = lazy_names(__name__, ReplyCache="cache")

__all__ = ["Claude", "ClaudeAccess", "ClaudeSettings", "Question", "ReplyCache", "Text", "as_data"]
