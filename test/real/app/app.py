#!/usr/bin/python3 -uIS
"""The app in the test bed's images. It is in Python, whose runtime is a fifth of Node's size, and every guest pulls it.

app serve                            the image's own command
app migrate [--seconds N] [--fail]   also waits for as long as the database holds migrations
app worker [--fail]

GET /, /version   {build, version, release, host}, and the build as x-version. ?ms= delays any reply.
GET /healthz
GET /env/NAME     {value}, which is null where it is not set
GET, PUT /note    text that is kept in the database
GET /log/TEXT     prints the text
POST /order/ID    counts the order in the database
GET /download     never ends
GET /socket       accepts a WebSocket, and says nothing
POST /closing     turns keep-alive off
"""
import encodings.idna
import http.server
import json
import os
import signal
import socket
import socketserver
import sys
import threading
import time
import urllib.parse

RELEASE = os.environ.get("CUTOVER_RELEASE")
stopping, closing = threading.Event(), threading.Event()


def redis(*words):
    url = urllib.parse.urlsplit(os.environ["REDIS_URL"])
    with socket.create_connection((url.hostname, url.port), 5) as connection, connection.makefile("rb") as replies:
        for command in (("AUTH", url.password), words):
            parts = [word.encode() for word in command]
            connection.sendall(b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts))
            line = replies.readline().decode().strip()
            if not line or line[0] == "-":
                raise ConnectionError(line)
        if line[0] != "$":
            return line[1:]
        return None if line == "$-1" else replies.read(int(line[1:])).decode()


def is_set(key):
    return "REDIS_URL" in os.environ and redis("GET", key) is not None


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        _, route, rest = (urllib.parse.unquote(url.path).split("/", 2) + [""])[:3]
        time.sleep(int(dict(urllib.parse.parse_qsl(url.query)).get("ms", 0)) / 1000)
        client = self.headers.get("x-forwarded-for", self.client_address[0])
        if FAULT == "sick" or (FAULT == "fragile" and client == VISITOR) or is_set(f"sick:{BUILD}"):
            return self.reply(500, "sick")
        if FAULT == "flaky" and route == "cart":
            return self.reply(500, "flaky")
        if route in ("", "version"):
            return self.reply(200, json.dumps(dict(build=BUILD, version=BUILD, release=RELEASE, host=self.headers["host"])))
        if route == "env":
            return self.reply(200, json.dumps({"value": os.environ.get(rest)}))
        if route == "note":
            return self.reply(200, redis("GET", "note") or "")
        if route == "download":
            return self.download()
        if route == "socket":
            return self.upgrade()
        if route == "log":
            print(rest)
        self.reply(*((200, "ok") if route in ("healthz", "log") else (404, "not found")))

    def do_PUT(self):
        redis("SET", "note", self.rfile.read(int(self.headers["content-length"])).decode())
        self.reply(200, "ok")

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/closing":
            closing.set()
        else:
            redis("HINCRBY", "orders", self.path.split("/")[-1], "1")
        self.reply(200, "ok")

    def download(self):
        self.send_response(200)
        self.send_header("content-length", 2**40)
        self.end_headers()
        while not stopping.wait(0.05):
            self.wfile.write(bytes(8192))

    def upgrade(self):
        self.send_response(101)
        self.send_header("connection", "Upgrade")
        self.send_header("upgrade", "websocket")
        self.end_headers()
        self.rfile.read()
        self.close_connection = True

    def reply(self, status, text):
        self.send_response(status)
        if closing.is_set():
            self.send_header("connection", "close")
        self.send_header("x-version", BUILD)
        self.send_header("content-length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128


def serve():
    if FAULT == "exits":
        print(f"{BUILD} cannot start: the setting SHOP_CURRENCY is missing", file=sys.stderr)
        return 3
    port = 9090 if FAULT == "other-port" else int(os.environ.get("PORT", 8080))
    server = Server(("127.0.0.1" if FAULT == "loopback" else "", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"{BUILD} listens on port {port}")
    run = Run("app")
    run.beat()
    stopping.wait()
    return run.end(0)


class Run:
    """Keeps a record of this process in the database. It has the last sign of life, as a killed process notes no end."""

    def __init__(self, kind):
        self.id = os.urandom(8).hex()
        self.record = dict(kind=kind, build=BUILD, release=RELEASE, startedAt=time.time() * 1000, exitCode=None)

    def beat(self):
        if "REDIS_URL" in os.environ:
            redis("HSET", "runs", self.id, json.dumps({**self.record, "seenAt": time.time() * 1000}))

    def end(self, code):
        self.record["exitCode"] = code
        self.beat()
        print(f"{self.record['kind']} of {BUILD} ends with code {code}")
        return code

    def work_while(self, condition):
        print(f"{self.record['kind']} of {BUILD} starts")
        self.beat()
        while condition() and not stopping.wait(0.1):
            self.beat()


def migrate():
    run = Run("migration")
    ends_at = time.time() + (float(sys.argv[sys.argv.index("--seconds") + 1]) if "--seconds" in sys.argv else 0)
    run.work_while(lambda: time.time() < ends_at or is_set("hold-migrations"))
    if "--fail" in sys.argv or FAULT == "bad-migration":
        print('the column "price" already exists', file=sys.stderr)
        return run.end(4)
    return run.end(143 if stopping.is_set() else 0)


def worker():
    if "--fail" in sys.argv or FAULT == "bad-worker":
        print('there is no queue "mail"', file=sys.stderr)
        return 5
    run = Run("worker")
    run.work_while(lambda: True)
    return run.end(0)


def on_sigterm(*_):
    os.write(1, f"{BUILD} got SIGTERM\n".encode())
    if FAULT != "ignores-sigterm":
        stopping.set()


if __name__ == "__main__":
    with open("/etc/build.json") as file:
        BUILD, FAULT, VISITOR = map(json.load(file).get, ("build", "fault", "visitor"))
    signal.signal(signal.SIGTERM, on_sigterm)
    sys.exit({"serve": serve, "migrate": migrate, "worker": worker}[sys.argv[1]]())
