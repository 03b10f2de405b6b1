/** A node of the hierarchy that the viewer shows. */
import { type Flag, GROUP_KINDS, type ViewNode } from '../model';

export type Kind = ViewNode['kind'];

export interface Item extends Omit<ViewNode, 'parent'> {
  /** The node as the kernel sent it, in its first iteration. The viewer's own chunks have none. */
  source: ViewNode | undefined;
  parent: Item | null;
  children: Item[];
  /** Position in program order, over the whole tree. */
  order: number;
  /** 0 for the root, which is not drawn. */
  depth: number;
  /** The number of statements inside, with a loop's body counted once. */
  size: number;
  /** The item's own flags and those of everything inside it. */
  marks: Set<Flag>;
}

export function blankItem(): Item {
  return {
    ...{ id: NaN, kind: 'chunk', label: '', op: '', expr: '', meta: '', source: undefined },
    ...{ operands: [], results: [], params: [], contexts: [], flags: [], hazards: [], varying: [] },
    ...{ stop_gradient: false, is_run: false, collectives: [] },
    ...{ parent: null, children: [], order: -1, depth: 0, size: 0, marks: new Set() },
  };
}

export function isGroup(item: Item): boolean {
  return item.children.length > 0 || Boolean(item.withheld);
}

/** Whether the item is named after code that it runs, even if none of that was recorded. */
export function isScope(item: Item): boolean {
  return isGroup(item) || GROUP_KINDS.some((kind) => kind === item.kind);
}

export function isStatement(item: Item): boolean {
  if (item.kind === 'chunk') return Boolean(item.withheld) || item.children.some(isStatement);
  return item.kind !== 'input' && item.kind !== 'output';
}

/** The groups around an item, outermost first, without the root. */
export function ancestors(item: Item): Item[] {
  const groups: Item[] = [];
  for (let group = item.parent; group?.parent; group = group.parent) groups.push(group);
  return groups.reverse();
}

export function contains(group: Item, item: Item): boolean {
  let inner: Item | null = item;
  while (inner && inner.depth > group.depth) inner = inner.parent;
  return inner === group;
}

/** The items under `root` in program order, entering only the groups that `enter` accepts. */
export function* descendants(root: Item, enter: (group: Item) => boolean): Generator<Item> {
  // A stack, since traced recursion can nest deeper than the call stack allows.
  const stack = root.children.toReversed();
  for (let item = stack.pop(); item; item = stack.pop()) {
    yield item;
    if (enter(item)) for (const child of item.children.toReversed()) stack.push(child);
  }
}

/** The group that is all there is to see inside `group`, if there is one. */
export function loneWrapper(group: Item): Item | undefined {
  const [first, second] = group.children.filter(isStatement);
  return first && !second && first.children.length > 0 ? first : undefined;
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}
