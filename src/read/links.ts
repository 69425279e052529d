/** A URL as written, with the base in force where it stands. */
export interface Reference {
  href: string;
  base: string;
}

/** An absolute URL is left exactly as the publisher wrote it, and so is one that cannot be resolved. */
export function absolute({ href, base }: Reference): string {
  if (/^[a-z][a-z\d+.-]*:/i.test(href)) return href;
  return URL.canParse(href, base) ? new URL(href, base).href : href;
}
