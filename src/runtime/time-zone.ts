/** Only names that Intl accepts get in, and in one case, so this stays small. */
const formats = new Map<string, Intl.DateTimeFormat>();

/** How many milliseconds a zone's clocks are ahead of UTC at an instant. Throws for a name that is no IANA zone. */
export function offsetAt(zone: string, instant: number): number {
  const timeZone = zone.toLowerCase();
  const format = formats.get(timeZone) ?? new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  formats.set(timeZone, format);
  const [, sign = '+', hours = 0, minutes = 0] = /GMT(\D)(\d+):(\d+)/.exec(format.format(instant)) ?? [];
  return (sign === '+' ? 1 : -1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}
