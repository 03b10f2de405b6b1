/** A chart of an answer, along the program's order. A point leads to its statement. */
import { isAt } from '../answers/places';
import { type Plot, plotOf } from '../answers/plot';
import { element, setAttributes, svgElement } from '../dom';
import { figureText } from '../graph/amounts';
import { clamp } from '../layout/geometry';
import type { Chart, Place } from '../model';
import type { Sheet } from './answer';

type Spot = Plot['spots'][number];

/** More points than this would run together as dots. */
const MOST_DOTS = 40;
/** How much less a distance counts up and down than sideways, in finding the nearest point. */
const VERTICAL_WEIGHT = 0.3;
const MOVES: Record<string, number> = {
  ...{ ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity },
};

export function chartSheet(chart: Chart, go: (place: Place) => void): Sheet {
  const { spots, ticks, peak } = plotOf(chart);
  const highest = spots.find(({ point }) => point === peak);
  const isFinite = ({ point }: Spot) => Number.isFinite(point.value);
  const dots = spots.filter((s) => spots.length <= MOST_DOTS || !isFinite(s));
  const cursor = element('span', 'gi-chart-cursor');
  const readout = element('div', 'gi-chart-readout');
  const area = element(
    'div',
    'gi-chart-area',
    ...ticks.map(({ y, text }) => put(element('div', 'gi-tick', element('span', '', text)), 0, y)),
    curve(spots.filter(isFinite), !chart.scale),
    ...dots.map((s) => put(element('span', isFinite(s) ? 'gi-dot' : 'gi-dot gi-odd'), s.x, s.y)),
    highest && put(element('span', 'gi-dot gi-peak'), highest.x, highest.y),
    cursor,
  );
  setAttributes(area, { role: 'slider', tabindex: 0, 'aria-label': chart.title });
  setAttributes(area, { 'aria-valuemin': 0, 'aria-valuemax': spots.length - 1 });

  let chosen: Spot | undefined;
  const read = (spot = chosen) => {
    cursor.hidden = !spot;
    const told = spot ?? highest ?? spots[0];
    if (!told) return;
    put(cursor, told.x, told.y);
    const figure = (told === highest ? 'peak ' : '') + figureText(told.point.value, chart);
    const label = element('span', 'gi-cut gi-code gi-muted', told.point.label);
    const aside = peak && told !== highest && `peak ${figureText(peak.value, chart)}`;
    readout.replaceChildren(element('b', '', figure), label, element('span', 'gi-muted', aside));
    area.ariaValueNow = String(spots.indexOf(told));
    area.ariaValueText = readout.title = `${figure}, ${told.point.label}`;
  };
  const choose = (spot: Spot | undefined) => {
    if (spot?.point.place) go(spot.point.place);
    chosen = spot;
    read();
  };
  area.addEventListener('pointermove', (event) => {
    read(nearest(spots, area, event));
  });
  area.addEventListener('pointerleave', () => {
    read();
  });
  area.addEventListener('click', (event) => {
    choose(nearest(spots, area, event));
  });
  area.addEventListener('keydown', (event) => {
    const move = event.key === 'Enter' ? 0 : MOVES[event.key];
    if (move === undefined) return;
    event.preventDefault();
    choose(spots[clamp(Number(area.ariaValueNow) + move, 0, spots.length - 1)]);
  });
  const select = (shown: Place | undefined) => {
    if (!isAt(chosen?.point.place, shown)) chosen = spots.find((s) => isAt(s.point.place, shown));
    read();
  };
  read();
  const node = element('div', 'gi-chart', readout, area);
  const letters = ticks.reduce((most, { text }) => Math.max(most, text.length), 1);
  node.style.setProperty('--gi-letters', String(letters));
  return { title: chart.title, node, select };
}

function put(node: HTMLElement, x: number, y: number): HTMLElement {
  Object.assign(node.style, { left: `${100 * x}%`, top: `${100 * (1 - y)}%` });
  return node;
}

/** It stretches with the viewer, so it holds no text and no dots. */
function curve(spots: Spot[], isFilled: boolean): SVGElement {
  const svg = svgElement('svg', { viewBox: '0 0 1 1', preserveAspectRatio: 'none' });
  const points = spots.map(({ x, y }) => `${x},${1 - y}`).join(' ');
  const under = `${spots[0]?.x ?? 0},1 ${points} ${spots.at(-1)?.x ?? 0},1`;
  if (isFilled) svg.append(svgElement('polygon', { points: under }));
  svg.append(svgElement('polyline', { points }));
  return svg;
}

function nearest(spots: Spot[], area: HTMLElement, event: MouseEvent): Spot | undefined {
  const { left, bottom, width, height } = area.getBoundingClientRect();
  const distance = ({ x, y }: Spot) =>
    Math.hypot(
      left + x * width - event.clientX,
      (bottom - y * height - event.clientY) * VERTICAL_WEIGHT,
    );
  return spots.reduce((a, b) => (a && distance(a) <= distance(b) ? a : b), spots[0]);
}
