"""Markdown: the prose, without front matter, comments, footnotes and the addresses of links."""

import re

FRONT_MATTER = re.compile(r"---\n(?=[\w-]+:).*?\n(?:---|\.\.\.)(?:\n|\Z)", re.DOTALL)
LINK = re.compile(r"\[([^\[\]]*+)\]\((?:[^()\s]++|\([^()\s]*+\))*+(?: \"[^\"\n]*+\")?\)")
FOOTNOTE = re.compile(r"\[\^(?:(?<=\n\[\^)[^\s\[\]]++\]:.*+(?:\n++(?: {4}|\t).*+)*+|[^\s\[\]]++\])")
COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)


def prose(text: str) -> str:
    """Marks such as # and * stay: they are not letters, so no word is changed by them."""
    if front_matter := FRONT_MATTER.match(text):
        text = text[front_matter.end() :]
    return LINK.sub(r"\1", FOOTNOTE.sub("", COMMENT.sub("", text)))
