/** A logarithmic scale over some magnitudes. */

/** The level of the least magnitude, which must still differ from zero. */
export const FAINTEST = 0.08;
/** Magnitudes that are nearly alike must look it. */
const LEAST_RATIO = 10;

export interface Logarithmic {
  low: number;
  high: number;
  /** From `FAINTEST` to 1, and 0 for zero. */
  levelOf: (value: number) => number;
}

export function logarithmic(values: Iterable<number>): Logarithmic {
  let [low, high] = [Infinity, 0];
  for (const value of values) {
    if (value > 0) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  low = Math.min(low, high / LEAST_RATIO);
  const span = Math.log(high) - Math.log(low);
  const levelOf = (value: number) =>
    value > 0 ? 1 - ((1 - FAINTEST) * (Math.log(high) - Math.log(value))) / span : 0;
  return { low, high, levelOf };
}
