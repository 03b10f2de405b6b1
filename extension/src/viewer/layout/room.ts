/** Shares the width of a narrow column among nested groups, the links beside them, and nodes. */
import type { Item } from '../graph/item';
import type { Link } from '../graph/wiring';
import { guttersFor } from './place';
import { planGroup, spacingFor } from './plan';

export interface Room {
  /** How wide each item may be. */
  of: Map<Item, number>;
  /** How wide the rows of each open group may be. */
  inside: Map<Item, number>;
}

/** A column has one node in a row, so its lanes are known before any size is. */
export async function roomInColumn(
  outerFirst: Item[],
  links: Map<Item, Link[]>,
  width: number,
  pause: () => Promise<void> | undefined,
): Promise<Room> {
  const spacing = spacingFor(width);
  const room: Room = { of: new Map(), inside: new Map() };
  for (const group of outerFirst) {
    await pause();
    const own = links.get(group) ?? [];
    const inside = (room.of.get(group) ?? width) - 2 * spacing.padding - guttersFor(own);
    room.inside.set(group, inside);
    const shapes = new Map(group.children.map((child) => [child, { width: 0, height: 0 }]));
    const { children, rows } = planGroup(shapes, own, inside, spacing);
    for (const [child, { row }] of children) {
      const lanes = (rows[row]?.length ?? 1) - 1;
      room.of.set(child, inside - lanes * (spacing.gap + 1));
    }
  }
  return room;
}
