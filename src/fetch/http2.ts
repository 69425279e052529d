// undici's own HTTP/2 fails a request that a server finishes after GOAWAY, and garbles header bytes beyond ASCII.
import { connect } from 'node:http2';
import type { Socket } from 'node:net';
import type { HttpClient } from './connection.js';

/** An HTTP/2 client on one open socket, which it closes after `keepMs` without a request. */
export function http2ClientOn(socket: Socket, origin: string, keepMs: number): HttpClient {
  const session = connect(origin, { createConnection: () => socket, settings: { enablePush: false } });
  session.on('error', () => socket.destroy()).on('timeout', () => socket.destroy());
  return {
    dispatch({ method, path, headers, body }, handler) {
      const fields: Record<string, string> = { ':method': method, ':path': path };
      for (let at = 0; at < headers.length; at += 2) {
        const [name = '', value = ''] = headers.slice(at, at + 2);
        fields[name.toLowerCase().replace(/^host$/, ':authority')] = value;
      }
      if (body !== undefined) fields['content-length'] = String(Buffer.byteLength(body));
      if (session.closed || session.destroyed)
        return handler.onResponseError(undefined, new Error('other side closed'));
      const stream = session.request(fields, { endStream: body === undefined });
      session.ref();
      session.setTimeout(0);
      let failure: Error | undefined;
      let missingBytes = Infinity;
      stream.on('error', (error) => {
        failure ??= error;
      });
      const failOnThrow = (step: () => void) => {
        try {
          step();
        } catch (error) {
          stream.destroy(error as Error);
        }
      };
      stream.on('response', (head) => {
        missingBytes = Number(head['content-length']) || 0;
        const named = Object.fromEntries(Object.entries(head).filter(([name]) => name !== ':status'));
        failOnThrow(() => handler.onResponseStart(stream, Number(head[':status']), named));
      });
      stream.on('data', (chunk: Buffer) => {
        missingBytes -= chunk.length;
        failOnThrow(() => handler.onResponseData(stream, chunk));
      });
      stream.on('close', () => {
        session.unref();
        session.setTimeout(keepMs);
        if (stream.readableEnded && !stream.rstCode && missingBytes <= 0) handler.onResponseEnd();
        else handler.onResponseError(undefined, failure ?? new Error('the HTTP/2 stream was closed'));
      });
      if (body !== undefined) stream.end(body);
    },
  };
}
