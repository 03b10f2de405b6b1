/** What a selection lights up: the nodes that feed it, those it feeds, and the links between. */
import { contains, type Item } from '../graph/item';
import type { Link } from '../graph/wiring';
import type { Scene } from '../layout/scene';

export type Role = 'selected' | 'linked';

export function highlight(scene: Scene, selected: Item | undefined): Map<Item | Link, Role> {
  const roles = new Map<Item | Link, Role>();
  if (!selected) return roles;
  for (const { link } of scene.routes) {
    for (const { from, to } of link.wires) {
      const leaves = contains(selected, from);
      if (leaves === contains(selected, to)) continue;
      roles.set(link, 'linked').set(leaves ? to : from, 'linked');
    }
  }
  return roles.set(selected, 'selected');
}
