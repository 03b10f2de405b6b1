/** A table of an answer. A row leads to its statement. */
import { isAt } from '../answers/places';
import { type Column, columnsOf } from '../answers/wording';
import { element, prose, setAttributes } from '../dom';
import type { Place, Table } from '../model';
import type { Sheet } from './answer';

const CLASSES = { main: 'gi-wordy', figure: 'gi-figure', text: '' };

export function tableSheet(table: Table, go: (place: Place) => void): Sheet {
  const { title, columns, rows, count } = table;
  const drawn = columnsOf(table);
  const cell = (tag: 'th' | 'td', { kind, letters }: Column, text = '') => {
    const node = element(tag, CLASSES[kind], ...prose(text));
    node.style.setProperty('--gi-letters', String(letters));
    return node;
  };

  const body = rows.map(({ cells, place }) => {
    const own = drawn.map((column) => cell('td', column, cells[column.index]));
    const row = element('tr', place ? 'gi-link' : '', ...own);
    row.title = columns.flatMap((name, i) => (cells[i] ? `${name}: ${cells[i]}` : [])).join('\n');
    if (!place) return row;
    row.addEventListener('click', go.bind(null, place));
    row.addEventListener('keydown', ({ key }) => {
      if (key === 'Enter') go(place);
    });
    return setAttributes(row, { tabindex: 0 });
  });
  const heads = drawn.map((own) => setAttributes(cell('th', own, own.name), { scope: 'col' }));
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
