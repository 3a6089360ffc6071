"""Runs kcat, and translates what it says."""

import re
import subprocess
import sys
import threading

from protocol import batches, command, offset, say, settings, since, topic, untouched

RECORD = r"record\t%p\t%o\t%T\t%k\t%h\t%s\n"

group = settings.pop("group.id", None)
kcat = ["kcat", "-b", settings.pop("bootstrap.servers"), *(f"-X{name}={value}" for name, value in settings.items())]


def relay_records(lines):
    for line in lines:
        say(line.removesuffix("\n"))


def relay_rebalances(lines):
    for line in lines:
        sys.stderr.write(line)
        if event := re.search(r"rebalanced.*?(assign|revoke)", line):
            say("assigned" if event[1] == "assign" else "revoked", *re.findall(r"\[(\d+)\]", line))


def consume(*arguments):
    # Without -E, kcat exits once it has seen each broker go down, even if they took turns.
    patience = [] if untouched else ["-E"]
    process = subprocess.Popen([*kcat, *patience, "-u", "-f", RECORD, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")

    def stop_with_input():
        sys.stdin.read()
        process.terminate()

    threading.Thread(target=stop_with_input, daemon=True).start()
    threading.Thread(target=relay_rebalances, args=[process.stderr]).start()
    relay_records(process.stdout)
    sys.exit(process.wait())


def produce():
    # kcat tells the outcome only by how it exits, so each batch gets its own.
    for batch in batches():
        lines = b"".join(b"%s:%s\n" % record for record in batch)
        done = subprocess.run([*kcat, "-P", "-K:", "-t", topic], input=lines, stderr=subprocess.PIPE)
        say("failed", *done.stderr.decode().splitlines()) if done.returncode else say("sent")


{
    "join": lambda: consume("-G", group, topic),
    "seek": lambda: consume("-C", "-t", topic, "-o", f"s@{since}"),
    "resume": lambda: consume("-C", "-t", topic, "-o", str(offset)),
    "produce": produce,
}[command]()
