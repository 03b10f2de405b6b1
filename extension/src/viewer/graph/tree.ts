/** Builds the hierarchy of a view model, and chooses what the first screen opens. */
import type { ViewModel } from '../model';
import { foldChildren, type MakeChunk } from './chunks';
import { ancestors, descendants, isGroup, isStatement, type Item, loneWrapper } from './item';

/** The most nodes on the first screen, and the most children of any group. */
export const MAX_NODES = 30;
/** A first screen with fewer statements than this says too little. */
const MIN_STATEMENTS = 5;
/** This many layers say more than the arithmetic inside one of them. */
const MIN_LAYERS = 2;
/** Runaway recursion nests hundreds of calls; the first screen stops here. */
const MAX_OPEN_DEPTH = 12;

export interface Edge {
  from: Item;
  to: Item;
  /** The dtype and shape of the value, or of each one that the edge stands for. */
  metas: string[];
  carried: boolean;
  stopsGradient: boolean;
}

export interface Tree {
  root: Item;
  byId: Map<number, Item>;
  edges: Edge[];
  /** The statement that raised, if the cell failed in one. */
  failing: Item | undefined;
  /** The groups that are open on the first screen. */
  opening: ReadonlySet<Item>;
}

export function buildTree(model: ViewModel): Tree {
  const byId = new Map<number, Item>();
  let spareId = 0;
  const make: MakeChunk = (fields) => {
    while (byId.has(spareId)) spareId++;
    const item = { ...blankChunk(), id: spareId, ...fields };
    byId.set(item.id, item);
    return item;
  };
  const find = (id: number | null | undefined) => (id == null ? undefined : byId.get(id));

  const root = blankChunk();
  for (const node of model.nodes) {
    const parent = find(node.parent) ?? root;
    parent.children.push(make({ ...node, parent, marks: new Set(node.flags) }));
  }
  const failing = find(model.error?.node);
  failing?.marks.add('error');
  for (const { node } of model.breaks) find(node)?.marks.add('break');
  for (const id of model.hazards.flatMap(({ nodes }) => nodes)) find(id)?.marks.add('hazard');
  const edges = model.edges.flatMap(({ meta, carried, stop_gradient, ...ids }) => {
    const [from, to] = [find(ids.from), find(ids.to)];
    const metas = meta ? [meta] : [];
    return from && to ? [{ from, to, metas, carried, stopsGradient: stop_gradient }] : [];
  });

  const spine = (failing ? ancestors(failing) : wrappersUnder(root)).slice(0, MAX_OPEN_DEPTH);
  foldSpine([root, ...spine], failing, make);
  for (const item of descendants(root, () => true)) foldChildren(item, MAX_NODES, make);
  summarize(root);
  return { root, byId, edges, failing, opening: openFurther(root, spine) };
}

/** The chain of groups under `group` that each hold nothing but the next. */
export function wrappersUnder(group: Item): Item[] {
  const chain: Item[] = [];
  let next = loneWrapper(group);
  for (; next && chain.length < MAX_OPEN_DEPTH; next = loneWrapper(next)) chain.push(next);
  return chain;
}

function blankChunk(): Item {
  return {
    ...{ id: NaN, kind: 'chunk', label: '', op: '', expr: '', meta: '' },
    ...{ operands: [], results: [], params: [], contexts: [], flags: [], stop_gradient: false },
    ...{ parent: null, children: [], order: -1, depth: 0, size: 0, marks: new Set() },
  };
}

/** Shares the first screen's nodes among the nested groups that it has to open. */
function foldSpine(spine: Item[], failing: Item | undefined, make: MakeChunk): void {
  const levels = spine.map((group, index) => ({ group, keep: spine[index + 1] ?? failing }));
  levels.sort((a, b) => a.group.children.length - b.group.children.length);
  let room = MAX_NODES;
  levels.forEach(({ group, keep }, index) => {
    const rest = levels.slice(index).reduce((sum, level) => sum + level.group.children.length, 0);
    if (rest > room) foldChildren(group, Math.floor(room / (levels.length - index)), make, keep);
    room -= group.children.length;
  });
}

/** Fills in what follows from an item's place in the finished tree. */
function summarize(root: Item): void {
  const items = [root, ...descendants(root, () => true)];
  items.forEach((item, order) => {
    item.order = order;
    for (const child of item.children)
      Object.assign(child, { parent: item, depth: item.depth + 1 });
  });
  for (const item of items.reverse()) {
    if (!isGroup(item) && isStatement(item)) item.size = 1;
    if (!item.parent) continue;
    item.parent.size += item.size;
    for (const mark of item.marks) item.parent.marks.add(mark);
  }
}

function isBasicLayer(item: Item): boolean {
  return item.kind === 'layer' && !item.children.some(isGroup);
}

/** Opens the weightiest groups that fit, until the screen says something. */
function openFurther(root: Item, spine: Item[]): Set<Item> {
  const open = new Set(spine);
  // A backward pass is as big as its forward one, which says more.
  const weight = (item: Item) =>
    item.kind === 'chunk' || item.flags.includes('backward') ? 0 : item.size;
  for (;;) {
    const shown = [...descendants(root, (item) => open.has(item))];
    const statements = shown.filter((item) => isStatement(item) && !open.has(item));
    const next = statements
      .filter((item) => isGroup(item) && item.depth <= MAX_OPEN_DEPTH)
      .filter((item) => statements.length < MIN_LAYERS || !isBasicLayer(item))
      .filter((item) => shown.length + item.children.length <= MAX_NODES)
      .sort((a, b) => weight(b) - weight(a))[0];
    if (!next || statements.length >= MIN_STATEMENTS) return open;
    open.add(next);
  }
}
