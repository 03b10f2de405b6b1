/** An overlay's numbers, short enough for a node. */

const SCALES = new Map([
  ['bytes', { base: 1, suffixes: [' bytes', ' kB', ' MB', ' GB', ' TB', ' PB'] }],
  ['s', { base: 1e-9, suffixes: [' ns', ' µs', ' ms', ' s'] }],
]);
const COUNTS = ['', 'K', 'M', 'B', 'T'];

export interface Measured {
  unit: string;
  scale: boolean;
}

export function amount(value: number, unit: string): string {
  if (unit === '%') return `${magnitude(value)}%`;
  const suffixes = COUNTS.map((letter) => `${letter} ${unit}`.trimEnd());
  const scale = SCALES.get(unit) ?? { base: 1, suffixes };
  let [scaled, power] = [value / scale.base, 0];
  for (; Math.abs(scaled) >= 999.95 && power + 1 < scale.suffixes.length; power++) scaled /= 1000;
  const digits = Math.abs(scaled) < 1 ? scaled.toPrecision(2) : scaled.toFixed(1);
  return `${Number(digits)}${scale.suffixes[power]}`;
}

/** Three digits of a number of any size. */
export function magnitude(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : value > 0 ? 'inf' : '-inf';
  const size = Math.abs(value);
  if (size === 0 || (size >= 1e-3 && size < 1e5)) {
    return String(size >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
  }
  return value.toExponential(2).replace(/\.?0*e\+?/, 'e');
}

/** A figure of an overlay or a chart. */
export function figureText(value: number, { unit, scale }: Measured): string {
  const isMagnitude = !Number.isFinite(value) || (scale && !SCALES.has(unit) && unit !== '%');
  return isMagnitude ? magnitude(value) : amount(value, unit);
}

export function share(value: number, total: number | undefined): string {
  if (!total || value <= 0 || value > total) return '';
  const percent = (100 * value) / total;
  return percent < 0.5 ? '<1%' : `${Math.round(percent)}%`;
}
