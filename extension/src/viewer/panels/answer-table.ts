/** A table of an answer. A row leads to its statement. */
import { isAt } from '../answers/places';
import { element, prose, setAttributes } from '../dom';
import type { Place, Table } from '../model';
import type { Sheet } from './answer';

const FIGURE = /^[<>~≈+−-]?\s?(\d[\d.,]*(e[+-]?\d+)?\s?\S{0,7}|nan|inf|–|—|)$/i;

export function tableSheet(table: Table, go: (place: Place) => void): Sheet {
  const { title, columns, rows, count } = table;
  const texts = columns.map((_, i) => rows.map(({ cells }) => cells[i] ?? ''));
  const lengths = texts.map((own) => own.reduce((sum, text) => sum + text.length, 0));
  const areFigures = texts.map((own) => own.every((text) => FIGURE.test(text)));
  // The wordiest column takes the spare width, and in a narrow panel a line of its own.
  const main = lengths.indexOf(lengths.reduce((a, b) => Math.max(a, b), 0));
  const classOf = (i: number) => (i === main ? 'gi-wordy' : areFigures[i] ? 'gi-figure' : '');
  const letters = texts.map((own, i) =>
    own.reduce((most, text) => Math.max(most, text.length), columns[i]?.length ?? 0),
  );
  const cell = (tag: 'th' | 'td', i: number, text = '') => {
    const node = element(tag, classOf(i), ...prose(text));
    node.style.setProperty('--gi-letters', String(letters[i]));
    return node;
  };

  const body = rows.map(({ cells, place }) => {
    const own = columns.map((_, i) => cell('td', i, cells[i]));
    const row = element('tr', place ? 'gi-link' : '', ...own);
    row.title = columns.flatMap((name, i) => (cells[i] ? `${name}: ${cells[i]}` : [])).join('\n');
    if (!place) return row;
    row.addEventListener('click', go.bind(null, place));
    row.addEventListener('keydown', ({ key }) => {
      if (key === 'Enter') go(place);
    });
    return setAttributes(row, { tabindex: 0 });
  });
  const heads = columns.map((name, i) => setAttributes(cell('th', i, name), { scope: 'col' }));
  const grid = element(
    'table',
    '',
    element('thead', '', element('tr', '', ...heads)),
    element('tbody', '', ...body),
  );
  const more = `and ${(count - rows.length).toLocaleString('en-US')} more`;
  const node = element(
    'div',
    'gi-answer-table',
    setAttributes(grid, { 'aria-label': title }),
    count > rows.length && element('div', 'gi-muted gi-list-note', more),
  );
  const select = (shown: Place | undefined) => {
    body.forEach((row, i) => (row.ariaCurrent = isAt(rows[i]?.place, shown) ? 'true' : null));
  };
  return { title, node, select };
}
