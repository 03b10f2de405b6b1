/**
 * Lifts edges to the items on show, and cuts each at the borders of the open groups that it
 * crosses, so that every group can be laid out alone.
 */
import { descendants, type Item } from './item';
import type { Edge, Tree } from './tree';

const MOST_METAS = 8;

/** One end of a link: a child of the group, or the group's own border (`item` is null). */
export interface End {
  item: Item | null;
  /** Which crossing of the border, or of an open child's border: the id of the value's source. */
  port: number;
}

/** The part of one or more wires that lies directly in one group. */
export interface Link {
  from: End;
  to: End;
  carried: boolean;
  /** The lifted edges that run through this link. */
  wires: Edge[];
}

export async function linksByGroup(
  tree: Tree,
  open: ReadonlySet<Item>,
  pause?: () => Promise<void> | undefined,
): Promise<Map<Item, Link[]>> {
  const groups = new Map<Item, Map<string, Link>>();
  for (const wire of liftEdges(tree, open)) {
    const paused = pause?.();
    if (paused) await paused;
    for (const [group, from, to, carried] of hops(wire)) {
      const links = groups.get(group) ?? new Map<string, Link>();
      groups.set(group, links);
      const key = [from.item?.id, from.port, to.item?.id, to.port, carried].join();
      const link = links.get(key) ?? { from, to, carried, wires: [] };
      links.set(key, link);
      link.wires.push(wire);
    }
  }
  return new Map([...groups].map(([group, links]) => [group, [...links.values()]]));
}

export function liftEdges({ root, edges }: Tree, open: ReadonlySet<Item>): Edge[] {
  const hiddenIn = new Map<Item, Item>();
  for (const item of descendants(root, () => true)) {
    const { parent } = item;
    if (!parent || parent === root) continue;
    const cover = hiddenIn.get(parent) ?? (open.has(parent) ? undefined : parent);
    if (cover) hiddenIn.set(item, cover);
  }
  const wires = new Map<string, Edge>();
  for (const edge of edges) {
    const from = hiddenIn.get(edge.from) ?? edge.from;
    const to = hiddenIn.get(edge.to) ?? edge.to;
    if (from === to) continue;
    const key = `${from.id},${to.id},${edge.carried}`;
    const twin = wires.get(key);
    if (!twin) {
      wires.set(key, { ...edge, from, to, metas: [...edge.metas] });
      continue;
    }
    const isNew = (meta: string) => twin.metas.length < MOST_METAS && !twin.metas.includes(meta);
    twin.metas.push(...edge.metas.filter(isNew));
    twin.stopsGradient &&= edge.stopsGradient;
  }
  return [...wires.values()];
}

type Hop = [group: Item, from: End, to: End, carried: boolean];

function hops({ from, to, carried }: Edge): Hop[] {
  const [up, down] = [pathFromRoot(from), pathFromRoot(to)];
  let level = 0;
  while (up[level + 1] && up[level + 1] === down[level + 1]) level++;
  // A value passed from one run of iterations to the next run flows forward like any other.
  const [source, target] = [up[level + 1], down[level + 1]];
  const isRun = (item: Item | undefined) => item?.kind === 'loop' || item?.is_run;
  const betweenRuns = isRun(source) && isRun(target) && from.order < to.order;
  const isBackEdge = carried && !betweenRuns;
  if (isBackEdge) {
    const loop = up.slice(0, level + 1).findLastIndex((item) => item.kind === 'loop');
    if (loop >= 0) level = loop;
  }

  const leaving = (item: Item | undefined): End => ({ item: item ?? null, port: from.id });
  const entering = (item: Item | undefined): End => ({
    item: item ?? null,
    port: !item || item === to ? to.id : from.id,
  });
  const border = leaving(undefined);
  const result: Hop[] = [];
  up.slice(0, -1).forEach((group, depth) => {
    if (depth > level) result.push([group, leaving(up[depth + 1]), border, false]);
  });
  down.slice(0, -1).forEach((group, depth) => {
    if (depth > level) result.push([group, border, entering(down[depth + 1]), false]);
  });
  const shared = up[level];
  if (shared) result.push([shared, leaving(up[level + 1]), entering(down[level + 1]), isBackEdge]);
  return result;
}

function pathFromRoot(item: Item): Item[] {
  const path = [item];
  for (let group = item.parent; group; group = group.parent) path.push(group);
  return path.reverse();
}
