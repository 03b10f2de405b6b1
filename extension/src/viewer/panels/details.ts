/** The pane that tells everything about the selected node. */
import type { Controls } from '../controls';
import { button, element, iconButton, setAttributes } from '../dom';
import type { Exploration } from '../exploration';
import { collectiveText } from '../graph/collectives';
import { ancestors, descendants, isGroup, type Item, plural } from '../graph/item';
import { canStep } from '../graph/iterations';
import { heading, KIND_NAMES, place, title } from '../graph/words';
import { ICONS } from '../icons';
import type { Kernel } from '../kernel';
import type { Flag, Value, ViewModel } from '../model';
import { kindTag } from './legend';
import { hloOf, primitivesOf } from './live';
import { explainBreak, explainHazard, explainRetrace } from './notices';
import { Stepper } from './stepper';
import { hasValues, Values } from './values';

type Part = HTMLElement | string | false | undefined;

const ROWS_SHOWN = 50;

const FLAG_NOTES: Partial<Record<Flag, string>> = {
  write: 'Writes to an array in place.',
  guard: 'A replay checks that this value is what it was when traced.',
  backward: 'Part of the backward pass.',
};

export class Details {
  readonly node = element('div', 'gi-details');
  /** What changes with the iteration or the overlay. The rest stays, and keeps the focus. */
  private readonly varying = element('div', 'gi-sections');
  private item: Item | undefined;
  private steppers: Stepper[] = [];
  private values: Values | undefined;

  constructor(
    private readonly model: ViewModel,
    private readonly exploration: Exploration,
    private readonly kernel: Kernel,
    private readonly controls: Controls,
  ) {
    setAttributes(this.node, { role: 'region', 'aria-label': 'Details', hidden: '' });
  }

  show(item: Item | undefined): void {
    this.item = item;
    const loops = item ? [...ancestors(item), item].filter(canStep) : [];
    this.steppers = loops.map((loop) => new Stepper(loop, this.controls));
    this.values?.stop();
    const isLive = item && !this.kernel.isAbsent;
    this.values =
      isLive && hasValues(item) ? new Values(item, this.exploration, this.kernel) : undefined;
    this.node.hidden = !item;
    this.node.replaceChildren(...elements(item ? this.parts(item) : []));
    this.node.scrollTop = 0;
    this.update();
  }

  update(): void {
    const { item, exploration } = this;
    if (!item) return;
    const name = this.node.querySelector('strong');
    if (name) name.textContent = nameOf(item);
    for (const stepper of this.steppers) stepper.update(exploration.steps);
    this.values?.update();
    const { figure, marks } = exploration.extrasOf(item);
    const figures = [figure, ...marks].flatMap((text) => (text ? [codeLine(text)] : []));
    const parts = [
      section(exploration.overlay?.name ?? '', figures),
      section('Totals', totalRows(item)),
      section('Collectives, on each device', item.collectives.map(collectiveText).map(codeLine)),
      section('Results', valueRows(item.results.length > 0 ? item.results : ownValue(item))),
      section('Operands', valueRows(item.operands)),
      section('Parameters', valueRows(item.params), item.param_arrays),
      section('Contexts', item.contexts.map(codeLine)),
      section('Path', item.path ? [codeLine(item.path)] : []),
      section('Call stack', callStack(item).map(this.link)),
    ];
    this.varying.replaceChildren(...elements(parts));
  }

  dispose(): void {
    this.values?.stop();
  }

  private parts(item: Item): Part[] {
    const { model, controls } = this;
    const breaks = model.breaks.filter(({ node }) => node === item.id);
    const retraces = model.retraces.filter(({ node }) => node === item.id);
    const hazards = item.hazards.flatMap((index) => model.hazards[index] ?? []);
    const facts = [
      item.op !== item.label && item.op !== nameOf(item) && item.op,
      item.count != null && plural(item.count, 'iteration'),
      isGroup(item) && item.size > 0 && plural(item.size, 'statement'),
    ];
    const close = iconButton('Close details', ICONS.close, () => {
      controls.select(undefined);
      controls.focusGraph();
    });
    const steppers = this.steppers.map(({ node }) => node);
    return [
      element('div', 'gi-details-head', element('strong', ''), close),
      element(
        'div',
        'gi-facts',
        kindTag(item.kind),
        ...facts.map((f) => f && element('span', '', f)),
      ),
      model.error?.node === item.id && element('pre', 'gi-callout gi-is-error', model.error.text),
      ...hazards.map((found) => element('div', 'gi-callout gi-is-hazard', ...explainHazard(found))),
      ...breaks.map((found) => element('div', 'gi-callout gi-is-break', ...explainBreak(found))),
      ...retraces.map((found) =>
        element('div', 'gi-callout gi-is-retraced', ...explainRetrace(found)),
      ),
      ...item.flags.map((flag) => FLAG_NOTES[flag] && element('div', 'gi-muted', FLAG_NOTES[flag])),
      item.stop_gradient && element('div', 'gi-muted', 'No gradient flows through this.'),
      source(item),
      section('Iteration', steppers),
      this.values?.node,
      ...this.relatives(item),
      this.varying,
      ...(this.kernel.isAbsent ? [] : [primitivesOf(item, this.kernel), hloOf(item, this.kernel)]),
    ];
  }

  private relatives(item: Item): Part[] {
    const { byId } = this.exploration.tree;
    const links = (name: string, items: Item[]) =>
      section(name, items.slice(0, ROWS_SHOWN).map(this.link), items.length);
    const forward = item.forward ?? undefined;
    const known = forward === undefined ? undefined : byId.get(forward);
    const fetch = forward !== undefined && button('gi-row gi-link', this.go(forward), 'Show it');
    return [
      links(
        'Hazards inside',
        [...descendants(item, () => true)].filter((i) => i.hazards.length > 0),
      ),
      links(
        'Collectives inside',
        [...descendants(item, () => true)].filter((i) => !isGroup(i) && i.collectives.length > 0),
      ),
      fetch && section('Forward statement', [known ? this.link(known) : fetch]),
      links(
        'Backward pass',
        [...byId.values()].filter((other) => other.forward === item.id),
      ),
    ];
  }

  /** Reveals and selects another node. */
  private readonly link = (item: Item): HTMLElement =>
    button(
      'gi-row gi-link',
      this.go(item.id),
      element('span', 'gi-code', title(item)),
      item.span && element('span', 'gi-muted', place(item.span)),
    );

  private go(nodeId: number): () => void {
    return () => {
      this.controls.reveal(nodeId);
      this.controls.focusGraph();
    };
  }
}

function elements(parts: Part[]): HTMLElement[] {
  return parts.filter((part) => part instanceof HTMLElement);
}

function nameOf(item: Item): string {
  return heading(item).name || item.op || KIND_NAMES[item.kind];
}

function source({ kind, span, expr }: Item): HTMLElement | undefined {
  const text = [span?.text, expr].find(Boolean);
  if (!text) return undefined;
  if (kind === 'chunk' && !span) return section('Names', [codeLine(text)]);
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
