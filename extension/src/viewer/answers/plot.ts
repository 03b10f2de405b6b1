/** Where a chart's points and grid lines go, from 0 to 1 along each axis. */
import { figureText } from '../graph/amounts';
import type { Chart } from '../model';

export type Point = Chart['points'][number];

export interface Plot {
  /** A NaN or an infinity is at the top, and a zero of a logarithmic axis at the bottom. */
  spots: { x: number; y: number; point: Point }[];
  ticks: { y: number; text: string }[];
  /** The first of the greatest finite points. */
  peak: Point | undefined;
}

interface Axis {
  yOf: (value: number) => number;
  ticks: number[];
}

const MOST_STEPS = 4;

export function plotOf(chart: Chart): Plot {
  const { points, count } = chart;
  const finite = points.filter(({ value }) => Number.isFinite(value));
  const values = finite.map(({ value }) => value);
  const { yOf, ticks } = chart.scale ? logAxis(values) : linearAxis(values);
  const spots = points.map((point) => ({
    x: count > 1 ? Math.min(point.at / (count - 1), 1) : 0.5,
    y: Number.isFinite(point.value) ? yOf(point.value) : 1,
    point,
  }));
  return {
    spots,
    ticks: ticks
      .filter(Number.isFinite)
      .map((value) => ({ y: yOf(value), text: value ? figureText(value, chart) : '0' })),
    peak: finite.reduce((a, b) => (a && a.value >= b.value ? a : b), finite[0]),
  };
}

/** It includes zero, and ends at round numbers. */
function linearAxis(values: number[]): Axis {
  const [low, high] = extent([0, ...values]);
  const least = high / MOST_STEPS - low / MOST_STEPS || 1;
  const power = 10 ** Math.floor(Math.log10(least)) || least;
  const step = [1, 2, 5, 10].map((n) => n * power).find((size) => size >= least) ?? least;
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  const steps = last - first || 1;
  return {
    yOf: (value) => (value / step - first) / steps,
    ticks: Array.from({ length: steps + 1 }, (_, i) => (first + i) * step),
  };
}

/** It ends at powers of ten. */
function logAxis(values: number[]): Axis {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = extent(powers.length > 0 ? powers : [0]);
  const first = Math.floor(low);
  const decades = Math.ceil(high) - first || 1;
  const step = Math.ceil(decades / MOST_STEPS);
  const steps = Math.ceil(decades / step);
  return {
    yOf: (value) => (value > 0 ? (Math.log10(value) - first) / (steps * step) : 0),
    ticks: Array.from({ length: steps + 1 }, (_, i) => Number(`1e${first + i * step}`)).filter(
      Boolean,
    ),
  };
}

function extent(values: number[]): [low: number, high: number] {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}
