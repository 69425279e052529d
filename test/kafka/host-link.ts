// One process's way to a cluster on loopback, which can be cut while other processes keep theirs.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

const HOST = '127.0.0.1';

/** A broker's address as Kafka's responses hold it: the name, then the port in four bytes. */
const addressOf = (port) => Buffer.concat([Buffer.from(HOST), Buffer.of(0, 0, port >> 8, port & 255)]);

/** A proxy for each broker. Responses name the proxies in place of the brokers, so a client finds no way round. */
export async function startHostLink(brokers: readonly string[]) {
  const sockets = new Set<import('node:net').Socket>();
  const swaps = [];
  let state: 'open' | 'silent' | 'cut' = 'open';

  function pass(client, port) {
    if (state === 'cut') return void client.resetAndDestroy();
    const broker = connect({ port, host: HOST, noDelay: true });
    let rest = Buffer.of();
    client.on('data', (chunk) => broker.write(chunk));
    broker.on('data', (chunk) => {
      rest = Buffer.concat([rest, chunk]);
      while (rest.length >= 4 && rest.length >= 4 + rest.readInt32BE()) {
        const response = rest.subarray(0, 4 + rest.readInt32BE());
        rest = rest.subarray(response.length);
        for (const [from, to] of swaps) while (response.includes(from)) to.copy(response, response.indexOf(from));
        client.write(response);
      }
    });
    for (const [socket, other] of [
      [client, broker],
      [broker, client],
    ]) {
      sockets.add(socket.on('error', () => {}));
      socket.on('close', () => sockets.delete(socket) && other.destroy());
      if (state === 'silent') socket.pause();
    }
  }

  const servers = [];
  for (const port of brokers.map((broker) => Number(broker.split(':')[1]))) {
    const server = createServer({ noDelay: true }, (client) => pass(client, port));
    await once(server.listen(0, HOST), 'listening');
    servers.push(server);
    swaps.push([addressOf(port), addressOf(server.address().port)]);
  }

  const link = {
    brokers: servers.map((server) => `${HOST}:${server.address().port}`),
    /** Ends every connection and turns new ones away. */
    cut() {
      state = 'cut';
      for (const socket of sockets) socket.destroy();
    },
    /** Nothing passes, and what was sent meanwhile arrives late. */
    silence() {
      state = 'silent';
      for (const socket of sockets) socket.pause();
    },
    restore() {
      state = 'open';
      for (const socket of sockets) socket.resume();
    },
    close() {
      link.cut();
      for (const server of servers) server.close();
    },
  };
  return link;
}
