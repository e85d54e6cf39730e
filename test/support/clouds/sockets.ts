import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";

export interface Listener {
  port: number;
  /** Resets every open connection. */
  cut(): void;
  close(): Promise<void>;
}

export async function listen(server: Server, host: string, port = 0): Promise<Listener> {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
  });
  await once(server.listen(port, host), "listening");
  // Resetting a socket that is being shut down leaves its handle open, and Node then spins for ever on its way out.
  const cut = () =>
    sockets.forEach((socket) =>
      socket.destroyed || socket.writableEnded ? socket.destroy() : socket.resetAndDestroy(),
    );
  return {
    port: (server.address() as AddressInfo).port,
    cut,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        sockets.forEach((socket) => socket.destroy());
      }),
  };
}
