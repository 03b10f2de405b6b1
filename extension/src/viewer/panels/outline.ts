/**
 * The nodes on show as an ARIA tree. Each entry lies, invisible, over its node, so that it also
 * serves magnifiers, tooltips and tests.
 */
import type { View } from '../canvas/view';
import { element, setAttributes } from '../dom';
import { isGroup, type Item } from '../graph/item';
import { describe } from '../graph/words';
import { type Box, handleOf, type Scene } from '../layout/scene';

export class Outline {
  readonly node: HTMLElement;
  private readonly layer = setAttributes(element('div', 'gi-outline-layer'), { role: 'none' });
  private readonly idPrefix = `gi-${Math.random().toString(36).slice(2)}-`;
  private entries = new Map<Item, HTMLElement>();
  private selected: HTMLElement | undefined;

  constructor(name: string) {
    this.node = setAttributes(element('div', 'gi-outline', this.layer), {
      role: 'tree',
      tabindex: 0,
      'aria-label': `Graph of ${name}`,
    });
  }

  show(scene: Scene): void {
    this.entries = new Map([...scene.boxes].map(([item, box]) => [item, this.entryFor(box)]));
    this.layer.replaceChildren(...this.entries.values());
  }

  select(item: Item | undefined): void {
    this.selected?.setAttribute('aria-selected', 'false');
    this.selected = item && this.entries.get(item);
    this.selected?.setAttribute('aria-selected', 'true');
    if (this.selected) this.node.setAttribute('aria-activedescendant', this.selected.id);
    else this.node.removeAttribute('aria-activedescendant');
  }

  follow({ x, y, k }: View): void {
    this.layer.style.transform = `translate(${x}px, ${y}px) scale(${k})`;
  }

  private entryFor(box: Box): HTMLElement {
    const { item } = box;
    const text = describe(item);
    const entry = setAttributes(element('div', 'gi-node', text), {
      id: `${this.idPrefix}${item.id}`,
      role: 'treeitem',
      title: text,
      'aria-level': item.depth,
      'aria-selected': false,
      ...(isGroup(item) && { 'aria-expanded': box.open }),
      'data-node-id': item.id,
      'data-kind': item.kind,
    });
    const { x, y, width, height } = handleOf(box);
    entry.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px`;
    return entry;
  }
}
