/** What the viewer tells beside the picture: the error, findings, notes and status. */
import type { Controls } from '../controls';
import { button, element, iconButton, prose, setAttributes } from '../dom';
import { plural } from '../graph/item';
import { place } from '../graph/words';
import { ICONS } from '../icons';
import type { Finding, GraphBreak, Span, ViewModel } from '../model';

/** Work that takes less than this is not worth a word. */
const PATIENCE_MS = 400;

export function notices(model: ViewModel, controls: Controls): HTMLElement[] {
  const goTo = (node: number | null, className: string, ...content: (HTMLElement | string)[]) => {
    if (node === null) return element('div', className, ...content);
    const show = () => {
      controls.reveal(node);
    };
    return button(`${className} gi-link`, show, ...content);
  };
  const row = (node: number | null, span: Span | null | undefined, texts: HTMLElement[]) =>
    goTo(node, 'gi-finding', element('div', 'gi-code', span && place(span)), ...texts);
  const list = (className: string, noun: string, rows: HTMLElement[], gist?: HTMLElement) => {
    const summary = element('summary', '', plural(rows.length, noun), gist);
    const body = element('div', 'gi-findings', ...rows);
    return rows.length > 0 && element('details', `gi-notice ${className}`, summary, body);
  };
  const { error, hazards, breaks, retraces, notes } = model;
  const headline = error && element('span', 'gi-error-text', error.text.split('\n', 1)[0]);
  return [
    headline && goTo(error.node, 'gi-notice gi-is-error', headline),
    error?.explanation && explanation(error.explanation),
    list(
      'gi-is-hazard',
      'hazard',
      hazards.map((h) => row(h.node, h.span, explainHazard(h))),
    ),
    list(
      'gi-is-break',
      'graph break',
      breaks.map((b) => row(b.node, b.span, explainBreak(b))),
    ),
    list(
      'gi-is-retraced',
      'retrace',
      retraces.map((r) => row(r.node, r.span, explainRetrace(r))),
      element('span', 'gi-gist gi-muted', ...prose(retraces[0]?.reason ?? '')),
    ),
    ...notes.map((note) => element('div', 'gi-notice gi-muted', note)),
  ].filter((notice) => notice instanceof HTMLElement);
}

/** Indented lines are operands, and are set as code. */
function explanation(text: string): HTMLElement {
  const lines = text.split('\n').map((line) => {
    if (!line.startsWith('  ')) return element('div', '', ...prose(line));
    const [, value = '', origin = ''] = /^(.*?: \S+\])?(.*)$/.exec(line.trim()) ?? [];
    return element('div', 'gi-operand', element('code', '', value), ...prose(origin));
  });
  return setAttributes(element('div', 'gi-notice gi-is-error gi-explanation', ...lines), {
    role: 'note',
    tabindex: 0,
  });
}

export function explainBreak({ reason, hint, count }: GraphBreak): HTMLElement[] {
  const times = count > 1 ? ` (${plural(count, 'time')})` : '';
  return [element('div', '', ...prose(reason), times), element('div', 'gi-muted', ...prose(hint))];
}

export function explainHazard({ reason, count }: Finding): HTMLElement[] {
  return [element('div', '', ...prose(reason), count > 1 && ` (${plural(count, 'time')})`)];
}

export function explainRetrace(retrace: Finding): HTMLElement[] {
  return explainHazard({ ...retrace, reason: `JAX traced this call again: ${retrace.reason}` });
}

/** A line over the picture that says what is being waited for, or why an action did nothing. */
export class Status {
  readonly node = setAttributes(element('div', 'gi-status'), { role: 'status' });

  say(text: string): void {
    const dismiss = iconButton('Dismiss', ICONS.close, () => {
      this.node.replaceChildren();
    });
    this.node.replaceChildren(element('span', '', text), dismiss);
  }

  waitFor(work: Promise<unknown>): void {
    const notice = element('span', '', 'Waiting for the kernel…');
    this.node.replaceChildren();
    const timer = setTimeout(() => {
      this.node.replaceChildren(notice);
    }, PATIENCE_MS);
    const end = () => {
      clearTimeout(timer);
      notice.remove();
    };
    work.then(end, end);
  }
}
