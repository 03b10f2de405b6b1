import type { Place } from '../model';

/** A place may have indices for loops that the graph does not step through, such as a scan's. */
export function isAt(place: Place | null | undefined, shown: Place | undefined): boolean {
  if (!place || place.node !== shown?.node) return false;
  return shown.indices.every((index, level) => index === (place.indices[level] ?? index));
}
