/** Sorts a group's children into ranks: no item feeds another of its own or an earlier rank. */
import type { Item } from '../graph/item';
import type { Link } from '../graph/wiring';

/** For each child, in program order, the later siblings that it feeds. */
type Consumers = Map<Item, Item[]>;

export function consumersOf(items: Item[], links: Link[]): Consumers {
  const consumers: Consumers = new Map(items.map((item) => [item, []]));
  for (const { from, to, carried } of links) {
    if (from.item && to.item && !carried && from.item.order < to.item.order) {
      consumers.get(from.item)?.push(to.item);
    }
  }
  return consumers;
}

/** Few ranks. Each statement goes as late as it can, so that a value is made near its use. */
export function ranksByDepth(consumers: Consumers): Item[][] {
  const ranks = new Map<Item, number>();
  const rankOf = (item: Item) => ranks.get(item) ?? 0;
  for (const [item, later] of consumers) {
    for (const next of later) ranks.set(next, Math.max(rankOf(next), rankOf(item) + 1));
  }
  for (const [item, later] of [...consumers].reverse()) {
    if (later.length > 0) ranks.set(item, Math.min(...later.map(rankOf)) - 1);
  }
  const result: Item[][] = [];
  for (const item of consumers.keys()) (result[rankOf(item)] ??= []).push(item);
  return Object.values(result);
}

/** Program order, with each input just before its first use. In a column, links are shortest so. */
export function ranksInOrder(consumers: Consumers): Item[][] {
  const position = (item: Item) => {
    const uses = item.kind === 'input' ? (consumers.get(item) ?? []) : [];
    return uses.length > 0 ? Math.min(...uses.map(({ order }) => order)) - 0.5 : item.order;
  };
  const ranks: Item[][] = [];
  for (const item of [...consumers.keys()].sort((a, b) => position(a) - position(b))) {
    const last = ranks.at(-1);
    if (!last || last.some((other) => consumers.get(other)?.includes(item))) ranks.push([item]);
    else last.push(item);
  }
  return ranks;
}
