"""Tells a database's migrations and its schema from data, by the names that frameworks give them."""
import os, re

SOURCE_ENDING = r"\.(rb|py|php|sql|[cm]?[jt]s|exs|go|java|cs)"
SCHEMA_FILE = re.compile(
    r"/(%s)$"
    % "|".join([
        # Rails, Prisma, Laravel, Django, Knex and most others
        r"(\w+_)?(migrate|migrations?)/(.+/)?[^/]+" + SOURCE_ENDING,
        r"([^/]+[-_.])?schema\.(rb|sql|dump)|structure\.sql|schema\.ts|[^/]+\.prisma",
        # Alembic
        r"versions/[^/]+\.py|script\.py\.mako",
        # Drizzle and Flyway
        r"\d{4}_[a-z][^/]*\.sql|meta/_journal\.json|V[\d._]+__[^/]+\.sql",
    ]),
    re.IGNORECASE,
)
# Stock images keep add-ons among their data. The app updates them itself, so their migrations are not the image's.
ADD_ON_FOLDERS = {"node_modules", "vendor", "site-packages", "plugins", "mu-plugins", "themes", "extensions"}


def find_schema_file(folder, path):
    """The first such file in `folder`, which has what the containers see at `path`, by its name there. None if it has none."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(set(folders) - ADD_ON_FOLDERS)
        for name in sorted(files):
            inner = os.path.join(parent, name)[len(folder):]
            if SCHEMA_FILE.search("/" + os.path.basename(path) + inner):
                return path + inner
    return None
