// Making a container with Docker's init as its first process, which passes signals on and reaps orphans.
import { python } from "./python.js";

/** A container with this label set to "false" gets no init. */
export const INIT_LABEL = "cutover.init";

/**
 * An image's own init may refuse to run unless it is process 1, as s6-overlay does. An image's files can be read only through a
 * container, so one is made with an init, and made again without if that turns out to be wrong.
 */
const PROGRAM = String.raw`
import base64, itertools, tarfile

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
    """Empty unless the file is text."""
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

def main(name):
    settings = json.loads(sys.stdin.buffer.read())

    def create(has_init):
        settings["HostConfig"]["Init"] = has_init
        request("POST", "containers/create", settings, name=name).read()

    is_wanted = settings["Labels"].get("${INIT_LABEL}") != "false"
    if not is_wanted or "docker-init" not in [part["Name"] for part in get("version").get("Components", [])]:
        return create(False)
    create(True)
    container = get("containers/%s/json" % name)
    # Without an init, Docker refuses to start a command that is missing, which is clearer than a container that exits.
    if not locate(container, container["Path"]) or leads_to_init(container):
        request("DELETE", "containers/" + name, v=1)
        create(False)
`;

/** A line of a script that takes the container's settings on standard input. */
export function createWithInit(name: string): string {
  return python(PROGRAM, name);
}
