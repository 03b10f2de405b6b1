/** An overlay's numbers, short enough for a node. */

const SCALES = new Map([
  ['bytes', { base: 1, suffixes: [' bytes', ' kB', ' MB', ' GB', ' TB', ' PB'] }],
  ['s', { base: 1e-9, suffixes: [' ns', ' µs', ' ms', ' s'] }],
]);
const COUNTS = ['', 'K', 'M', 'B', 'T'];

export function amount(value: number, unit: string): string {
  const suffixes = COUNTS.map((letter) => `${letter} ${unit}`.trimEnd());
  const scale = SCALES.get(unit) ?? { base: 1, suffixes };
  let [scaled, power] = [value / scale.base, 0];
  for (; Math.abs(scaled) >= 999.95 && power + 1 < scale.suffixes.length; power++) scaled /= 1000;
  const digits = Math.abs(scaled) < 1 ? scaled.toPrecision(2) : scaled.toFixed(1);
  return `${Number(digits)}${scale.suffixes[power]}`;
}

export function share(value: number, total: number | undefined): string {
  if (!total || value <= 0 || value > total) return '';
  const percent = (100 * value) / total;
  return percent < 0.5 ? '<1%' : `${Math.round(percent)}%`;
}
