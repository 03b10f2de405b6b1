/** How strongly an overlay colours each node on show. */
import type { Figures } from '../graph/figures';
import type { Item } from '../graph/item';
import { logarithmic } from '../graph/logarithmic';
import type { Scene } from '../layout/scene';

export interface Heat {
  /** The ends of the scale, which includes zero unless it is logarithmic. */
  low: number;
  high: number;
  /** From -1 to 1, by the end that is further from zero. */
  levels: Map<Item, number>;
  marked: Set<Item>;
}

/** The scale spans the closed nodes, since an open group's sum would leave its contents pale. */
export function heatOf(scene: Scene, figures: Figures, isScale = false): Heat {
  const heat: Heat = { low: 0, high: 0, levels: new Map(), marked: new Set() };
  for (const { item, open } of scene.boxes.values()) {
    const figure = figures.get(item);
    if (figure?.marks.length) heat.marked.add(item);
    if (open || figure?.value === undefined) continue;
    heat.low = Math.min(heat.low, figure.value);
    heat.high = Math.max(heat.high, figure.value);
    heat.levels.set(item, figure.value);
  }
  if (isScale) {
    const { low, high, levelOf } = logarithmic(heat.levels.values());
    for (const [item, value] of heat.levels) heat.levels.set(item, levelOf(value));
    return { ...heat, low, high };
  }
  const extreme = Math.max(heat.high, -heat.low) || 1;
  for (const [item, value] of heat.levels) heat.levels.set(item, value / extreme);
  return heat;
}
