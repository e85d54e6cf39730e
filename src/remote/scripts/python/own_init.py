"""Finds out whether a container's command leads to an init of the image's own."""
import base64, itertools, json, os, re, tarfile

from docker_api import request

INIT = re.compile(
    r"(/usr)?(/sbin)?/init|(.*/)?(tini(-static)?|dumb-init|catatonit|docker-init|my_init|runit(-init)?|systemd"
    r"|s6-svscan|s6-overlay-suexec|s6-linux-init)"
)
LONGEST_SCRIPT = 256 * 1024
MOST_WORDS = 24
IS_FOLDER = 1 << 31


def locate(container, word):
    """The real path and the size of the file that a command names, or None."""
    config = container["Config"]
    path = dict(one.split("=", 1) for one in config["Env"] or [] if "=" in one).get("PATH")
    folders = [""] if "/" in word else (path or "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin").split(":")
    for folder in folders:
        path = os.path.join(config["WorkingDir"] or "/", folder, word)
        for _ in ("a link", "its target"):
            response = request("HEAD", "containers/%s/archive" % container["Id"], allow=range(400, 600), path=path)
            if not response:
                break
            about = json.loads(base64.b64decode(response.getheader("X-Docker-Container-Path-Stat")))
            if not about["linkTarget"] and not about["mode"] & IS_FOLDER:
                return path, about["size"]
            path = about["linkTarget"] or path


def script_at(container, path, size):
    """The file's content, or "" unless it is text."""
    if size > LONGEST_SCRIPT:
        return ""
    response = request("GET", "containers/%s/archive" % container["Id"], path=path)
    with response, tarfile.open(fileobj=response, mode="r|") as archive:
        file = archive.extractfile(archive.next())
        content = file.read() if file else b""
    return "" if b"\0" in content else content.decode("utf-8", "replace")


def programs_in(command):
    """The words that may name a program or a script, which are more than the first: gosu app ./start.sh."""
    words = re.sub(r"[\x22\x27;&|()]", " ", command).split()
    return [
        word for before, word in zip(["exec"] + words, words)
        if not re.search(r"^-|[$=<>:]", word)
        if before in ("exec", "-c", "--") or "/" in word or word.endswith(".sh") or INIT.fullmatch(word)
    ]


def leads_to_init(container):
    """Follows the command, and the exec lines of the scripts that it names."""
    words = programs_in(" ".join([container["Path"]] + (container["Args"] or [])))
    for word in itertools.islice(words, MOST_WORDS):
        found = locate(container, word)
        if found and (INIT.fullmatch(word) or INIT.fullmatch(found[0])):
            return True
        script = script_at(container, *found).replace("\\\n", " ") if found else ""
        for command in re.findall(r"(?m)^[^#\n]*?(?:\bexec|\bset --)[ \t]+([^#\n]*)", script):
            words += [one for one in programs_in(command) if one not in words]
    return False
