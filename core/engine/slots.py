"""The limit on jobs at once, shared fairly between users."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count


class FairSlots:
    """A semaphore whose next slot goes to the user who holds the fewest, and then to the one served longest ago."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: Counter[str] = Counter()
        self._last_served: dict[str, int] = {}
        self._grants = count(1)
        self._waiting: dict[asyncio.Event, str] = {}

    @contextmanager
    def request(self, user: str) -> Iterator[asyncio.Event]:
        """Joins the queue. The event is set once the user has a slot, which is theirs until the block ends."""
        granted = asyncio.Event()
        self._waiting[granted] = user
        try:
            self._grant()
            yield granted
        finally:
            if granted.is_set():
                self._held[user] -= 1
                self._grant()
            else:
                del self._waiting[granted]

    def _grant(self) -> None:
        while self._waiting and self._held.total() < self._size:
            granted = min(self._waiting, key=self._rank)
            user = self._waiting.pop(granted)
            self._held[user] += 1
            self._last_served[user] = next(self._grants)
            granted.set()

    def _rank(self, waiter: asyncio.Event) -> tuple[int, int]:
        user = self._waiting[waiter]
        return self._held[user], self._last_served.get(user, 0)
