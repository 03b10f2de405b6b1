/** An answer above the graph: its headline, its lines, and one of its tables and charts. */
import { splitLocations } from '../answers/wording';
import type { Controls } from '../controls';
import { button, element, icon, iconButton, prose, setAttributes } from '../dom';
import type { Measured } from '../graph/amounts';
import { ICONS } from '../icons';
import type { Answer, Place } from '../model';
import { chartSheet } from './answer-chart';
import { tableSheet } from './answer-table';

/** A table or a chart. */
export interface Sheet {
  title: string;
  node: HTMLElement;
  /** Marks what leads to the selected statement. */
  select: (shown: Place | undefined) => void;
}

const TONE_ICONS = { good: ICONS.check, bad: ICONS.alert, plain: ICONS.info };

export class AnswerPanel {
  readonly node: HTMLElement;
  private readonly tabs = new Map<Sheet, HTMLElement>();
  private readonly drawer = element('div', 'gi-drawer');
  private open: Sheet | undefined;

  /** `drawn` is the overlay on show. A chart of the same figure comes before the tables. */
  constructor(answer: Answer, drawn: Measured | undefined, controls: Controls) {
    const { headline, tone, lines, focus, tables, charts } = answer;
    const go = ({ node, indices }: Place) => {
      controls.reveal(node, indices);
    };
    const leading = charts.filter((c) => c.unit === drawn?.unit && c.scale === drawn.scale);
    const sheets = [
      ...leading.map((chart) => chartSheet(chart, go)),
      ...tables.map((table) => tableSheet(table, go)),
      ...charts.filter((chart) => !leading.includes(chart)).map((chart) => chartSheet(chart, go)),
    ];
    for (const sheet of sheets) {
      this.tabs.set(sheet, button('gi-tab', this.toggle.bind(this, sheet), sheet.title));
    }

    const words = [icon(TONE_ICONS[tone]), sentence('span', '', headline)];
    const title = focus
      ? button('gi-headline', go.bind(null, focus), ...words)
      : setAttributes(element('div', 'gi-headline', ...words), { tabindex: -1 });
    const dismiss = iconButton('Dismiss the answer', ICONS.close, controls.dismissAnswer);
    const text = element('div', 'gi-answer-lines', ...lines.map(lineOf));
    this.node = element(
      'div',
      `gi-answer gi-is-${tone}`,
      element('div', 'gi-notice', title, dismiss, lines.length > 0 && text),
      sheets.length > 0 && element('div', 'gi-tabs', ...this.tabs.values()),
      this.drawer,
    );
    setAttributes(this.node, { role: 'region', 'aria-label': 'Answer' });
    // Bad news is in the lines and at the focus, which need the room.
    this.toggle(tone === 'bad' && focus && leading.length === 0 ? undefined : sheets[0]);
  }

  select(shown: Place | undefined): void {
    for (const sheet of this.tabs.keys()) sheet.select(shown);
  }

  private toggle(sheet: Sheet | undefined): void {
    this.open = sheet === this.open ? undefined : sheet;
    for (const [each, tab] of this.tabs) tab.ariaExpanded = String(each === this.open);
    this.drawer.hidden = !this.open;
    this.drawer.replaceChildren(...(this.open ? [this.open.node] : []));
    this.drawer.scrollTop = 0;
  }
}

function lineOf(text: string): HTMLElement {
  return sentence('div', text.startsWith('  ') ? 'gi-operand' : '', text.trim());
}

/** Its tooltip has what a narrow panel leaves out. */
function sentence(tag: 'div' | 'span', className: string, text: string): HTMLElement {
  const parts = splitLocations(text).flatMap((part, i) =>
    i % 2 ? [element('span', 'gi-location', part)] : prose(part),
  );
  return setAttributes(element(tag, className, ...parts), { title: text.replaceAll('`', '') });
}
