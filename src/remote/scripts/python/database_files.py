"""Recognises the files of databases by their names and their first bytes."""
import re

# An offset, and the bytes that stand there. The size of these files is a multiple of 512, so most other files need not be opened.
PAGED = [
    (0, b"SQLite format 3\0"),
    (8, b"DUCK"),
    (16, b"\xed\xda\x0c\xed"),  # bbolt
    (16, b"\xde\xc0\xef\xbe"),  # LMDB
    (12, b"\x62\x31\x05\x00"),  # Berkeley DB, as a tree
    (12, b"\x61\x15\x06\x00"),  # Berkeley DB, as a hash
    (0, b"\xcf\x9a\x57\x13"),  # GDBM
    (0, b"H:2,"),  # H2
    (0, b"redb\x1a\x0a"),
    (32, b"** This is a LiteDB file **"),
]
# The end of a path, and the start of the content.
NAMED = {
    "-wal": b"\x37\x7f\x06",  # What SQLite has not yet written to the file itself
    ".sqlite": b"",  # An encrypted one has no signature
    ".sqlite3": b"",
    ".rdb": (b"REDIS", b"VALKEY"),
    ".aof": (b"REDIS", b"VALKEY", b"*"),
    "/CURRENT": b"MANIFEST-",  # LevelDB, RocksDB
    "/WiredTiger": b"WiredTiger",  # MongoDB
    "/global/pg_control": b"",
    "/ibdata1": b"",  # MySQL
}
ENDINGS = tuple(NAMED)
CACHES = re.compile(
    r"/(cert[89]|key[34]|secmod)\.db$|/\.(cache|parcel-cache|mypy_cache)/"
    r"|^/var/cache/(apt|debconf|dnf|fontconfig|man|yum)/|^/(var/lib|usr/lib/sysimage)/(dnf|rpm|yum)/"
)


def database_of(path, size, read_start):
    """The path of the database that the file belongs to, or None."""
    if size == 0 or size % 512 and not path.endswith(ENDINGS) or CACHES.search(path):
        return None
    start = read_start()
    if any(start.startswith(signature, offset) for offset, signature in PAGED):
        return path
    if any(path.endswith(ending) and start.startswith(NAMED[ending]) for ending in NAMED):
        return re.sub(r"-wal$", "", path)
