/** The figures of the overlay on show, as a table that can be sorted. A row leads to its node. */
import type { Controls } from '../controls';
import { button, element, iconButton, setAttributes } from '../dom';
import type { Exploration } from '../exploration';
import { figureText } from '../graph/amounts';
import type { Item } from '../graph/item';
import { logarithmic } from '../graph/logarithmic';
import { type Column, type Order, rankedRows, type Row } from '../graph/ranking';
import { heading, place } from '../graph/words';
import { ICONS } from '../icons';

const PAGE = 50;
const HEADINGS: Record<Column, string> = { node: 'Node', line: 'Line', value: 'Value' };

export class OverlayTable {
  readonly node: HTMLElement;
  /** An answer has tables of its own, so this one waits until an overlay is chosen. */
  yieldsToAnswer = false;
  private readonly name = element('strong', 'gi-cut');
  private readonly groups = setAttributes(element('input', ''), { type: 'checkbox' });
  private readonly note = element('div', 'gi-muted gi-list-note');
  private readonly body = element('tbody', '');
  private readonly headers = new Map<Column, HTMLElement>();
  private readonly more: HTMLElement;
  private order: Order = { column: 'value', descending: true };
  private limit = PAGE;
  private rows = new Map<Item, HTMLElement>();

  constructor(
    private readonly exploration: Exploration,
    private readonly controls: Controls,
  ) {
    for (const [column, label] of Object.entries(HEADINGS) as [Column, string][]) {
      const sort = button('gi-link', this.sortBy.bind(this, column), label);
      this.headers.set(column, setAttributes(element('th', '', sort), { scope: 'col' }));
    }
    const showMore = () => {
      this.limit += 4 * PAGE;
      this.update();
    };
    this.more = button('gi-more gi-link', showMore);
    this.groups.addEventListener('change', () => {
      this.update();
    });
    const close = iconButton(
      'Hide the overlay',
      ICONS.close,
      controls.showOverlay.bind(null, undefined),
    );
    const choice = element('label', 'gi-muted gi-choice', this.groups, 'groups');
    const top = element('thead', '', element('tr', '', ...this.headers.values()));
    this.node = element(
      'div',
      'gi-figures',
      element('div', 'gi-list-head', this.name, choice, close),
      this.note,
      element('div', 'gi-list', element('table', '', top, this.body), this.more),
    );
    setAttributes(this.node, { role: 'region', 'aria-label': 'Overlay table', hidden: '' });
  }

  update(): void {
    const { overlay, figures, steps } = this.exploration;
    this.node.hidden = !overlay || this.yieldsToAnswer;
    const ranked = figures ? rankedRows(figures, this.groups.checked, this.order) : [];
    const largest = ranked.reduce((most, { value }) => Math.max(most, Math.abs(value ?? 0)), 0);
    const levelOf = overlay?.scale
      ? logarithmic(ranked.map(({ value }) => value ?? 0)).levelOf
      : (value: number) => Math.abs(value) / (largest || 1);
    const focused = [...this.rows].find(([, row]) => row.contains(document.activeElement))?.[0];
    this.rows = new Map(
      ranked.slice(0, this.limit).map((row) => [row.item, this.row(row, levelOf(row.value ?? 0))]),
    );
    this.body.replaceChildren(...this.rows.values());
    if (focused) this.rows.get(focused)?.querySelector('button')?.focus({ preventScroll: true });
    this.name.textContent = overlay?.name ?? '';
    const isMean = overlay?.averaged && steps.size > 0;
    const empty = ranked.length === 0 ? 'Nothing here has a figure.' : '';
    const merged = `An iteration shows the ${overlay?.scale ? 'largest' : 'mean'} of all of them.`;
    this.note.textContent = isMean ? merged : empty;
    this.more.hidden = ranked.length <= this.limit;
    this.more.textContent = `${(ranked.length - this.limit).toLocaleString('en-US')} more`;
    for (const [column, header] of this.headers) {
      const direction = this.order.descending ? 'descending' : 'ascending';
      header.ariaSort = column === this.order.column ? direction : null;
    }
    this.select(this.controls.selected());
  }

  select(selected: Item | undefined): void {
    for (const [item, row] of this.rows) row.ariaCurrent = item === selected ? 'true' : null;
  }

  private sortBy(column: Column): void {
    const isSame = column === this.order.column;
    this.order = { column, descending: isSame ? !this.order.descending : column === 'value' };
    this.update();
  }

  private row({ item, value, marks, markedAt }: Row, level: number): HTMLElement {
    const { name, code } = heading(item);
    const { overlay } = this.exploration;
    const figure = value === undefined || !overlay ? [] : [figureText(value, overlay)];
    const link = button('gi-cut gi-code', undefined, element('b', '', name), code);
    const cell = element('td', 'gi-value', [...marks, ...figure].join(', '));
    cell.style.setProperty('--gi-share', `${100 * level}%`);
    const line = element('td', 'gi-muted', String(item.span?.line ?? ''));
    const row = element('tr', 'gi-link', element('td', '', link), line, cell);
    row.title = [name + code, item.path, item.span && place(item.span)].filter(Boolean).join('\n');
    row.addEventListener('click', () => {
      this.controls.reveal(item.id, markedAt);
    });
    return row;
  }
}
