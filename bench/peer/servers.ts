// Guests with Docker that stay, for the tools that deploy in place, and a project folder with root's key to them.
import { execFileSync } from "node:child_process";
import { newProject } from "../support/rig.js";
import type { Stage } from "./stage.js";

const DAEMON_JSON = "/etc/docker/daemon.json";

export async function bootServers(stage: Stage) {
  const bed = await stage.newBed();
  const project = await newProject({ config: null, env: stage.variables });
  const key = project.path("key");
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  // A droplet that is created with a key gets no password.
  bed.nextDisk.hasPassword = false;
  // The bed's mirror of Docker Hub would make Kamal pull on one server before the others.
  const docker = JSON.parse(bed.nextDisk.files[DAEMON_JSON]);
  bed.nextDisk.files[DAEMON_JSON] = JSON.stringify({ ...docker, "registry-mirrors": undefined });
  const userData = `#!/bin/sh\nmkdir -p /root/.ssh\necho '${project.read("key.pub").trim()}' >/root/.ssh/authorized_keys\n`;
  const guests = await Promise.all(Array.from({ length: stage.machines }, () => bed.boot(userData)));
  await Promise.all(guests.map((guest) => guest.booted()));
  const hosts = guests.map((guest) => guest.hosts.public);
  return { project, key, guests, hosts, origins: () => hosts.map((host) => `http://${host}`) };
}
