// The parts of undici that are imported by their paths. Its entry point would make it the host's global dispatcher,
// which breaks Node 20's own `fetch`, and would load far more than is used.
declare module 'undici/lib/dispatcher/client.js' {
  export { Client as default } from 'undici';
}

declare module 'undici/lib/web/cookies/parse.js' {
  export { parseCookie as parseSetCookie } from 'undici';
}
