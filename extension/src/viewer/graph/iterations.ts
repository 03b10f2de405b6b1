/** Retells a loop's body in the words of one iteration. */
import type { Value, VaryingName } from '../model';
import { ancestors, contains, descendants, type Item } from './item';
import { holderOf, type Tree } from './tree';

/** For each loop that shows one iteration, how many come before it. The others show them all. */
export type Steps = ReadonlyMap<Item, number>;

/** Whether the item's children are a body that ran `count` times. */
export function iterates(item: Item): boolean {
  return item.first != null;
}

export function canStep(item: Item): boolean {
  return iterates(item) && (item.count ?? 0) > 1;
}

/** As Python counts. A backward pass runs from the end, and keeps the forward numbers. */
export function iterationNumber({ first, counts_down_from }: Item, offset: number): number {
  return counts_down_from == null ? (first ?? 0) + offset : counts_down_from - offset;
}

export function offsetOfNumber({ first, counts_down_from }: Item, number: number): number {
  return counts_down_from == null ? number - (first ?? 0) : counts_down_from - number;
}

/** The stop for all iterations lies between the last and the first. */
export function stepFrom(loop: Item, offset: number | undefined, by: number): number | undefined {
  const count = loop.count ?? 0;
  const next = ((offset ?? count) + by + count + 1) % (count + 1);
  return next === count ? undefined : next;
}

export function nameIn(column: VaryingName, offset: number): string {
  if ('names' in column) return column.names[Math.min(offset, column.names.length - 1)] ?? '';
  return `${column.before}${column.start + offset * column.step}${column.after}`;
}

/** Sets the names and the path of everything inside `group`. */
export function retell(tree: Tree, group: Item, steps: Steps): void {
  for (const item of descendants(group, () => true)) {
    const { source } = item;
    if (!source) continue;
    // An outer loop's names are those of each inner iteration, so the inner loop goes first.
    const loops = ancestors(item).filter((loop) => steps.has(loop));
    const renames = loops
      .reverse()
      .map((loop) => renamesIn(tree, loop, steps.get(loop) ?? 0, item));
    const rename = (name: string) => renames.reduce((now, map) => map.get(now) ?? now, name);
    const renamed = (values: Value[]) => values.map((v) => ({ ...v, name: rename(v.name) }));
    item.label = item.kind === 'layer' ? rename(source.label) : source.label;
    item.operands = renamed(source.operands);
    item.params = renamed(source.params);
    item.path = source.path && pathIn(item, source.path, steps);
  }
}

function renamesIn(tree: Tree, loop: Item, offset: number, item: Item): Map<string, string> {
  const columns = loop.varying.filter(({ node }) => {
    const owner = tree.byId.get(node) ?? holderOf(tree, node);
    return owner && (contains(owner, item) || contains(item, owner));
  });
  return new Map(columns.map((column) => [nameIn(column, 0), nameIn(column, offset)]));
}

/** Each group's name in a path is followed by the iterations of the loops just outside it. */
function pathIn(item: Item, first: string, steps: Steps): string {
  const segments: string[] = [];
  let rest = first;
  let loops: Item[] = [];
  const take = (was: string, name: string) => {
    const subscripts = /^(\[\d+\])*/.exec(rest.slice(was.length))?.[0] ?? '';
    const numbers = loops.map((loop) => `[${iterationNumber(loop, steps.get(loop) ?? 0)}]`);
    segments.push(name + numbers.slice(0, subscripts.split('[').length - 1).join(''));
    rest = rest.slice(was.length + subscripts.length + 1);
    loops = [];
  };
  for (const group of [...ancestors(item), item]) {
    if (group.kind === 'loop' || group.kind === 'chunk') {
      if (group !== item && iterates(group)) loops.push(group);
    } else if (group !== item || ['call', 'layer', 'transform'].includes(item.kind)) {
      const was = group.source?.label ?? '';
      if (!rest.startsWith(was)) return first;
      take(was, group.label);
    }
  }
  if (rest.startsWith('loop')) take('loop', 'loop');
  return segments.join('/');
}
