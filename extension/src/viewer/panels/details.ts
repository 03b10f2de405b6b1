/** The pane that tells everything about the selected node. */
import { button, element, icon, iconButton, prose } from '../dom';
import { ancestors, contains, isGroup, type Item, plural } from '../graph/item';
import type { Tree } from '../graph/tree';
import { heading, KIND_NAMES, title } from '../graph/words';
import { ICONS, KIND_ICONS } from '../icons';
import type { Flag, GraphBreak, Hazard, Span, Value, ViewModel } from '../model';

export type Select = (item: Item | undefined) => void;

const ROWS_SHOWN = 50;

const FLAG_NOTES: Partial<Record<Flag, string>> = {
  write: 'Writes to an array in place.',
  guard: 'A replay checks that this value is what it was when traced.',
  backward: 'Part of the backward pass.',
};

export function detailsOf(
  item: Item,
  model: ViewModel,
  tree: Tree,
  select: Select,
  primitives: HTMLElement | undefined,
): HTMLElement[] {
  const linkTo = (other: Item) => link(other, select);
  const items = [...tree.byId.values()];
  const breaks = model.breaks.filter(({ node }) => node === item.id);
  const hazards = model.hazards.filter(({ nodes }) => nodes.includes(item.id));
  const name = heading(item).name || item.op || KIND_NAMES[item.kind];
  const marked = new Set(model.hazards.flatMap(({ nodes }) => nodes));
  const holdsHazard = (other: Item) =>
    marked.has(other.id) && other !== item && contains(item, other);
  const facts = [
    item.op !== item.label && item.op !== name && item.op,
    item.count != null && plural(item.count, 'iteration'),
    isGroup(item) && item.size > 0 && plural(item.size, 'statement'),
  ];
  const close = iconButton('Close details', ICONS.close, () => {
    select(undefined);
  });
  return [
    element('div', 'gi-details-head', element('strong', '', name), close),
    element(
      'div',
      'gi-facts',
      kindTag(item.kind),
      ...facts.map((f) => f && element('span', '', f)),
    ),
    model.error?.node === item.id && element('pre', 'gi-callout gi-is-error', model.error.text),
    ...hazards.map((found) => element('div', 'gi-callout gi-is-hazard', ...explainHazard(found))),
    ...breaks.map((found) => element('div', 'gi-callout gi-is-break', ...explainBreak(found))),
    ...item.flags.map((flag) => FLAG_NOTES[flag] && element('div', 'gi-muted', FLAG_NOTES[flag])),
    item.stop_gradient && element('div', 'gi-muted', 'No gradient flows through this.'),
    source(item),
    section('Hazards inside', items.filter(holdsHazard).map(linkTo)),
    section('Totals', totalRows(item)),
    section('Forward statement', items.filter(({ id }) => id === item.forward).map(linkTo)),
    section('Backward pass', items.filter(({ forward }) => forward === item.id).map(linkTo)),
    section('Results', valueRows(item.results.length > 0 ? item.results : ownValue(item))),
    section('Operands', valueRows(item.operands)),
    section('Parameters', valueRows(item.params), item.param_arrays),
    primitives,
    section('Contexts', item.contexts.map(codeLine)),
    section('Path', item.path ? [codeLine(item.path)] : []),
    section('Call stack', callStack(item).map(linkTo)),
  ].filter((part) => part instanceof HTMLElement);
}

export function kindTag(kind: Item['kind']): HTMLElement {
  const tag = element('span', 'gi-kind', icon(KIND_ICONS[kind]), KIND_NAMES[kind]);
  tag.style.setProperty('--gi-kind', `var(--gi-${kind})`);
  return tag;
}

export function explainBreak({ reason, hint, count }: GraphBreak): HTMLElement[] {
  const times = count > 1 ? ` (${plural(count, 'time')})` : '';
  return [element('div', '', reason + times), element('div', 'gi-muted', hint)];
}

export function explainHazard({ reason, count }: Hazard): HTMLElement[] {
  return [element('div', '', ...prose(reason), count > 1 && ` (${plural(count, 'time')})`)];
}

export function place({ file, line }: Span): string {
  return `${file}, line ${line}`;
}

function source({ kind, span, expr }: Item): HTMLElement | undefined {
  const text = [span?.text, expr].find(Boolean);
  if (!text) return undefined;
  if (kind === 'chunk') return section('Names', [codeLine(text)]);
  return section(span ? place(span) : 'Source', [element('pre', 'gi-source', text)]);
}

function section(
  name: string,
  rows: HTMLElement[],
  count?: number | null,
): HTMLElement | undefined {
  if (rows.length === 0) return undefined;
  const more = (count ?? rows.length) - Math.min(rows.length, ROWS_SHOWN);
  return element(
    'section',
    '',
    element('div', 'gi-section-name', name),
    ...rows.slice(0, ROWS_SHOWN),
    more > 0 && element('div', 'gi-muted', `and ${more} more`),
  );
}

function codeLine(text: string): HTMLElement {
  return element('div', 'gi-code', text);
}

function totalRows({ totals }: Item): HTMLElement[] {
  const rows = { size: totals?.params, parameters: totals?.exact, computes: totals?.computed };
  return Object.entries(rows).flatMap(([name, text]) =>
    text
      ? [element('div', 'gi-row', element('span', 'gi-muted', name), element('span', '', text))]
      : [],
  );
}

function ownValue(item: Item): Value[] {
  const { label, meta, stop_gradient } = item;
  return meta ? [{ name: isGroup(item) ? '' : label, meta, stop_gradient }] : [];
}

function valueRows(values: Value[]): HTMLElement[] {
  return values.map(({ name, meta, stop_gradient }) => {
    const facts = element('span', 'gi-muted', meta, stop_gradient && ', no gradient');
    return element('div', 'gi-row gi-code', element('span', '', name), facts);
  });
}

/** Innermost first. */
function callStack(item: Item): Item[] {
  return ancestors(item)
    .filter((group) => group.kind !== 'chunk')
    .reverse();
}

/** Reveals and selects another node. */
function link(item: Item, select: Select): HTMLElement {
  return button(
    'gi-row gi-link',
    () => {
      select(item);
    },
    element('span', 'gi-code', title(item)),
    item.span && element('span', 'gi-muted', place(item.span)),
  );
}
