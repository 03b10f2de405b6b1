/** The IR's text, in place of the picture. It shares the selection, and draws only the rows in view. */
import * as v from 'valibot';

import type { Controls } from '../controls';
import { element, setAttributes } from '../dom';
import { descendants, type Item } from '../graph/item';
import { type Kernel, reasonOf } from '../kernel';
import { integer, type TextRow, textRows, type ViewModel } from '../model';

const ROW_HEIGHT = 18;
const SPARE_ROWS = 10;
/** The kind, the code and the remark. */
const PARTS = /^(\s*\w+\s*\| )(.*?)(\s+# line \d+.*)?$/s;
const page = v.object({ start: integer, rows: textRows });

export class TextView {
  readonly node: HTMLElement;
  private readonly sheet = setAttributes(element('div', 'gi-text-sheet'), { role: 'none' });
  private readonly idPrefix = `gi-${Math.random().toString(36).slice(2)}-`;
  private readonly rows = new Map<number, TextRow>();
  private readonly rowOf = new Map<number, number>();
  private readonly count: number;
  private selected: number | undefined;
  private isFetching = false;
  /** Why the missing rows could not be fetched. */
  private refusal = '';

  constructor(
    { text, name }: ViewModel,
    private readonly kernel: Kernel,
    private readonly controls: Controls,
    lifetime: AbortSignal,
  ) {
    this.count = text?.count ?? 0;
    this.keep(0, text?.rows ?? []);
    this.sheet.style.height = `${this.count * ROW_HEIGHT}px`;
    this.node = setAttributes(element('div', 'gi-text', this.sheet), {
      ...{ role: 'listbox', tabindex: 0, hidden: '', 'aria-label': `IR of ${name}` },
    });
    this.node.addEventListener('scroll', this.render);
    this.node.addEventListener('keydown', (event) => {
      this.onKey(event);
    });
    const observer = new ResizeObserver(this.render);
    observer.observe(this.node);
    lifetime.addEventListener('abort', () => {
      observer.disconnect();
    });
  }

  get isShown(): boolean {
    return !this.node.hidden;
  }

  toggle(): void {
    this.node.hidden = this.isShown || this.count === 0;
    this.refusal = '';
    this.follow();
  }

  /** A chunk has no row, and a loop with unlike iterations has one for each run of them. */
  select(item: Item | undefined): void {
    const hasRow = ({ kind, children }: Item) => kind !== 'chunk' && !children[0]?.is_run;
    let first = item;
    if (item && !hasRow(item)) {
      for (first of descendants(item, () => true)) if (hasRow(first)) break;
    }
    const isDrawnOnly = !first || ['input', 'output', 'chunk'].includes(first.kind);
    this.selected = isDrawnOnly ? undefined : first?.id;
    this.follow();
  }

  private follow(): void {
    const { node, selected } = this;
    if (!this.isShown) return;
    const row = selected === undefined ? undefined : this.rowOf.get(selected);
    if (row !== undefined) {
      const top = row * ROW_HEIGHT;
      const isInView =
        top >= node.scrollTop && top + ROW_HEIGHT <= node.scrollTop + node.clientHeight;
      if (!isInView) node.scrollTop = top - node.clientHeight / 2;
    } else if (selected !== undefined && this.rows.size < this.count) {
      void this.fetch(selected, null).then(() => {
        if (this.rowOf.has(selected)) this.follow();
      });
    }
    this.render();
  }

  private readonly render = (): void => {
    if (!this.isShown) return;
    const { scrollTop, clientHeight } = this.node;
    const start = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const stop = Math.min(
      Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS,
      this.count,
    );
    const numbers = Array.from({ length: Math.max(stop - start, 0) }, (_, i) => start + i);
    const lines = numbers.flatMap((number) => this.line(number) ?? []);
    const missing = numbers.find((number) => !this.rows.has(number));
    if (missing !== undefined) {
      const notice = element('div', 'gi-text-row gi-muted', this.refusal || 'Asking the kernel…');
      notice.style.top = `${Math.max(missing * ROW_HEIGHT, scrollTop)}px`;
      lines.push(notice);
      if (!this.refusal && !this.isFetching) void this.fetch(0, missing).then(this.render);
    }
    this.sheet.replaceChildren(...lines);
    const active = lines.find((line) => line.ariaSelected === 'true');
    if (active) this.node.setAttribute('aria-activedescendant', active.id);
    else this.node.removeAttribute('aria-activedescendant');
  };

  private line(number: number): HTMLElement | undefined {
    const row = this.rows.get(number);
    if (!row) return undefined;
    const [nodeId, text] = row;
    const [, kind = '', code = text, remark = ''] = PARTS.exec(text) ?? [];
    const parts = [element('span', 'gi-muted', kind), code, element('span', 'gi-muted', remark)];
    const line = setAttributes(element('div', 'gi-text-row', ...parts), {
      ...{ id: `${this.idPrefix}${number}`, role: 'option' },
      ...{ 'aria-posinset': number + 1, 'aria-setsize': this.count },
      ...{ 'aria-selected': nodeId === this.selected, 'aria-disabled': nodeId === null },
    });
    line.style.top = `${number * ROW_HEIGHT}px`;
    line.addEventListener('click', () => {
      // A drag over the text is meant to copy it.
      if (nodeId !== null && getSelection()?.isCollapsed !== false) this.controls.reveal(nodeId);
    });
    return line;
  }

  private onKey(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const actions: Record<string, () => void> = {
      ArrowDown: this.move.bind(this, 1),
      ArrowUp: this.move.bind(this, -1),
      t: this.controls.toggleText,
      Escape: this.controls.toggleText,
      '/': this.controls.search,
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  private move(by: number): void {
    const from = this.selected === undefined ? undefined : this.rowOf.get(this.selected);
    for (let row = (from ?? -1) + by; this.rows.has(row); row += by) {
      const nodeId = this.rows.get(row)?.[0];
      if (nodeId == null) continue;
      this.controls.reveal(nodeId);
      return;
    }
  }

  /** The page that holds `row`, or else the node's. */
  private async fetch(nodeId: number, row: number | null): Promise<void> {
    this.isFetching = true;
    try {
      const { start, rows } = await this.kernel.ask('text', nodeId, page, { row });
      this.keep(start, rows);
      if (row !== null && !this.rows.has(row)) this.refusal = 'The kernel has no more text.';
    } catch (error) {
      this.refusal = reasonOf(error);
    }
    this.isFetching = false;
  }

  private keep(start: number, rows: TextRow[]): void {
    rows.forEach((row, index) => {
      this.rows.set(start + index, row);
      if (row[0] !== null) this.rowOf.set(row[0], start + index);
    });
  }
}
