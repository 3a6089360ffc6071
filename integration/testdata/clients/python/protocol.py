"""The Python drivers' side of the protocol in ../README.md."""

import ssl
import sys
import threading

command, topic = sys.argv[1:3]
settings = dict(argument.split("=", 1) for argument in sys.argv[3:])
since = int(settings.pop("since", 0))
offset = int(settings.pop("offset", 0))
untouched = settings.pop("untouched", None)
if command == "join" and not untouched:
    settings["auto.offset.reset"] = "earliest"


def keywords():
    """Returns the settings as kafka-python and aiokafka spell them."""
    spelled = {name.replace(".", "_"): value for name, value in settings.items()}
    spelled["bootstrap_servers"] = spelled["bootstrap_servers"].split(",")
    if "acks" in spelled:
        spelled["acks"] = int(spelled["acks"])
    if "sasl_mechanism" in spelled:
        spelled["sasl_plain_username"], spelled["sasl_plain_password"] = spelled.pop("sasl_username"), spelled.pop("sasl_password")
        spelled["ssl_context"] = ssl.create_default_context(cafile=spelled.pop("ssl_ca_location"))
    return spelled


def say(*fields):
    sys.stdout.buffer.write(("\t".join(map(str, fields)) + "\n").encode())
    sys.stdout.buffer.flush()


def say_record(partition, offset, timestamp, key, headers, value):
    pairs = ",".join(f"{name}={text.decode()}" for name, text in headers)
    say("record", partition, offset, timestamp, key.decode(), pairs, (value or b"").decode())


def say_partitions(event, partitions):
    say(event, *(p.partition for p in partitions))


def batches():
    """Yields the keys and values of each line of input."""
    for line in sys.stdin.buffer:
        yield [(word, word * 100) for word in line.split()]


def watch_input():
    """Returns a thread that lives until the input ends."""
    thread = threading.Thread(target=sys.stdin.read, daemon=True)
    thread.start()
    return thread
