/** Stroked paths on a 12 by 12 grid, drawn both on the canvas and in the DOM. */
import type { Kind } from './graph/item';

export const KIND_ICONS: Record<Kind, string> = {
  input: 'M6 1v7M3 5l3 3 3-3M2 11h8',
  output: 'M2 1h8M6 4v7M3 8l3 3 3-3',
  api: 'M9.5 1.5C7 .5 6.5 2.5 6 6s-1 5.5-3.5 4.5M3.5 5h5',
  method: 'M6 1.5v6M3 4.5h6M3 10h6',
  host: 'M1.5 2h9v6h-9zM4 10.5h4',
  call: 'M4 1.5c-2.5 2.5-2.5 6.5 0 9M8 1.5c2.5 2.5 2.5 6.5 0 9',
  layer: 'M6 1.5 11 4.5 6 7.5 1 4.5zM1 7.5l5 3 5-3',
  transform: 'M7 1 2.5 7H6l-1 4 4.5-6H6z',
  loop: 'M10.2 7A4.3 4.3 0 1 1 9.5 3.5M10 1v3H7',
  chunk: 'M2 3h8M2 6h8M2 9h8',
};

export const ICONS = {
  expand: 'M4 2l4 4-4 4',
  collapse: 'M2 4l4 4 4-4',
  zoomIn: 'M6 2v8M2 6h8',
  zoomOut: 'M2 6h8',
  fit: 'M1.5 4V1.5H4M8 1.5h2.5V4M10.5 8v2.5H8M4 10.5H1.5V8',
  reset: 'M1.5 6 6 1.5 10.5 6M3 5v5.5h6V5',
  gradient: 'M1.5 2h9L6 10.5z',
  previous: 'M7.5 3l-3 3 3 3',
  next: 'M4.5 3l3 3-3 3',
  search: 'M5 1.5a3.5 3.5 0 1 0 .01 0M7.7 7.7l3 3',
  overlay: 'M2 10.5v-3M6 10.5v-9M10 10.5v-6',
  text: 'M1.5 2.5h9M4 6h6.5M4 9.5h4.5',
  more: 'M2 5.5v1M6 5.5v1M10 5.5v1',
  check: 'M2 6.5l3 3 5-6.5',
  analyse: 'M1 6.5h2.2L5 2l2 8 1.8-3.5H11',
  alert: 'M6 1.3 11.2 10.5H.8zM6 4.8v2.4M6 8.9v.01',
  info: 'M6 1a5 5 0 1 0 .01 0M6 5.6v3M6 3.6v.01',
  close: 'M2.5 2.5l7 7M9.5 2.5l-7 7',
};
