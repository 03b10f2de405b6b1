/** All that a user can do to a viewer. Keys, the pointer and the panels share these. */
import type { Format } from './canvas/download';
import type { Item } from './graph/item';

export interface Controls {
  selected: () => Item | undefined;
  select: (item: Item | undefined) => void;
  /** Selects and centres a node, also one that has to be fetched. */
  reveal: (nodeId: number, indices?: number[]) => void;
  toggle: (group: Item) => void;
  /** Of the selected group, or else of the whole graph. */
  openAll: () => void;
  closeAll: () => void;
  /** Shows one iteration of a loop, or all of them. */
  step: (loop: Item, offset: number | undefined) => void;
  stepBy: (loop: Item, by: number) => void;
  showOverlay: (name: string | undefined) => void;
  nextOverlay: () => void;
  toggleGradients: () => void;
  toggleText: () => void;
  toggleMinimap: () => void;
  search: () => void;
  focusGraph: () => void;
  zoomIn: () => void;
  zoomOut: () => void;
  fit: () => void;
  reset: () => void;
  dismissAnswer: () => void;
  download: (format: Format) => void;
}
