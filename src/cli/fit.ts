// Makes text fit the width of a terminal.
import measure from 'string-width';

let segmenter: Intl.Segmenter | undefined;

/** The library is quick only for ASCII, which a cut text is not. */
export const stringWidth = (text: string): number => measure(text.replaceAll('…', '.'));

export function cut(text: string, width: number): string {
  if (stringWidth(text) <= width) return text;
  segmenter ??= new Intl.Segmenter();
  let [kept, used] = ['', 1];
  for (const { segment } of segmenter.segment(text)) {
    used += stringWidth(segment);
    if (used > width) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** Breaks between words, so a URL stays whole. Further lines are indented: no quoted text can pass for a line of ours. */
export function wrap(text: string, width: number | undefined, indent: string): string {
  if (!width) return text;
  let used = 0;
  return text.replace(/( *)([^ ]+)|( +)/g, (whole, _, word = '') => {
    const breaks = word && used > indent.length && used + stringWidth(whole) > width;
    used = breaks ? indent.length + stringWidth(word) : used + stringWidth(whole);
    return breaks ? `\n${indent}${word}` : whole;
  });
}

/** The text around these places, which are in order, as much of it as fits. */
function around(text: string, places: number[], width: number): string {
  function within(reach: number): string {
    let [kept, end] = ['', 0];
    for (const place of places) {
      if (place - reach > end) kept += '…';
      kept += text.slice(Math.max(end, place - reach), place + reach + 1);
      end = place + reach + 1;
    }
    return kept;
  }
  let reach = 0;
  for (let step = 128; step >= 1; step /= 2) if (within(reach + step).length <= width) reach += step;
  return within(reach);
}

/** Shortens each URL of a column that is too wide. It keeps its two ends, and the places where others part from it. */
export function cutUrls(column: readonly string[], width: number): Map<string, string> {
  const short = new Map<string, string>();
  const urls = [...new Set(column.filter((cell) => /^https?:\S+$/.test(cell)))].sort();
  const groups = urls.some((url) => url.length > width) ? [{ urls, forks: [] as number[] }] : [];
  for (const { urls, forks } of groups) {
    const [first, last] = [urls[0], urls.at(-1)] as [string, string];
    if (first === last) {
      const text = first.replace(/^https:\/\//, '');
      const start = first.length - text.length;
      const places = [start, ...forks, first.length - 1].map((at) => Math.max(0, at - start));
      if (first.length > width) short.set(first, around(text, places, width));
      continue;
    }
    let fork = 0;
    while (first[fork] === last[fork]) fork++;
    for (let from = 0, to = 1; from < urls.length; to++) {
      if (to < urls.length && urls[to]?.[fork] === urls[from]?.[fork]) continue;
      groups.push({ urls: urls.slice(from, to), forks: [...forks, fork] });
      from = to;
    }
  }
  return short;
}
