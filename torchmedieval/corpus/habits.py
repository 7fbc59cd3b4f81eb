"""Writing a passage's words as some other texts write them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from random import Random


class Habits:
    """How often `texts` write each word each way. `key` is alike for all forms of one word."""

    def __init__(self, texts: Iterable[str], word: str, key: Callable[[str], str]) -> None:
        self.word, self.key = re.compile(word), key
        self.forms: dict[str, dict[str, int]] = defaultdict(dict)
        counts = Counter(form for text in texts for form in self.word.findall(text.lower()))
        for form, count in counts.items():
            self.forms[key(form)][form] = count

    def rewrite(self, text: str, random: Random) -> str:
        """In lower case. A word that those texts lack stays as it is."""

        def choose(match: re.Match[str]) -> str:
            forms = self.forms.get(self.key(match[0]))
            return random.choices(list(forms), list(forms.values()))[0] if forms else match[0]

        return self.word.sub(choose, text.lower())
