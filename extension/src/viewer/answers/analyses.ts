/** The analyses that a viewer can start. The same names are in inspector/notebook/analyses.py. */

export interface Analysis {
  name: string;
  label: string;
  /** For a row of buttons. Analyses that share one make a menu. */
  button: string;
  hint: string;
  /** While it runs. */
  doing: string;
}

export const ANALYSES: Analysis[] = [
  {
    ...{ name: 'nans', label: 'Find NaNs', button: 'Find NaNs', doing: 'Finding NaNs' },
    hint: 'Find where a NaN or an infinity starts',
  },
  {
    ...{ name: 'profile', label: 'Profile time and memory', button: 'Profile', doing: 'Profiling' },
    hint: 'Measure the time, FLOPs and memory of each statement',
  },
  {
    ...{ name: 'scales', label: 'Scales of activations and gradients', button: 'Scales' },
    doing: 'Measuring scales',
    hint: 'Show the scale of activations and gradients across layers',
  },
  {
    ...{ name: 'diff', label: 'Diff against the previous run', button: 'Diff', doing: 'Comparing' },
    hint: "Compare with the cell's previous run",
  },
  {
    ...{ name: 'drift', label: 'Diff with values', button: 'Diff', doing: 'Comparing values' },
    hint: "Find where the values part from those of the cell's previous run",
  },
  {
    ...{ name: 'int8', label: 'Rank layers under int8', button: 'Int8', doing: 'Quantizing' },
    hint: 'Round each product to 8 bits, and rank them by what that does to the output',
  },
];
