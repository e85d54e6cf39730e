// Import this file with `import()`: undici is large, and commands that send no request must not wait for it.
export { Agent, Client, EnvHttpProxyAgent } from "undici";
