import { decodeHTMLStrict } from 'entities/decode';

const HTML_4 = new Set(
  `AElig Aacute Acirc Agrave Alpha Aring Atilde Auml Beta Ccedil Chi Dagger Delta ETH Eacute Ecirc Egrave Epsilon Eta
  Euml Gamma Iacute Icirc Igrave Iota Iuml Kappa Lambda Mu Ntilde Nu OElig Oacute Ocirc Ograve Omega Omicron Oslash
  Otilde Ouml Phi Pi Prime Psi Rho Scaron Sigma THORN Tau Theta Uacute Ucirc Ugrave Upsilon Uuml Xi Yacute Yuml Zeta
  aacute acirc acute aelig agrave alefsym alpha amp and ang aring asymp atilde auml bdquo beta brvbar bull cap
  ccedil cedil cent chi circ clubs cong copy crarr cup curren dArr dagger darr deg delta diams divide eacute ecirc
  egrave empty emsp ensp epsilon equiv eta eth euml euro exist fnof forall frac12 frac14 frac34 frasl gamma ge gt
  hArr harr hearts hellip iacute icirc iexcl igrave image infin int iota iquest isin iuml kappa lArr lambda lang
  laquo larr lceil ldquo le lfloor lowast loz lrm lsaquo lsquo lt macr mdash micro middot minus mu nabla nbsp ndash
  ne ni not notin nsub ntilde nu oacute ocirc oelig ograve oline omega omicron oplus or ordf ordm oslash otilde
  otimes ouml para part permil perp phi pi piv plusmn pound prime prod prop psi quot rArr radic rang raquo rarr
  rceil rdquo real reg rfloor rho rlm rsaquo rsquo sbquo scaron sdot sect shy sigma sigmaf sim spades sub sube sum
  sup sup1 sup2 sup3 supe szlig tau there4 theta thetasym thinsp thorn tilde times trade uArr uacute uarr ucirc
  ugrave uml upsih upsilon uuml weierp xi yacute yen yuml zeta zwj zwnj`.split(/\s+/),
);
/** The two whose meaning HTML 5 changed. */
const CHANGED: Record<string, number> = { lang: 9001, rang: 9002 };

/** Rome turns HTML 4's named entities into numbered ones before it parses, even inside CDATA, where they then stay. */
export function withNumberedEntities(markup: string): string {
  return markup.replace(/&(\w+);/g, (entity, name: string) =>
    HTML_4.has(name) ? `&#${CHANGED[name] ?? decodeHTMLStrict(entity).codePointAt(0)};` : entity,
  );
}

/**
 * Decodes what `withNumberedEntities` leaves; nothing if an entity is unknown. A bare `&` is text. A number is the code
 * point that it says, also from 128 to 159, which the web reads as windows-1252.
 */
export function decodeEntities(text: string): string | undefined {
  let known = true;
  const plain = text.replace(/&(?:#(x[0-9a-fA-F]+|\d+)|([#a-zA-Z0-9]*));/g, (entity, number, name) => {
    if (name === 'apos') return "'";
    const code = Number(`0${number}`);
    known &&= code <= 0x10ffff;
    return known ? String.fromCodePoint(code) : entity;
  });
  return known ? plain : undefined;
}
