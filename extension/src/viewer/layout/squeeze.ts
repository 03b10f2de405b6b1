/** Graphviz spends width on straight links; this takes back what the viewer cannot spare. */
import { clamp } from './geometry';
import type { Plan, Slot } from './plan';

/** How much wider than its widest row a group may be, for the sake of straight links. */
const SLACK = 100;

export function squeeze(
  { rows, spacing: { gap } }: Plan,
  centres: Map<Slot, number>,
  rowWidth: number,
): Map<Slot, number> {
  const leftOf = (slot: Slot) => (centres.get(slot) ?? 0) - slot.width / 2;
  const packed = (row: Slot[]) => row.reduce((sum, slot) => sum + slot.width + gap, -gap);
  const widest = Math.max(...rows.map(packed));
  const width = clamp(rowWidth, widest, widest + SLACK);
  const slots = rows.flat();
  const left = Math.min(...slots.map(leftOf));
  const right = Math.max(...slots.map((slot) => leftOf(slot) + slot.width));
  if (right - left <= width) return centres;

  // The window goes where most of the picture is, so that few slots have to move.
  const area = (slot: Slot) => slot.width * slot.height;
  const moment = slots.reduce((sum, slot) => sum + area(slot) * (centres.get(slot) ?? 0), 0);
  const middle = moment / slots.reduce((sum, slot) => sum + area(slot), 0);
  const start = Math.round(clamp(middle - width / 2, left, right - width));
  const squeezed = new Map<Slot, number>();
  for (const row of rows) {
    let [free, needed] = [start, packed(row)];
    for (const slot of row.toSorted((a, b) => leftOf(a) - leftOf(b))) {
      const x = clamp(leftOf(slot), free, start + width - needed);
      squeezed.set(slot, x + slot.width / 2);
      free = x + slot.width + gap;
      needed -= slot.width + gap;
    }
  }
  return squeezed;
}
