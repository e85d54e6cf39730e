"""Reads the proxy's log on standard input, newest line first, and prints "ended <time> <status> <ms waited>" for each request.

The log is too large to send whole. A proxy that an earlier cutover started logs only statuses: then each time is "-", and
"totals <requests> <errors>" counts the whole log.
"""
import collections, contextlib, json, sys

VISITOR_LEFT = (0, 499)


def parse(line):
    """None for a line that is only partly written, or is not about a request."""
    with contextlib.suppress(ValueError):
        entry = json.loads(line)
        return entry if isinstance(entry, dict) and "status" in entry else None


def waited_ms(entry):
    if entry["status"] in VISITOR_LEFT:
        return entry.get("duration", 0) * 1000
    # The proxy's config puts the app's latency in this field. It is no number if the app never answered.
    with contextlib.suppress(ValueError):
        return float(entry.get("user_id", 0))
    return 0


def print_totals(log):
    requests = errors = 0
    with contextlib.suppress(FileNotFoundError), open(log, "rb") as file:
        for line, count in collections.Counter(file).items():
            entry = parse(line)
            if entry and entry["status"] not in VISITOR_LEFT:
                requests += count
                errors += count if 500 <= entry["status"] < 600 else 0
    print("totals", requests, errors)


def main(log, after_ms):
    for index, entry in enumerate(filter(None, map(parse, sys.stdin.buffer))):
        if "ts" in entry and entry["ts"] * 1000 < float(after_ms) - 1:
            break
        if "ts" not in entry and index == 0:
            print_totals(log)
        print("ended %s %d %d" % (entry.get("ts", "-"), entry["status"], waited_ms(entry)))


main(*sys.argv[1:])
