// Shows that reading grows in line with a document's size: `npm run build && node bench/size.mjs`.
// Each case runs in a process of its own, so that its peak memory is its own.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const MB = 1e6;
const SIZES = [5, 20, 50];
const RUNS = 3;
const HTML = '<p>The tide at the café on the north pier is expected to reach the upper steps.</p>'.repeat(8);
const ESCAPED = HTML.replaceAll('<', '&lt;').replaceAll('>', '&gt;');

const rss = {
  head: '<rss version="2.0"><channel><title>Tides</title>',
  item: (n) =>
    `<item><title>Tide ${n}</title><link>https://example.org/${n}</link><guid>tide-${n}</guid><category>Sea</category>` +
    `<pubDate>Mon, 02 Mar 2026 08:00:00 GMT</pubDate><description>${ESCAPED}</description></item>\n`,
  tail: '</channel></rss>',
};
const FORMATS = {
  RSS: rss,
  'RSS, windows-1252': { ...rss, head: `<?xml version="1.0" encoding="windows-1252"?>${rss.head}`, encoding: 'latin1' },
  Atom: {
    head: '<feed xmlns="http://www.w3.org/2005/Atom"><title>Tides</title>',
    item: (n) =>
      `<entry><title>Tide ${n}</title><link href="/${n}"/><id>tide-${n}</id><category term="Sea"/>` +
      `<updated>2026-03-02T08:00:00Z</updated><content type="html"><![CDATA[${HTML}]]></content></entry>\n`,
    tail: '</feed>',
  },
  'JSON Feed': {
    head: '{"version":"https://jsonfeed.org/version/1.1","title":"Tides","items":[',
    item: (n) =>
      `${n > 0 ? ',' : ''}{"id":"tide-${n}","title":"Tide ${n}","url":"https://example.org/${n}","tags":["Sea"],` +
      `"date_published":"2026-03-02T08:00:00Z","content_html":"${HTML}"}`,
    tail: ']}',
  },
};

/** Written straight into one buffer, so that making the document leaves no peak of its own. */
function documentOf({ head, item, tail, encoding = 'utf8' }, size) {
  const bytes = Buffer.alloc(size + 4096);
  let length = bytes.write(head, encoding);
  let count = 0;
  while (length < size) length += bytes.write(item(count++), length, encoding);
  length += bytes.write(tail, length, encoding);
  return { bytes: bytes.subarray(0, length), count };
}

async function measure(format, megabytes) {
  const { readFeed } = await import('../build/read/index.js');
  const options = { baseUrl: 'https://example.org/feed', maxBytes: 64 * MB };
  // Compiling the code would otherwise be most of the small case.
  for (let run = 0; run < 20; run++) await readFeed(documentOf(FORMATS[format], MB / 5).bytes, options);
  const { bytes, count } = documentOf(FORMATS[format], megabytes * MB);

  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  await sleep(5);

  const [resident, cpu] = [process.memoryUsage.rss(), process.cpuUsage()];
  const { items } = await readFeed(bytes, options);
  const { user, system } = process.cpuUsage(cpu);
  await sleep(5);
  assert.equal(items.filter((item) => item.fields.date).length, count);
  return {
    cpuMs: (user + system) / 1000,
    memoryMb: (process.resourceUsage().maxRSS * 1024 - resident) / MB,
    delayMs: delay.percentile(99) / 1e6,
  };
}

function medianOf(format, megabytes) {
  const command = [fileURLToPath(import.meta.url), format, String(megabytes)];
  const runs = Array.from({ length: RUNS }, () => JSON.parse(execFileSync(process.execPath, command)));
  const median = (key) => runs.map((run) => run[key]).sort((a, b) => a - b)[Math.floor(RUNS / 2)];
  return Object.fromEntries(Object.keys(runs[0]).map((key) => [key, median(key)]));
}

if (process.argv[2]) {
  console.log(JSON.stringify(await measure(process.argv[2], Number(process.argv[3]))));
} else {
  const rounded = (value) => Number(value.toFixed(1));
  const rows = Object.keys(FORMATS).map((format) => {
    const [small, middle, large] = SIZES.map((megabytes) => medianOf(format, megabytes));
    const row = {
      'CPU ms, 5 MB': rounded(small.cpuMs),
      'CPU ms, 50 MB': rounded(large.cpuMs),
      'CPU ratio': rounded(large.cpuMs / small.cpuMs),
      'Peak MB, 5 MB': rounded(small.memoryMb),
      'Peak MB, 50 MB': rounded(large.memoryMb),
      'Memory ratio': rounded(large.memoryMb / small.memoryMb),
      'Delay p99 ms, 20 MB': rounded(middle.delayMs),
    };
    return [format, row];
  });
  console.log(`Median of ${RUNS} runs. Growth in line with size is a ratio of 10.`);
  console.table(Object.fromEntries(rows));
}
