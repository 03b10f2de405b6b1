/** Cuts text to a width, and keeps the part of an expression that is its node's own. */

// prettier-ignore
const SIGNS = new Map(Object.entries({
  add: '+', sub: '-', mul: '*', matmul: '@', truediv: '/', floordiv: '//', mod: '%', pow: '**',
  and: '&', or: '|', xor: '^', eq: '==', ne: '!=', lt: '<', le: '<=', gt: '>', ge: '>=',
}));

/** What an operation adds to its first operand: `.sum(0)`, `[i]` or ` @ w`. Else nothing. */
export function ownPart(code: string, op: string): string {
  const sign = SIGNS.get(op);
  const opening = op === 'getitem' ? '[' : sign ? ` ${sign} ` : `.${op}`;
  let depth = 0;
  for (let at = code.length - 1; at > 0; at--) {
    const letter = code.charAt(at);
    depth += Number(')]}'.includes(letter)) - Number('([{'.includes(letter));
    if (depth === 0 && code.startsWith(opening, at)) return code.slice(at);
  }
  return '';
}

/** With an `end`, whole words go from before it, and only then is it cut itself. */
export function shorten(text: string, end: string, fits: (text: string) => boolean): string {
  if (fits(text)) return text;
  if (!end) return cutShort(text, fits);
  const words = text.slice(0, -end.length).match(/[\p{L}\p{N}_]+|./gu) ?? [];
  // A dot beside the ellipsis would read as a part of it.
  const rest = end.startsWith('.') ? `… ${end}` : `…${end}`;
  const least = text.startsWith(' = ') ? ' = '.length : 0;
  for (let count = words.length - 1; count >= least; count--) {
    const start = words.slice(0, count).join('');
    if (!start.endsWith('.') && fits(start + rest)) return start + rest;
  }
  // A short first operand takes no more room than the ellipsis would.
  const isShort = text.length - end.length - least <= 3;
  return cutShort(isShort ? text : text.slice(0, least) + rest, fits);
}

function cutShort(text: string, fits: (text: string) => boolean): string {
  const letters = Array.from(text);
  const cut = (count: number) => `${letters.slice(0, count).join('').trimEnd()}…`;
  let [most, tooMany] = [0, letters.length];
  while (tooMany - most > 1) {
    const count = (most + tooMany) >> 1;
    if (fits(cut(count))) most = count;
    else tooMany = count;
  }
  return cut(most);
}
