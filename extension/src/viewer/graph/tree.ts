/** Builds the hierarchy of a view model, and chooses what the first screen opens. */
import { checkReferences, type Contents, type ViewModel } from '../model';
import { foldChildren, type MakeChunk } from './chunks';
import {
  ancestors,
  blankItem,
  descendants,
  isGroup,
  isStatement,
  type Item,
  loneWrapper,
} from './item';

/** The most nodes on the first screen, and the most children of any group. */
export const MAX_NODES = 30;
/** A first screen with fewer statements than this says too little. */
const MIN_STATEMENTS = 5;
/** This many layers say more than the arithmetic inside one of them. */
const MIN_LAYERS = 2;
/** Runaway recursion nests hundreds of calls; the first screen stops here. */
const MAX_OPEN_DEPTH = 12;
/** Far below any id of the kernel's. */
const FIRST_CHUNK_ID = -(2 ** 45);
const CHUNKS_AT_A_NODE = 16;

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
  /** The groups whose contents only the kernel has. */
  withheld: Set<Item>;
  /** The statement that raised, if the cell failed in one. */
  failing: Item | undefined;
  /** The jitted calls that were traced anew, some of which may be withheld. */
  retraced: number[];
  /** The groups that are open on the first screen. */
  opening: ReadonlySet<Item>;
}

export function buildTree(model: ViewModel): Tree {
  const root = blankItem();
  const tree: Tree = {
    ...{ root, byId: new Map(), edges: [], withheld: new Set() },
    ...{ failing: undefined, opening: new Set() },
    retraced: model.retraces.flatMap(({ node }) => node ?? []),
  };
  addContents(tree, model);
  const failing = itemOrHolder(tree, model.error?.node);
  failing?.marks.add('error');
  for (const { node } of model.breaks) itemOrHolder(tree, node)?.marks.add('break');

  const focus = itemOrHolder(tree, model.answer?.focus?.node) ?? failing;
  const spine = (focus ? ancestors(focus) : wrappersUnder(root)).slice(0, MAX_OPEN_DEPTH);
  const make = chunkMaker(tree);
  foldSpine([root, ...spine], focus, make);
  for (const item of descendants(root, () => true)) foldChildren(item, MAX_NODES, make);
  summarize(root);
  return Object.assign(tree, { failing, opening: openFurther(root, spine) });
}

/** Fills withheld groups. Their contents bring all the edges that ended at the groups. */
export function graft(tree: Tree, groups: Item[], contents: Contents): void {
  checkReferences(contents, (id) => tree.byId.has(id));
  const filled = new Set(groups);
  for (const group of groups) {
    group.withheld = undefined;
    tree.withheld.delete(group);
  }
  tree.edges = tree.edges.filter(({ from, to }) => !filled.has(from) && !filled.has(to));
  addContents(tree, contents);
  const make = chunkMaker(tree);
  for (const group of groups) {
    foldChildren(group, MAX_NODES, make);
    for (const item of descendants(group, () => true)) foldChildren(item, MAX_NODES, make);
  }
  summarize(tree.root);
}

/** The withheld group that a statement lies in. */
export function holderOf({ withheld: groups }: Tree, id: number): Item | undefined {
  for (const group of groups) {
    if (group.withheld && group.withheld.start <= id && id < group.withheld.stop) return group;
  }
  return undefined;
}

function itemOrHolder(tree: Tree, id: number | null | undefined): Item | undefined {
  return id == null ? undefined : (tree.byId.get(id) ?? holderOf(tree, id));
}

function addContents(tree: Tree, { nodes, edges }: Contents): void {
  const { root, byId } = tree;
  for (const node of nodes) {
    const parent = (node.parent === null ? undefined : byId.get(node.parent)) ?? root;
    const marks = new Set([...node.flags, ...(node.withheld?.flags ?? [])]);
    const item = {
      ...node,
      source: node,
      parent,
      marks,
      children: [],
      order: -1,
      depth: 0,
      size: 0,
    };
    byId.set(item.id, item);
    parent.children.push(item);
    if (item.withheld) tree.withheld.add(item);
  }
  for (const id of tree.retraced) itemOrHolder(tree, id)?.marks.add('retraced');
  for (const edge of edges) {
    const [from, to] = [byId.get(edge.from), byId.get(edge.to)];
    const { meta, carried, stop_gradient: stopsGradient } = edge;
    if (from && to)
      tree.edges.push({ from, to, metas: meta ? [meta] : [], carried, stopsGradient });
  }
}

/** A chunk's id follows from its first node, so that viewers agree on it whatever they fetched. */
function chunkMaker({ byId }: Tree): MakeChunk {
  return (fields) => {
    let first = fields.children?.[0];
    while (first && !first.source) first = first.children[0];
    let id = FIRST_CHUNK_ID - (first?.id ?? 0) * CHUNKS_AT_A_NODE;
    while (byId.has(id)) id--;
    const item = { ...blankItem(), ...fields, id };
    byId.set(id, item);
    return item;
  };
}

/** The chain of groups under `group` that each hold nothing but the next. */
export function wrappersUnder(group: Item): Item[] {
  const chain: Item[] = [];
  let next = loneWrapper(group);
  for (; next && chain.length < MAX_OPEN_DEPTH; next = loneWrapper(next)) chain.push(next);
  return chain;
}

/** Shares the first screen's nodes among the nested groups that it has to open. */
function foldSpine(spine: Item[], focus: Item | undefined, make: MakeChunk): void {
  const levels = spine.map((group, index) => ({ group, keep: spine[index + 1] ?? focus }));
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
    item.size = item.withheld?.size ?? Number(!isGroup(item) && isStatement(item));
    for (const child of item.children) {
      child.parent = item;
      child.depth = item.depth + 1;
    }
  });
  for (const item of items.reverse()) {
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
      .filter((item) => item.children.length > 0 && item.depth <= MAX_OPEN_DEPTH)
      .filter((item) => statements.length < MIN_LAYERS || !isBasicLayer(item))
      .filter((item) => shown.length + item.children.length <= MAX_NODES)
      .sort((a, b) => weight(b) - weight(a))[0];
    if (!next || statements.length >= MIN_STATEMENTS) return open;
    open.add(next);
  }
}
