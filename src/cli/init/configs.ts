// The configs that `init` writes, and their example apps.
import { registryOf } from "./registry.js";
import { render } from "./render.js";
import bootSource from "./templates/cutover-boot.ts.txt" with { type: "text" };
import serverSource from "./templates/cutover-server.mjs.txt" with { type: "text" };
import digitalocean from "./templates/digitalocean.config.ts.mustache" with { type: "text" };
import ec2 from "./templates/ec2.config.ts.mustache" with { type: "text" };
import local from "./templates/local.config.ts.mustache" with { type: "text" };
import app from "./templates/parts/app.ts.mustache" with { type: "text" };

/** The extension makes it a module whatever the project's "type" is. */
export const SERVER_FILE = "cutover-server.mjs";
export const SERVER_SOURCE = serverSource;

export const BOOT_FILE = "cutover-boot.ts";
/** It needs only python3 and systemd, which stock Ubuntu and Amazon Linux 2023 have, so a boot downloads nothing. */
export const BOOT_SOURCE = bootSource;

const CLOUDS = { digitalocean, ec2 };

type Cloud = keyof typeof CLOUDS;

export interface Names {
  app: string;
  environment: string;
}

export interface ServiceChoice {
  image: string;
  domains: string[];
}

/** As a key in an object literal, quoted only where it must be. */
function propertyName(name: string): string {
  return /^[A-Za-z]\w*$/.test(name) ? name : JSON.stringify(name);
}

function renderConfig(template: string, names: Names, values: object): string {
  return render(template, { app: names.app, environment: propertyName(names.environment), ...values }, { app });
}

export function localConfig(names: Names, port: number): string {
  return renderConfig(local, names, { port, serverFile: SERVER_FILE });
}

export function cloudConfig(platform: Cloud, names: Names, isTypeScript: boolean): string {
  // TypeScript wants a file imported by its compiled name, which a config in JavaScript cannot resolve.
  const bootFile = isTypeScript ? BOOT_FILE.replace(/ts$/, "js") : BOOT_FILE;
  return renderConfig(CLOUDS[platform], names, { bootFile });
}

export function serviceConfig(platform: Cloud, names: Names, { image, domains }: ServiceChoice): string {
  const list = domains.map((name) => `"${name}"`).join(", ");
  const service = {
    image,
    imageWithoutTag: image.replace(/:[^/]*$/, ""),
    isPinned: image.includes("@"),
    isOnEcr: registryOf(image).kind === "ecr",
    domain: domains.length > 1 ? `[${list}]` : list,
  };
  return renderConfig(CLOUDS[platform], names, { service });
}
