"""How long the transport waits for things, in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    poll: int = 25
    request: int = 15
    transfer: int = 300
    first_retry: float = 0.5
    longest_retry: float = 30
    paste: float = 2
    album: float = 1.5
    card: float = 2
    card_in_group: float = 10
    webhook_check: float = 60

    def backoff(self, failures: int) -> float:
        return min(self.first_retry * (1 << min(failures - 1, 16)), self.longest_retry)
