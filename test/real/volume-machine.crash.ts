// The volume on a machine: what its containers see, reboots, letting go, and carrying files over.
import { until } from "../support/until.js";
import { GROWS_WHILE_MOUNTED, GROWTH } from "./bed/growth.js";
import { useBed } from "./bed/use-bed.js";
import { DISK, useMachines } from "./volume-machines.js";

const bed = useBed("digitalocean");
const boot = useMachines(bed);

const ODD = "/srv/a, b:'é$x\"";
const SQLITE = "(printf 'SQLite format 3\\0'; head -c 4080 /dev/zero)";
const onVolume = (...paths: string[]) => ({ paths, rehearses: false });
const asNew = (...paths: string[]) => ({ ...onVolume(...paths), newPaths: paths });
const failure = (code: string, words: string) => ({ code, message: expect.stringContaining(words) });
const waits = (machine) => expect(machine.visit(700)).rejects.toThrow("aborted");

async function holder(image = {}, paths = ["/data"], keys = {}) {
  const [machine, volume] = [await boot(), bed.addVolume()];
  await machine.start(image, onVolume(...paths), keys);
  volume.attach(machine.guest);
  await machine.mount(volume, true);
  return { machine, volume };
}

describe.each(["current", "debian-12"] as const)("on %s", (system) => {
  beforeEach(() => void (bed.nextDisk.system = system));

  test("a rehearsal's writes are dropped, the image seeds the volume once, and all containers share it", async () => {
    const [machine, volume] = [await boot(), bed.addVolume()];
    const files = `mkdir -p data/sub real; ln -s /real linked; echo seed >data/a; ln data/a data/hard; ln -s /etc/x data/link
      chown -hR 1000:1001 data; chmod 2750 data; chmod 640 data/a; echo own >data/roots; chown 7:8 data/roots`;
    const image = { user: "shop", volumes: ["/data", "/data/sub/deep/", "/linked/in"], files };
    const paths = ["/data", ODD, "/linked"];
    const migrate = ["sh", "-c", "echo migration >>/data/a"];
    await machine.start(image, { paths, rehearses: true }, { migrate });
    await machine.answers();
    await machine.inside("app", "echo rehearsal >>/data/a");
    expect((await machine.condition()).fault).toBeNull();
    await expect(machine.migrate()).rejects.toMatchObject(failure("volume-failed", "not mounted"));

    expect(await machine.letGo()).toEqual([]);
    await machine.guest.exec("test ! -e /var/lib/cutover-scratch; ! docker start cutover-app");
    await waits(machine);
    await expect(machine.startApp()).rejects.toMatchObject(failure("volume-failed", "not mounted"));
    await expect(machine.exec("true")).rejects.toMatchObject(failure("volume-failed", "not mounted"));
    expect([await machine.whyNotReady(), (await machine.condition()).fault]).toEqual([null, null]);
    expect(await machine.holdings()).toEqual({ volumes: [], databases: [], commands: 0 });
    expect(await machine.logs()).toContain("==> app <==");

    volume.attach(machine.guest);
    await machine.mount(volume, true);
    expect((await machine.migrate()).exitCode).toBe(0);
    await machine.mount(volume, true);
    const visitor = machine.visit(60_000);
    await machine.serve();
    expect((await visitor).status).toBe(200);
    await machine.inside(
      "app",
      `echo app >>/data/a; echo 1 >/data/sub/deep/b; ${SQLITE} >/data/db; ${SQLITE} >/dev/shm/x`,
    );
    await machine.inside("worker-jobs", "echo worker >>/data/a; cd /srv/*; echo 2 >c; echo 3 >/linked/in/d");
    expect(await machine.exec("cat /data/hard /data/sub/deep/b /srv/*/c /real/in/d; ls -A /srv/*")).toBe(
      "seed\nmigration\napp\nworker\n1\n2\n3\nc\n",
    );
    expect(await machine.exec("cd /data; stat -c '%u:%g %a %N' . a roots link")).toBe(
      "1000:1001 2750 .\n1000:1001 640 a\n7:8 644 roots\n1000:1001 777 'link' -> '/etc/x'\n",
    );
    expect(await machine.guest.exec(`docker volume ls -q; cat ${DISK}/paths/*/files/sub/deep/b`)).toBe("1\n");
    expect(await machine.holdings()).toEqual({ volumes: [], databases: [], commands: 0 });
    await expect(machine.start(null, { paths, rehearses: true })).rejects.toMatchObject(
      failure("volume-failed", "scratch"),
    );
    expect(await machine.running()).toEqual(["app", "worker-jobs"]);
  });

  test("the holder serves again after a reboot, and without the volume no reboot starts the app", async () => {
    const { machine, volume } = await holder();
    const { guest } = machine;
    await machine.serve();
    await machine.inside("app", "echo kept >/data/a");
    await machine.flush();

    await guest.powerOff();
    guest.powerOn();
    await machine.answers();
    await until("the worker runs", async () => (await machine.running()).length === 2);
    await machine.rebooted();
    expect(await machine.inside("worker-jobs", "cat /data/a")).toBe("kept\n");
    await machine.setWorkers(false);
    await guest.exec("systemctl restart docker");
    await machine.answers();

    await guest.powerOff();
    volume.detach();
    guest.powerOn();
    await machine.rebooted();
    const fault = await until("it gives up waiting", async () => (await machine.condition()).fault);
    expect(fault).toMatchObject({ ...failure("volume-failed", "its device is not attached"), isOutside: true });
    expect(await machine.running()).toEqual([]);
    volume.attach(guest);
    await machine.answers();
    expect([await machine.running(), await machine.inside("app", "cat /data/a")]).toEqual([["app"], "kept\n"]);

    // Docker does not count a container as stopped if it could not start.
    await machine.setWorkers(true);
    await guest.powerOff();
    volume.detach();
    guest.powerOn();
    await machine.rebooted();
    await guest.exec("docker ps");
    await machine.letGo();
    volume.attach(guest);
    await guest.reboot();
    await machine.rebooted();
    await until(
      "the unit has ended",
      async () => (await guest.attempt("docker ps; systemctl is-active cutover-volume")).code,
    );
    expect([await machine.running(), bed.cloud.takeBreaches()]).toEqual([[], []]);
    await guest.exec(`! mountpoint ${DISK}`);
    await machine.mount(volume);
    await guest.exec("systemctl restart docker");
    expect(await machine.running()).toEqual([]);
    await machine.serve();
    await guest.reboot();
    await machine.answers();
    await until("the worker runs", async () => (await machine.running()).length === 2);
  });

  test("what blue's app and worker have written is carried over whole, also from a blue that has let go of other paths", async () => {
    const [blue, green, volume] = [await boot(), await boot(), bed.addVolume()];
    const files =
      "mkdir -p up var/db; echo old >up/shipped; echo old >up/gone; echo old >up/edited; chown -R 1000:1001 up var/db";
    const image = { user: "shop", volumes: ["/var/db"], files };
    const added = ["/up", "/var/db", "/new"];
    await blue.start(image, onVolume("/data"));
    volume.attach(blue.guest);
    await blue.mount(volume, true);
    await blue.serve();
    await blue.inside(
      "app",
      "echo 1 >/data/a; rm /up/gone; head -c 40000000 /dev/urandom >/var/db/x; echo wal >/var/db/x-wal",
    );
    await blue.inside("app", "cd /up; mkdir -m 700 'é d'; echo app >'é d/-a'; ln -s /nowhere link; echo same >both");
    await blue.inside(
      "worker-jobs",
      "cd /up; mkdir -p w/empty 'é d'; echo worker >'é d/-b'; echo new >edited; echo same >both",
    );
    const sum = await blue.inside("app", "md5sum /var/db/x");
    await green.start(
      { ...image, user: "other", files: `${files}; mkdir new; echo seed >new/a` },
      onVolume("/data", ...added),
    );
    const handOver = async (from, to) => {
      await from.letGo();
      volume.detach();
      volume.attach(to.guest);
      await to.mount(volume);
    };

    await handOver(blue, green);
    await expect(green.carryFrom(blue, added, AbortSignal.timeout(600))).rejects.toThrow();
    await green.carryFrom(blue, added);

    // Going back, and blue's visitors write more.
    await handOver(green, blue);
    await blue.serve();
    await blue.inside("app", "echo 2 >>/data/a; echo later >>/var/db/x-wal");
    await handOver(blue, green);
    await green.carryFrom(blue, added);
    await green.exec("echo migrated >>/var/db/x-wal");
    await green.carryFrom(blue, added);
    await green.serve();
    await green.carryFrom(blue, added);

    expect(await green.inside("app", "md5sum /var/db/x")).toBe(sum);
    expect(await green.inside("app", "cat /data/a /var/db/x-wal /new/a /up/edited /up/é*/-?")).toBe(
      "1\n2\nwal\nlater\nmigrated\nseed\nnew\napp\nworker\n",
    );
    expect(
      await green.inside(
        "app",
        "cd /up; find . | sort | tr '\\n' ,; stat -c '%u:%g %a' é*; find . /data ! -user other",
      ),
    ).toBe(".,./both,./edited,./link,./shipped,./w,./w/empty,./é d,./é d/-a,./é d/-b,2000:2001 700\n");

    // Once green's visitors have written, blue's copy is out of date, and blue needs the volume at those paths too.
    await green.letGo();
    await green.start(null, onVolume("/data", ...added));
    await green.mount(volume);
    await expect(green.carryFrom(blue, added)).rejects.toMatchObject(
      failure("volume-refused", "already has data at /up"),
    );
    await green.letGo();
    volume.detach();
    volume.attach(blue.guest);
    await blue.start(null, onVolume("/data", ...added));
    await blue.mount(volume);
    await blue.startApp();
    expect([await blue.running(), await blue.inside("app", "cd /var/db; echo back >>x-wal; cat x-wal")]).toEqual([
      ["app"],
      "wal\nlater\nmigrated\nback\n",
    ]);
  });
});

test("only an empty device that may be formatted is formatted, and a damaged one is left alone", async () => {
  const [machine, volume] = [await boot(), bed.addVolume()];
  const [{ guest }, [device]] = [machine, volume.devices];
  await machine.start({}, onVolume("/data"));
  expect(await guest.exec("readlink /etc/udev/rules.d/99-digitalocean-automount.rules")).toBe("/dev/null\n");
  volume.attach(guest);
  const refuses = async (mayFormat: boolean, words: string) => {
    const start = () => guest.exec(`head -c 1M ${device} | md5sum`);
    const before = await start();
    await expect(machine.mount(volume, mayFormat)).rejects.toMatchObject(failure("volume-failed", words));
    expect(await start()).toBe(before);
  };

  await refuses(false, "no file system");
  await guest.exec(
    "printf '#!/bin/sh\\necho error >&2; exit 2\\n' >/usr/local/sbin/blkid; chmod +x /usr/local/sbin/blkid",
  );
  await refuses(true, "cannot be probed");
  await guest.exec(`rm /usr/local/sbin/blkid; mkswap ${device}`);
  await refuses(true, "holds swap");

  await guest.exec(`wipefs -a ${device}`);
  await machine.mount(volume, true);
  await machine.exec("echo kept >/data/a");
  await machine.letGo();
  const features = await guest.exec(`dumpe2fs -h ${device} | grep 'Filesystem features'`);
  expect([features.includes("has_journal"), features.includes("orphan_file")]).toEqual([true, false]);
  await guest.exec(`mount ${device} /mnt; mkdir -p /mnt/staging/new/files`);
  await machine.mount(volume, true);
  expect(await machine.exec("cat /data/a")).toBe("kept\n");

  await machine.letGo();
  await guest.exec(`debugfs -w -R 'clri <2>' ${device}; debugfs -w -R 'ssv state 2' ${device}`);
  await expect(machine.mount(volume, true)).rejects.toMatchObject(failure("volume-failed", "damage"));
});

test("letting go ends whatever keeps the volume busy, also with Docker down, a full disk or no containers", async () => {
  const { machine, volume } = await holder({}, ["/data"], { migrate: ["sleep", "600"] });
  const [{ guest }, [device]] = [machine, volume.devices];
  const isFree = () => {
    volume.detach();
    expect(bed.cloud.takeBreaches()).toEqual([]);
    volume.attach(guest);
  };
  await machine.serve();
  const [migration, command] = [machine.migrate(), machine.exec("trap '' TERM; touch /data/begun; sleep 600")];
  await until("both run", async () => (await machine.running()).length === 4);
  await guest.exec(`
    until [ -e ${DISK}/paths/*/files/begun ]; do sleep 0.1; done
    docker create --name cutover-exec-new --entrypoint sleep caddy:2 600
    mkdir '/mnt/by udev'; mount ${device} '/mnt/by udev'
    systemd-run --unit stray-1 sh -c "trap '' TERM; cd ${DISK}; exec sleep 600"
    systemd-run --unit stray-2 unshare --mount sleep 600
    systemd-run --unit stray-3 sh -c 'exec sleep 600 <${device}'`);

  expect(await machine.letGo()).toEqual([
    expect.objectContaining({ role: "exec", name: "exec" }),
    expect.objectContaining({ role: "exec", name: "exec" }),
    { role: "migration", name: "migration", wasKilled: false },
  ]);
  expect([(await migration).wasCutShort, await command]).toEqual([true, "exit 137"]);
  await guest.exec("! systemctl is-active stray-1 stray-2 stray-3 && ! docker start cutover-exec-new");
  isFree();

  await machine.mount(volume);
  await machine.serve();
  await guest.exec(
    "mkdir -p /run/systemd/system/docker.service.d; printf '[Service]\\nRestart=no\\n' >/run/systemd/system/docker.service.d/down.conf; systemctl daemon-reload; systemctl kill --kill-whom=main -s KILL docker",
  );
  guest.disk.leaveFree(0);
  await machine.letGo();
  guest.disk.leaveFree(500);
  isFree();
  expect(await machine.whyNotReady()).toContain("Docker");
  await guest.exec("systemctl start docker");
  await machine.mount(volume);
  await machine.serve();

  await guest.exec("docker rm -f cutover-app cutover-worker-jobs");
  await machine.letGo();
  isFree();
  expect(await machine.whyNotReady()).toContain("removed");
  const visitor = machine.visit();
  await machine.turnAway();
  expect((await visitor).status).toBe(503);
});

test(`under a running app, the file system on a larger volume ${GROWTH}`, async () => {
  const { machine, volume } = await holder();
  await machine.serve();
  await machine.inside("app", "echo kept >/data/a");

  // The machine may see the new size only some time after the cloud has reported it.
  const growing = machine.grow(2).catch((error) => error);
  await until(
    "it waits for the size",
    async () => (await machine.guest.attempt("! flock -n /run/cutover.lock true")).code === 0,
  );
  volume.resize(2);

  const refusal = expect.objectContaining({
    ...failure("volume-failed", "resize2fs"),
    diagnostics: expect.stringMatching(
      /on-line resizing required[^]*Permission denied|Permission denied[^]*on-line resizing required/,
    ),
  });
  expect(await growing).toEqual(GROWS_WHILE_MOUNTED ? undefined : refusal);
  const mebibytes = Number(await machine.guest.exec(`df --output=size -m ${DISK} | tail -1`));
  expect([mebibytes > 1900, await machine.running()]).toEqual([GROWS_WHILE_MOUNTED, ["app", "worker-jobs"]]);
  await machine.letGo();
  await machine.guest.exec(`e2fsck -fn ${volume.devices[0]}`);
  await machine.mount(volume);
  expect(await machine.exec("cat /data/a")).toBe("kept\n");
});

test("a path that would hide the image's program is refused, and one that is its working folder alone is not", async () => {
  const machine = await boot();
  const files =
    "mkdir -p srv/shop/lib srv/empty; ln -s srv/shop linked; echo code >srv/shop/lib/main; touch srv/empty/.keep";
  const start = (image: object, path: string) => machine.start({ files, ...image }, onVolume(path));

  for (const [image, path] of [
    [{ workingDir: "/srv/shop" }, "/srv/shop"],
    [{ workingDir: "/linked" }, "/srv"],
    [{ command: ["sh", "/srv/shop/lib/main"] }, "/linked"],
    [{ workingDir: "/srv", command: ["shop/lib/main"] }, "/srv/shop/lib"],
  ] as const)
    await expect(start(image, path)).rejects.toMatchObject({
      ...failure("volume-refused", "would hide"),
      outcome: "rejected",
    });

  await start({ workingDir: "/srv/shop" }, "/srv/shop/storage");
  await start({ workingDir: "/srv/empty" }, "/srv/empty");
  await start({ workingDir: "/srv/shop", volumes: ["/srv/shop"] }, "/srv/shop");
  await start({ command: ["app", "--config", "/srv/shop/lib/main"] }, "/srv/shop");
});

test("a new path that would hide the image's migrations is refused, and one that the volume has already is not", async () => {
  const machine = await boot();
  const files = "mkdir -p rails/db/migrate rails/storage; echo up >rails/db/migrate/1_users.rb";

  await expect(machine.start({ files }, asNew("/rails/db"))).rejects.toMatchObject({
    ...failure("volume-refused", "/rails/db/migrate/1_users.rb"),
    outcome: "rejected",
  });
  await machine.start(null, { ...onVolume("/rails/db", "/rails/storage"), newPaths: ["/rails/storage"] });
});

describe("a volume that goes between two releases", () => {
  async function pair() {
    const [one, other, volume] = [await boot(), await boot(), bed.addVolume()];
    volume.attach(one.guest);
    const handOver = async (from, to) => {
      await from.letGo();
      volume.detach();
      volume.attach(to.guest);
      await to.mount(volume);
    };
    return { one, other, volume, handOver };
  }

  test("is seeded again after a failed deploy, but not for the same release or at a path that the journal keeps", async () => {
    const { one: broken, other: mended, volume, handOver } = await pair();
    const image = (word: string) => ({ files: `mkdir data kept; echo ${word} | tee data/a >kept/a` });
    await broken.start(image("broken"), asNew("/data", "/kept"));
    await broken.mount(volume, true);
    await broken.exec("echo migrated >>/data/a");
    await handOver(broken, broken);
    expect(await broken.exec("cat /data/a")).toBe("broken\nmigrated\n");

    await mended.start(image("mended"), { ...onVolume("/data", "/kept"), newPaths: ["/data"] });
    await handOver(broken, mended);
    expect(await mended.exec("cat /data/a /kept/a")).toBe("mended\nbroken\n");

    await mended.admit();
    await handOver(mended, broken);
    expect(await broken.exec("cat /data/a")).toBe("mended\n");
  });

  test("is refused by a release that lacks a path with data, unless that release has served before", async () => {
    const { one: blue, other: green, volume, handOver } = await pair();
    await blue.start({}, onVolume("/app/my-data"));
    await blue.mount(volume, true);
    await blue.admit();
    await green.start({}, onVolume("/uploads"));

    await expect(handOver(blue, green)).rejects.toMatchObject({
      ...failure("volume-refused", "data at /app/my-data"),
      hint: expect.stringContaining("service.volume.paths"),
    });
    await green.start(null, onVolume("/app/my-data", "/uploads"));
    await green.mount(volume);
    await green.admit();
    await handOver(green, blue);
  });

  test("needs room for only one copy when the files are carried over again", async () => {
    const { one: green, other: blue, volume } = await pair();
    await green.start({}, asNew("/data"));
    await green.mount(volume, true);
    await blue.start({ files: "mkdir data" });
    await blue.inside("app", "head -c 10000000 /dev/urandom >/data/big");
    await blue.letGo();
    await green.carryFrom(blue, ["/data"]);
    await green.guest.exec(`fallocate -l $(($(df --output=avail -k ${DISK} | tail -1) - 2000))k ${DISK}/filler
      while fallocate -l 1M "$(mktemp -u ${DISK}/filler.XXXXXXXX)"; do :; done; rm ${DISK}/reserve`);

    await blue.startApp();
    await blue.inside("app", "echo later >/data/a");
    await blue.letGo();
    await green.carryFrom(blue, ["/data"]);
    expect(await green.exec("cat /data/a; wc -c </data/big")).toBe("later\n10000000\n");
  });
});

test("a volume that has become read-only is a fault, until it is mounted again", async () => {
  const { machine, volume } = await holder();
  await machine.serve();
  await machine.guest.exec(`mount -o remount,ro ${DISK}`);
  expect((await machine.condition()).fault).toMatchObject(failure("volume-failed", "read-only"));

  await machine.mount(volume);
  await machine.serve();
  await machine.inside("app", "echo written >/data/a");
  expect((await machine.condition()).fault).toBeNull();
});

test("a changed USER gets the files, and so does its rollback", async () => {
  const { machine, volume } = await holder({ files: "mkdir data; chown 999:999 data" });
  await machine.exec("cd /data; touch a b; chown 999:999 a; chown 7:7 b");
  for (const [image, owner] of [
    [{ user: "shop:staff" }, "1000:50"],
    [{ user: "2000" }, "2000:2001"],
    [{ user: "3000:3001" }, "3000:3001"],
    [{ files: "mkdir data; chown 999:999 data" }, "999:999"],
  ] as const) {
    await machine.start(image, onVolume("/data"));
    await machine.mount(volume);
    expect(await machine.exec("cd /data; touch a; stat -c %u:%g . a b")).toBe(`${owner}\n${owner}\n7:7\n`);
  }
  await expect(machine.start({ files: "touch data" }, onVolume("/data/x"))).rejects.toMatchObject({
    ...failure("volume-refused", "a file at /data"),
    outcome: "rejected",
  });
  await expect(machine.start({ user: "nobody" }, onVolume("/data"))).rejects.toMatchObject(
    failure("volume-refused", "nobody"),
  );

  await machine.start({}, onVolume("/data"));
  await machine.mount(volume);
  await machine.exec("ln -s /etc /data/sub");
  await machine.start({ volumes: ["/data/sub"] }, onVolume("/data"));
  await expect(machine.mount(volume)).rejects.toMatchObject(failure("volume-refused", "no folder on the volume"));
});

test("a volume that an app has filled as root can still go to an image with another user", async () => {
  const { machine, volume } = await holder();
  await machine.exec("echo kept >/data/a");
  // Each smaller file takes what the larger ones could not, down to the last block.
  await machine.guest.exec(`cd ${DISK}/paths/*/files
    for size in 64M 1M 4k; do while fallocate -l $size "$(mktemp -u ./filler.XXXXXXXX)"; do :; done; done
    ! echo more >late`);
  await machine.start({ user: "shop" }, onVolume("/data"));
  await machine.mount(volume);
  await machine.start({ user: "other" }, onVolume("/data"));
  await machine.mount(volume);
  await machine.serve();
  expect(await machine.inside("app", "cat /data/a")).toBe("kept\n");
});

test("a conflict or a full volume stops the carrying over, and a reboot in a rehearsal is the machine's fault", async () => {
  const [blue, { machine: green }] = [await boot(), await holder({ files: "mkdir data; echo seed >data/a" })];
  await blue.start({ files: "mkdir data; echo shipped >data/db" });
  await blue.setWorkers(true);
  await blue.inside("app", "echo app >/data/db; head -c 30000000 /dev/urandom >/data/big");
  await blue.inside("worker-jobs", "echo worker >/data/db-wal");
  await expect(green.carryFrom(blue, ["/data"])).rejects.toMatchObject(failure("volume-failed", "still run"));
  await blue.letGo();
  await expect(green.carryFrom(blue, ["/data"])).rejects.toMatchObject({
    code: "volume-refused",
    diagnostics: expect.stringContaining("/data/db-wal"),
  });

  await blue.startApp();
  await blue.setWorkers(true);
  await blue.answers();
  await blue.inside("worker-jobs", "rm /data/db-wal");
  await blue.letGo();
  await green.guest.exec(`fallocate -l $(($(df --output=avail -k ${DISK} | tail -1) - 2000))k ${DISK}/filler`);
  await expect(green.carryFrom(blue, ["/data"])).rejects.toMatchObject(failure("disk-full", "the volume is full"));
  expect(await green.exec("ls /data")).toBe("a\n");
  expect((await green.condition()).fault).toMatchObject({ code: "disk-full", isOutside: true });
  await green.guest.exec(`rm ${DISK}/filler`);
  await green.carryFrom(blue, ["/data"]);
  expect(await green.exec("ls /data")).toBe("big\ndb\n");

  await blue.start(null, { paths: ["/data"], rehearses: true });
  await blue.guest.reboot();
  await blue.rebooted();
  const fault = await until("it has a fault", async () => (await blue.condition()).fault);
  expect([fault, await blue.running()]).toMatchObject([
    { ...failure("volume-failed", "scratch"), isOutside: true },
    [],
  ]);
});
