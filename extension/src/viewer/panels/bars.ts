/** The bars above and below the picture: title and tools, error, graph breaks, notes, legend. */
import { button, element, iconButton } from '../dom';
import { type Kind, plural } from '../graph/item';
import type { Tree } from '../graph/tree';
import { KIND_NAMES } from '../graph/words';
import { ICONS } from '../icons';
import type { Scene } from '../layout/scene';
import type { ViewModel } from '../model';
import { explainBreak, kindTag, place, type Select } from './details';

export type Commands = Record<'zoomOut' | 'zoomIn' | 'fit' | 'reset', () => void>;

export function titleBar({ name, summary }: ViewModel, commands: Commands): HTMLElement {
  return element(
    'div',
    'gi-bar',
    element('strong', 'gi-name', name),
    Object.assign(element('span', 'gi-summary', summary), { title: summary }),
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
  const result = model.notes.map((note): HTMLElement => element('div', 'gi-notice gi-muted', note));
  if (model.breaks.length > 0) {
    const rows = model.breaks.map((found) => {
      const where = element('div', 'gi-code', found.span && place(found.span));
      return goTo(found.node, 'gi-break', where, ...explainBreak(found));
    });
    const summary = element('summary', '', plural(rows.length, 'graph break'));
    const list = element('div', 'gi-breaks', ...rows);
    result.unshift(element('details', 'gi-notice gi-is-break', summary, list));
  }
  if (model.error) {
    const text = element('span', 'gi-error-text', model.error.text.split('\n', 1)[0]);
    result.unshift(goTo(model.error.node, 'gi-notice gi-is-error', text));
  }
  return result;
}

/** Explains the kinds of node and of link that are on show. */
export function legendOf({ boxes, routes }: Scene): HTMLElement[] {
  const shown = new Set([...boxes.keys()].map((item) => item.kind));
  const kinds = (Object.keys(KIND_NAMES) as Kind[]).filter((kind) => shown.has(kind));
  const line = (style: string, name: string) =>
    routes.some((route) => route.style === style) ? [element('span', `gi-key-${style}`, name)] : [];
  return [
    ...kinds.map(kindTag),
    ...line('carried', 'to the next iteration'),
    ...line('remote', 'distant link, drawn on selection'),
    element('span', 'gi-hint', 'Ctrl+scroll to zoom'),
  ];
}
