/** Reads the magics in a cell's source. */

const LOADS = /^[ \t]*%(?:re)?load_ext[ \t]+inspector\b/m;
const LEADING_MAGICS = /^(?:\s*%%.*(?:\n|$))*/;

export function loadsExtension(source: string): boolean {
  return LOADS.test(source);
}

/** `%%trace` may also stand under another cell magic, such as `%%time`. */
export function isTraced(source: string): boolean {
  return /^\s*%%trace(?:\s|$)/m.test(LEADING_MAGICS.exec(source)?.[0] ?? '');
}

/** The line that best reminds the user of a cell: its last that is not nested in another. */
export function gistOf(source: string): string {
  const lines = source.split('\n').filter((line) => !/^\s*(?:%%|#|[)\]}]|$)/.test(line));
  const lineMagic = lines.findLast((line) => /^\s*%trace\s/.test(line));
  const outer = lines.filter((line) => /^(?!\s|(?:else|elif|except|finally|print)\b)/.test(line));
  return (lineMagic ?? outer.at(-1) ?? lines[0] ?? '').trim();
}
