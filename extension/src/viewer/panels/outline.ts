/**
 * The nodes on show as an ARIA tree. Each entry lies, invisible, over its node, so that it also
 * serves magnifiers, tooltips and tests. Of a big graph it holds the selection and what is in view.
 */
import type { View } from '../canvas/view';
import { element, setAttributes } from '../dom';
import { isGroup, type Item } from '../graph/item';
import { describe } from '../graph/words';
import type { Rect } from '../layout/geometry';
import { type Box, boxesIn, handleOf, type Scene } from '../layout/scene';

const MOST_ENTRIES = 300;
/** Entries follow the camera once it has rested this long. */
const REST_MS = 150;

export class Outline {
  readonly node: HTMLElement;
  private readonly layer = setAttributes(element('div', 'gi-outline-layer'), { role: 'none' });
  private readonly idPrefix = `gi-${Math.random().toString(36).slice(2)}-`;
  private entries = new Map<Item, HTMLElement>();
  private scene: Scene | undefined;
  private selected: Item | undefined;
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(name: string, lifetime: AbortSignal) {
    this.node = setAttributes(element('div', 'gi-outline', this.layer), {
      role: 'tree',
      tabindex: 0,
      'aria-label': `Graph of ${name}`,
    });
    lifetime.addEventListener('abort', () => {
      clearTimeout(this.timer);
    });
  }

  show(scene: Scene, selected: Item | undefined): void {
    if (this.selected) this.entries.get(this.selected)?.setAttribute('aria-selected', 'false');
    this.selected = selected;
    if (scene !== this.scene) {
      this.scene = scene;
      this.entries.clear();
      this.fill(scene.boxes.size <= MOST_ENTRIES ? [...scene.boxes.values()] : []);
    } else if (selected && !this.entries.has(selected)) {
      this.fill([...this.entries.keys()].flatMap((item) => scene.boxes.get(item) ?? []));
    }
    const entry = selected && this.entries.get(selected);
    entry?.setAttribute('aria-selected', 'true');
    if (entry) this.node.setAttribute('aria-activedescendant', entry.id);
    else this.node.removeAttribute('aria-activedescendant');
  }

  follow({ x, y, k }: View, inView: Rect): void {
    this.layer.style.transform = `translate(${x}px, ${y}px) scale(${k})`;
    clearTimeout(this.timer);
    const { scene } = this;
    if (!scene || scene.boxes.size <= MOST_ENTRIES) return;
    this.timer = setTimeout(() => {
      if (scene === this.scene) this.fill(boxesIn(scene, inView).slice(0, MOST_ENTRIES));
    }, REST_MS);
  }

  private fill(boxes: Box[]): void {
    const selected = this.selected && this.scene?.boxes.get(this.selected);
    const all = selected && !boxes.includes(selected) ? [...boxes, selected] : boxes;
    all.sort((a, b) => a.item.order - b.item.order);
    const known = this.entries;
    this.entries = new Map(all.map((box) => [box.item, known.get(box.item) ?? this.entryFor(box)]));
    this.layer.replaceChildren(...this.entries.values());
  }

  private entryFor(box: Box): HTMLElement {
    const { item } = box;
    const text = describe(item, box.caption.extras);
    const siblings = item.parent?.children ?? [];
    const entry = setAttributes(element('div', 'gi-node', text), {
      id: `${this.idPrefix}${item.id}`,
      role: 'treeitem',
      title: text,
      'aria-level': item.depth,
      'aria-posinset': siblings.indexOf(item) + 1,
      'aria-setsize': siblings.length,
      'aria-selected': item === this.selected,
      ...(isGroup(item) && { 'aria-expanded': box.open }),
      'data-node-id': item.id,
      'data-kind': item.kind,
    });
    const { x, y, width, height } = handleOf(box);
    entry.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px`;
    for (const { step, x: left, y: middle, width: wide } of box.caption.runs) {
      if (!step) continue;
      const arrow = entry.appendChild(element('span', 'gi-step'));
      arrow.title = step > 0 ? 'Next iteration (])' : 'Previous iteration ([)';
      arrow.dataset.step = String(step);
      arrow.style.cssText = `left:${left}px;top:${middle - 7}px;width:${wide}px`;
    }
    return entry;
  }
}
