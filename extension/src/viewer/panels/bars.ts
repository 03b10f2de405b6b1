/** The bars above and below the picture: title and tools, error, graph breaks, notes, legend. */
import { button, element, icon, iconButton, prose, setAttributes } from '../dom';
import { type Kind, plural } from '../graph/item';
import type { Tree } from '../graph/tree';
import { KIND_NAMES } from '../graph/words';
import { ICONS } from '../icons';
import type { Scene } from '../layout/scene';
import type { Span, ViewModel } from '../model';
import { explainBreak, explainHazard, kindTag, place, type Select } from './details';

export type Commands = Record<'zoomOut' | 'zoomIn' | 'fit' | 'reset' | 'gradients', () => void>;

export function gradientToggle(commands: Commands): HTMLElement {
  const label = element('span', 'gi-toggle-label', 'gradient flow');
  return setAttributes(button('gi-toggle', commands.gradients, icon(ICONS.gradient), label), {
    title: 'Gradient flow: dim what no gradient flows through',
    'aria-label': 'Gradient flow',
    'aria-pressed': false,
  });
}

export function titleBar(
  { name, summary }: ViewModel,
  commands: Commands,
  toggle: HTMLElement,
): HTMLElement {
  return element(
    'div',
    'gi-bar',
    element('strong', 'gi-name', name),
    Object.assign(element('span', 'gi-summary', summary), { title: summary }),
    toggle,
    iconButton('Zoom out', ICONS.zoomOut, commands.zoomOut),
    iconButton('Zoom in', ICONS.zoomIn, commands.zoomIn),
    iconButton('Fit the graph', ICONS.fit, commands.fit),
    iconButton('Back to the first view', ICONS.reset, commands.reset),
  );
}

export function notices(model: ViewModel, tree: Tree, select: Select): HTMLElement[] {
  const goTo = (node: number | null, className: string, ...content: (HTMLElement | string)[]) => {
    const item = node === null ? undefined : tree.byId.get(node);
    if (!item) return element('div', className, ...content);
    const show = () => {
      select(item);
    };
    return button(`${className} gi-link`, show, ...content);
  };
  const row = (node: number | null, span: Span | null | undefined, texts: HTMLElement[]) =>
    goTo(node, 'gi-finding', element('div', 'gi-code', span && place(span)), ...texts);
  const list = (className: string, noun: string, rows: HTMLElement[]) => {
    const summary = element('summary', '', plural(rows.length, noun));
    const body = element('div', 'gi-findings', ...rows);
    return rows.length > 0 && element('details', `gi-notice ${className}`, summary, body);
  };
  const { error, hazards, breaks, notes } = model;
  const headline = error && element('span', 'gi-error-text', error.text.split('\n', 1)[0]);
  return [
    headline && goTo(error.node, 'gi-notice gi-is-error', headline),
    error?.explanation && explanation(error.explanation),
    list(
      'gi-is-hazard',
      'hazard',
      hazards.map((h) => row(h.nodes[0] ?? null, h.span, explainHazard(h))),
    ),
    list(
      'gi-is-break',
      'graph break',
      breaks.map((b) => row(b.node, b.span, explainBreak(b))),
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

/** Explains the kinds of node and of link that are on show. */
export function legendOf({ boxes, routes }: Scene, showsGradients: boolean): HTMLElement[] {
  const shown = new Set([...boxes.keys()].map((item) => item.kind));
  const kinds = (Object.keys(KIND_NAMES) as Kind[]).filter((kind) => shown.has(kind));
  const line = (style: string, name: string) =>
    routes.some((route) => route.style === style) ? [element('span', `gi-key-${style}`, name)] : [];
  return [
    ...kinds.map(kindTag),
    ...line('carried', 'to the next iteration'),
    ...line('remote', 'distant link, drawn on selection'),
    ...(showsGradients ? [element('span', 'gi-key-stopped', 'no gradient')] : []),
    element('span', 'gi-hint', 'Ctrl+scroll to zoom'),
  ];
}
