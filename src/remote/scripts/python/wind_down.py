"""Waits for a good moment to hold, while new connections are still accepted.

The proxy ends each connection with its next reply, which is the only way to close one without the risk of crossing a request.
Prints "lacks <program>" if the machine cannot hold. Otherwise it prints "state <JSON>" at each change and twice a second.
That also ends it if cutover has gone.
"""
import json, shutil

from connections import Visitors, uptime_ms
from proxy import is_answering, keep_alive_off_for, keep_alive_off_ms

REPORT_MS = 500


def wind_down(order):
    for program in ("nft", "ss", "nsenter"):
        if not shutil.which(program):
            print("lacks", program)
            return
    visitors = Visitors(order)
    began = uptime_ms()
    notice_ends = began + order["noticeMs"] - keep_alive_off_ms() if visitors.has_proxy else began
    reported, reported_at = None, 0
    while True:
        if visitors.has_proxy:
            keep_alive_off_for(order["keepAliveOffMs"])
        visitors.look()
        now = uptime_ms()
        kept_alive = visitors.kept_alive() if now < notice_ends else 0
        count = max(kept_alive, visitors.long_requests() if now < began + order["quietMs"] else 0)
        if count != reported or now >= reported_at + REPORT_MS:
            state = {"open": count, "isAnswering": is_answering(), "clock": uptime_ms()}
            print("state", json.dumps(state), flush=True)
            reported, reported_at = count, now
        if count == 0:
            return
        visitors.pause(15)
