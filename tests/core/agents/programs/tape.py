"""Stands in for an agent program: plays a recording of it, or runs the real one and records that.

It is copied into a folder on PATH, beside `orders.json`. A recording has one step on each line: `out` or `err` with a
line of output, `in` where the program was sent a line, `eof` where its input was closed, and `exit` with its code.
"""

import json
import os
import sys
import time

with open(os.path.join(os.path.dirname(__file__), "orders.json")) as file:  # noqa: PTH118, PTH120, PTH123
    ORDERS = json.load(file)
GARBAGE = b'Update available!\n\n\xff\xfe\x00\n{"type": \n[1]\nnull\n{}\n{"type": [], "id": {}}\n' + b"[" * 9999 + b"\n"


def act(step, value):
    if step == "out":
        sys.stdout.buffer.write(GARBAGE * ORDERS["garbage"] + value.encode() + b"\n")
        sys.stdout.flush()
    elif step == "err":
        print(value, file=sys.stderr, flush=True)
    elif step == "exit" and not ORDERS["lingers"]:
        os._exit(value)


def play():
    for step, value in ORDERS["steps"]:
        if step == "in":
            sys.stdin.buffer.readline()
        elif step == "eof":
            sys.stdin.buffer.read()
        act(step, value)


def record():
    from subprocess import PIPE, Popen
    from threading import Thread

    real = Popen([ORDERS["real"], *sys.argv[1:]], stdin=PIPE, stdout=PIPE, stderr=PIPE)
    tape = os.open(ORDERS["tape"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def note(step, value=None):
        os.write(tape, json.dumps([step, value]).encode() + b"\n")
        act(step, value)

    def feed():
        for line in sys.stdin.buffer:
            note("in")
            real.stdin.write(line)
            real.stdin.flush()
        note("eof")
        real.stdin.close()

    def relay(step, stream):
        for line in stream:
            note(step, line.decode(errors="replace").rstrip("\n"))

    relays = [Thread(target=relay, args=source) for source in (("out", real.stdout), ("err", real.stderr))]
    for thread in (Thread(target=feed), *relays):
        thread.start()
    for thread in relays:
        thread.join()
    note("exit", real.wait())


play() if "steps" in ORDERS else record()
time.sleep(3600)
