"""Faults of the machine that the bot runs on. They change only Python's own library, in the bot's process."""

import sys
import time

YEAR = 365 * 24 * 3600
STICKY = "sticky"
STICKY_SECONDS = 0.05


def clock_ahead():
    """The time is a year later than it should be."""
    true_time = time.time
    time.time = lambda: true_time() + YEAR


def slow_disk():
    """Deleting a file takes a while, if its name says that it is sticky."""

    def delay(event, arguments):
        if event == "os.remove" and STICKY in str(arguments[0]):
            time.sleep(STICKY_SECONDS)

    sys.addaudithook(delay)
