/** How an answer's text is cut up, so that a narrow panel shows what matters most. */
import type { Table } from '../model';

const FIGURE = /^[<>~≈+−-]?\s?(\d[\d.,]*(e[+-]?\d+)?\s?\S{0,7}|nan|inf|–|—|)$/i;
/** After a statement's code: ` (In[3], line 8 in jit(step)/block[7])`, up to the path. */
const LOCATION = /(?<=`) \([^`()]*, line \d+/g;
const LEADING_COLUMNS = ['Statement', 'Input'];

/** Parts at odd positions say where a statement is. */
export function splitLocations(text: string): string[] {
  const parts: string[] = [];
  let from = 0;
  for (const { index } of text.matchAll(LOCATION)) {
    const end = endOfBracket(text, index + 1);
    if (index < from || end === undefined) continue;
    parts.push(text.slice(from, index), text.slice(index, end));
    from = end;
  }
  return [...parts, text.slice(from)];
}

function endOfBracket(text: string, start: number): number | undefined {
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    depth += Number(text[at] === '(') - Number(text[at] === ')');
    if (depth === 0) return at + 1;
  }
  return undefined;
}

export interface Column {
  /** Its place among a row's cells. */
  index: number;
  name: string;
  /** The main one takes the spare width, and in a narrow panel a line of its own. */
  kind: 'main' | 'figure' | 'text';
  letters: number;
}

/** Without the empty ones. The main one is that with the code, or else the first. */
export function columnsOf({ columns, rows }: Pick<Table, 'columns' | 'rows'>): Column[] {
  const filled = columns
    .map((name, index) => ({ name, index, texts: rows.map(({ cells }) => cells[index] ?? '') }))
    .filter(({ texts }) => texts.some(Boolean));
  const leading = filled.findIndex(({ name }) => LEADING_COLUMNS.includes(name));
  const main = Math.max(leading, 0);
  return filled.map(({ name, index, texts }, i) => ({
    ...{ name, index },
    kind: i === main ? 'main' : texts.every((text) => FIGURE.test(text)) ? 'figure' : 'text',
    letters: texts.reduce((most, text) => Math.max(most, text.length), name.length),
  }));
}
