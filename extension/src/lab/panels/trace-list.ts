/** The list of a notebook's traces. */
import { element, setAttributes } from '../../viewer/dom';
import { gistOf } from '../cell-code';
import type { Entry } from '../traces/notebook-traces';

interface Row {
  id: string;
  name: string;
  gist: string;
  summary: string;
  badge: Badge | undefined;
}

interface Badge {
  kind: string;
  text: string;
}

export class TraceList {
  readonly node = element('div', 'gi-traces');
  private rows: Row[] = [];
  private chosen: string | undefined;

  constructor(private readonly onChoose: (traceId: string) => void) {
    setAttributes(this.node, { role: 'listbox', 'aria-label': 'Traces', tabindex: 0 });
    this.node.addEventListener('keydown', this.onKey.bind(this));
  }

  show(entries: Entry[], chosen: string | undefined): void {
    const firsts = entries.filter((e, i) => i === entries.findIndex((o) => o.trace === e.trace));
    const rows = firsts.map(rowOf);
    const isSame = JSON.stringify(rows) === JSON.stringify(this.rows);
    this.node.hidden = rows.length === 0;
    if (isSame && chosen === this.chosen) return;
    if (!isSame) this.node.replaceChildren(...rows.map(this.optionOf.bind(this)));
    [this.rows, this.chosen] = [rows, chosen];
    for (const [index, option] of [...this.node.children].entries()) {
      const isChosen = rows[index]?.id === chosen;
      option.ariaSelected = String(isChosen);
      if (!isChosen) continue;
      this.node.setAttribute('aria-activedescendant', option.id);
      option.scrollIntoView({ block: 'nearest' });
    }
  }

  private optionOf({ id, name, gist, summary, badge }: Row, index: number): HTMLElement {
    const option = element(
      'div',
      'gi-trace',
      element('span', 'gi-trace-name', name),
      element('span', 'gi-trace-gist', gist),
      badge && element('span', `gi-trace-badge gi-trace-${badge.kind}`, badge.text),
    );
    option.addEventListener('click', () => {
      this.onChoose(id);
    });
    const title = [name, gist, summary].filter(Boolean).join('\n');
    return setAttributes(option, { role: 'option', id: `gi-trace-${index}`, title });
  }

  private onKey(event: KeyboardEvent): void {
    const index = this.rows.findIndex(({ id }) => id === this.chosen);
    const last = this.rows.length - 1;
    const targets = { ArrowUp: index - 1, ArrowDown: index + 1, Home: 0, End: last, Enter: index };
    if (!Object.hasOwn(targets, event.key)) return;
    event.preventDefault();
    const row = this.rows[targets[event.key as keyof typeof targets]];
    if (row) this.onChoose(row.id);
  }
}

function rowOf(entry: Entry): Row {
  const { id, name, summary } = entry.trace;
  const gist = gistOf(entry.cell.sharedModel.getSource());
  return { id, name, summary, gist, badge: badgeOf(entry) };
}

/** There is room for one, the most pressing. */
function badgeOf({ trace, isPending, isQuiet }: Entry): Badge | undefined {
  const { breakCount } = trace;
  if (isPending) return { kind: 'note', text: 'running' };
  if (trace.hasFailed) return { kind: 'error', text: 'error' };
  if (trace.source.isEdited) return { kind: 'note', text: 'edited' };
  if (breakCount) return { kind: 'break', text: `${breakCount} break${breakCount > 1 ? 's' : ''}` };
  return isQuiet ? { kind: 'note', text: 'quiet' } : undefined;
}
