import { createRedact } from '../config/entry-points.js';

/** A server's URL without its login, the login, and what takes the password out of anything that the server says. */
export function loginOf(given: { url: string; username?: string; password?: string }) {
  const url = new URL(given.url);
  const { username = decodeURIComponent(url.username), password = decodeURIComponent(url.password) } = given;
  // As HTTP's Basic and SMTP's PLAIN and LOGIN send it.
  const sent = [`${username}:${password}`, `\0${username}\0${password}`, password].map((text) =>
    Buffer.from(text).toString('base64'),
  );
  const redact = createRedact(password ? [password, url.password, ...sent] : []);
  url.username = url.password = '';
  return { url: url.href.replace(/\/$/, ''), userInfo: username && `${username}:${password}`, redact };
}
