/** The search field, and the list of its hits under the groups that hold them. */
import type { Controls } from '../controls';
import { button, element, icon, setAttributes } from '../dom';
import type { Finder, Hit, Hits } from '../graph/finder';
import { type Item, plural } from '../graph/item';
import { matcherFor } from '../graph/search';
import { heading } from '../graph/words';
import { ICONS } from '../icons';

const PAGE = 50;
const HELP = 'Search by name, op, shape, dtype or line: scores, op:matmul, [2,16], bf16, line 12';

export class Search {
  readonly field: HTMLElement;
  readonly node: HTMLElement;
  private readonly input = element('input', '');
  private readonly count = setAttributes(element('strong', ''), { role: 'status' });
  private readonly note = element('div', 'gi-muted gi-list-note');
  private readonly list = element('div', 'gi-list');
  private hits: Hits | undefined;
  /** The hit that was last gone to, and the first that is listed. */
  private current = -1;
  private start = 0;

  constructor(
    private readonly finder: Finder,
    private readonly controls: Controls,
    private readonly onChange: () => void,
  ) {
    const { input } = this;
    setAttributes(input, { type: 'search', placeholder: 'Search', 'aria-label': 'Search' });
    setAttributes(input, { title: `${HELP} (/)`, spellcheck: false, autocomplete: 'off' });
    this.field = element('label', 'gi-search', icon(ICONS.search), input);
    const head = element('div', 'gi-list-head', this.count);
    this.node = element('div', 'gi-hits', head, this.note, this.list);
    setAttributes(this.node, { role: 'region', 'aria-label': 'Search results', hidden: '' });
    input.addEventListener('focus', () => {
      void finder.prepare()?.then(() => {
        this.update();
      });
    });
    input.addEventListener('input', () => {
      [this.current, this.start] = [-1, 0];
      this.update();
      this.list.scrollTop = 0;
    });
    input.addEventListener('keydown', (event) => {
      this.onKey(event);
    });
  }

  get isActive(): boolean {
    return this.hits !== undefined;
  }

  get matches(): ReadonlySet<Item> {
    return this.hits?.holders ?? new Set();
  }

  focus(): void {
    this.input.focus({ preventScroll: true });
    this.input.select();
  }

  clear(): void {
    this.input.value = '';
    this.update();
  }

  update(): void {
    const matcher = matcherFor(this.input.value);
    if (!matcher && !this.hits) return;
    this.hits = matcher && this.finder.find(matcher);
    this.node.hidden = !this.hits;
    this.render();
    this.onChange();
  }

  private onKey(event: KeyboardEvent): void {
    const { key, shiftKey } = event;
    const by = { ArrowDown: 1, ArrowUp: -1, Enter: shiftKey ? -1 : 1 }[key];
    if (event.isComposing || (!by && key !== 'Escape')) return;
    event.preventDefault();
    event.stopPropagation();
    const count = this.hits?.count ?? 0;
    if (!by) {
      this.clear();
      this.controls.focusGraph();
    } else if (count > 0) {
      this.goTo(this.current < 0 && by < 0 ? count - 1 : (this.current + by + count) % count);
    }
  }

  private goTo(index: number): void {
    const hit = this.hits?.at(index);
    if (!hit) return;
    this.current = index;
    this.start = index - (index % PAGE);
    this.render();
    this.controls.reveal(hit.item.id);
    const { list } = this;
    const row = list.querySelector<HTMLElement>('[aria-current]');
    if (!row) return;
    const lowest = row.offsetTop + row.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), row.offsetTop);
  }

  private render(): void {
    const { hits, start, current } = this;
    const count = hits?.count ?? 0;
    const total = plural(count, 'hit');
    this.count.textContent = current < 0 ? total : `${current + 1} of ${total}`;
    this.note.textContent = this.finder.shortcoming || (count === 0 ? HELP : '');
    const rows: HTMLElement[] = [];
    if (start > 0) rows.push(this.turn('Earlier hits', start - PAGE));
    let where = '';
    for (let index = start; index < Math.min(start + PAGE, count); index++) {
      const hit = hits?.at(index);
      if (!hit) continue;
      if (hit.where !== where) rows.push(element('div', 'gi-hit-group', hit.where || 'At the top'));
      where = hit.where;
      rows.push(this.row(hit, index));
    }
    if (start + PAGE < count) rows.push(this.turn('Later hits', start + PAGE));
    const hadFocus = this.list.contains(document.activeElement);
    this.list.replaceChildren(...rows);
    if (hadFocus) this.input.focus({ preventScroll: true });
  }

  private row({ item }: Hit, index: number): HTMLElement {
    const { name, code } = heading(item);
    const words = element('span', 'gi-cut', element('b', '', name), code);
    const go = this.goTo.bind(this, index);
    const row = button('gi-hit gi-link gi-code', go, words, element('span', 'gi-muted', item.meta));
    return setAttributes(row, {
      title: name + code,
      ...(index === this.current && { 'aria-current': true }),
    });
  }

  private turn(label: string, start: number): HTMLElement {
    const turn = () => {
      this.start = start;
      this.render();
      this.list.scrollTop = 0;
    };
    return button('gi-more gi-link', turn, label);
  }
}
