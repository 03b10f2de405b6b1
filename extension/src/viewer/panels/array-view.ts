/** One array's statistics, its histogram, and a heat map of a slice. */
import { percent, type Slice, subscript, type Summary } from '../answers/summary';
import { element, setAttributes, svgElement } from '../dom';
import { magnitude } from '../graph/amounts';
import { plural } from '../graph/item';
import { clamp } from '../layout/geometry';

/** Cells of one shade share a path. */
const SHADES = 24;
const MAP = { rowHeight: 16, mostHeight: 132, mostCellWidth: 28 };

export function arrayView(summary: Summary): HTMLElement {
  const { shape, slice, min, max, histogram } = summary;
  const view = element('div', 'gi-array');
  const only = slice?.cells[0]?.[0];
  if (only !== undefined && shape.every((size) => size === 1)) {
    const kind = Number.isFinite(only) ? '' : 'gi-odd';
    const text = Number.isFinite(only) ? String(Number(only.toPrecision(7))) : magnitude(only);
    view.append(element('div', 'gi-code', element('b', kind, text)));
  } else if (!slice) {
    view.append(element('div', 'gi-muted', 'It holds no numbers.'));
  } else {
    view.append(statistics(summary));
    if (min != null && max != null && min < max) view.append(bars(histogram, min, max));
    view.append(heatMap(shape, slice));
  }
  return view;
}

function statistics({ min, max, mean, std, zeros, nans, infinities }: Summary): HTMLElement {
  const pair = (name: string, text: string, kind = '') =>
    element('div', kind, element('span', 'gi-muted', name), element('span', '', text));
  const moments = Object.entries({ min, max, mean, std });
  return element(
    'div',
    'gi-statistics',
    ...moments.map(([name, value]) => value != null && pair(name, magnitude(value))),
    pair('zeros', percent(zeros)),
    pair('NaN', percent(nans), nans > 0 ? 'gi-odd' : ''),
    infinities > 0 && pair('infinite', percent(infinities), 'gi-odd'),
  );
}

function bars(counts: number[], min: number, max: number): HTMLElement {
  const most = counts.reduce((a, b) => Math.max(a, b), 1);
  const edge = (i: number) => magnitude(min * (1 - i / counts.length) + max * (i / counts.length));
  const columns = counts.map((count, i) => {
    const bar = element('span', '');
    bar.title = `${edge(i)} to ${edge(i + 1)}: ${plural(count, 'element')}`;
    // A lone outlier must show.
    bar.style.setProperty('--gi-share', count ? `max(${(100 * count) / most}%, 2px)` : '0%');
    return bar;
  });
  const picture = element('div', 'gi-histogram', ...columns);
  const ends = [min, max].map((end) => element('span', '', magnitude(end)));
  setAttributes(picture, { role: 'img', 'aria-label': 'Histogram' });
  return element('div', '', picture, element('div', 'gi-row gi-caption', ...ends));
}

function heatMap(shape: number[], slice: Slice): HTMLElement {
  const { cells } = slice;
  const [rows, columns] = [cells.length, cells[0]?.length ?? 1];
  const finite = cells.flat().filter(Number.isFinite);
  const extreme = finite.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const paths = new Map<string, string>();
  cells.forEach((row, y) => {
    row.forEach((value, x) => {
      const colour = colourOf(value, extreme);
      paths.set(colour, `${paths.get(colour) ?? ''}M${x} ${y}h1v1h-1z`);
    });
  });
  const map = svgElement('svg', {
    ...{ class: 'gi-heat-map', role: 'img', 'aria-label': 'Heat map' },
    ...{ viewBox: `0 0 ${columns} ${rows}`, preserveAspectRatio: 'none' },
  });
  map.style.height = `${Math.min(rows * MAP.rowHeight, MAP.mostHeight)}px`;
  map.style.maxWidth = `${columns * MAP.mostCellWidth}px`;
  for (const [colour, d] of paths) {
    map.appendChild(svgElement('path', { d })).style.fill = colour;
  }

  const key = keyOf(cells.flat(), extreme);
  const caption = element('div', 'gi-caption gi-heat-key', ...key);
  map.addEventListener('pointermove', ({ clientX, clientY }) => {
    const { left, top, width, height } = map.getBoundingClientRect();
    const x = clamp(Math.floor(((clientX - left) / width) * columns), 0, columns - 1);
    const y = clamp(Math.floor(((clientY - top) / height) * rows), 0, rows - 1);
    const value = element('b', '', magnitude(cells[y]?.[x] ?? NaN));
    caption.replaceChildren(element('span', '', subscript(shape, slice, y, x)), value);
  });
  map.addEventListener('pointerleave', () => {
    caption.replaceChildren(...key);
  });
  const [down, across] = slice.steps;
  const covers = `A cell shows the largest of ${down} × ${across} elements.`;
  return element(
    'div',
    '',
    map,
    caption,
    down * across > 1 && element('div', 'gi-caption', covers),
  );
}

function colourOf(value: number, extreme: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'var(--gi-mark)' : 'var(--gi-text)';
  const shade = Math.ceil((SHADES * Math.abs(value)) / (extreme || 1));
  const strength = (75 * shade) / SHADES;
  return `color-mix(in srgb, var(--gi-${value < 0 ? 'cold' : 'hot'}) ${strength}%, var(--gi-background))`;
}

function keyOf(values: number[], extreme: number): HTMLElement[] {
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), 0);
  const high = finite.reduce((a, b) => Math.max(a, b), 0);
  const ramp = element('span', 'gi-ramp');
  const zero = `var(--gi-background) ${(-100 * low) / (high - low)}%`;
  ramp.style.background = `linear-gradient(90deg, ${colourOf(low, extreme)}, ${zero}, ${colourOf(high, extreme)})`;
  const swatch = (value: number) => {
    const patch = element('span', 'gi-swatch');
    patch.style.background = colourOf(value, extreme);
    return element('span', '', patch, magnitude(value));
  };
  return [
    low < high && element('span', '', magnitude(low), ramp, magnitude(high)),
    values.some(Number.isNaN) && swatch(NaN),
    values.some((value) => Math.abs(value) === Infinity) && swatch(Infinity),
  ].filter((part) => part !== false);
}
