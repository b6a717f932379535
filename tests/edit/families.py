"""Related strings, for tests in which near and far pairs must both occur."""

import random
from collections import UserList

from fuzzytorch import edit

LATIN, CYRILLIC, CHINESE = "abcé", "абвг", [chr(0x4E00 + i) for i in range(300)]


def prepared(strings):
    """Encoded as a large collection is, without the text that would make its searches small calls."""
    return edit.encode(strings)[:]


def unlisted(strings):
    """Not a small call."""
    return UserList(strings)


def family(count, shortest, longest, alphabet):
    """Strings from identical to unrelated, with swapped neighbours among the changes."""
    parent, found = random.choices(alphabet, k=longest), []
    for _ in range(count):
        symbols = parent[: random.randint(shortest, longest)]
        for _ in range(random.choice([0, 1, 2, 5, len(symbols) // 8, len(symbols)])):
            at = random.randrange(len(symbols) + 1)
            symbols[at : at + 2] = random.choice(
                [symbols[at : at + 2][::-1], random.choices(alphabet, k=random.randint(1, 3))]
            )
        found.append("".join(symbols)[:longest])
    return found


def rotations(text, most):
    """Ever further, both ways. The cheapest way from one to the text runs along the edge of its band."""
    return [text[turn:] + text[:turn] for shift in range(most) for turn in (shift, -shift)]
