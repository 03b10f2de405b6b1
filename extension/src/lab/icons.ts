/** JupyterLab colours `jp-icon3` by the theme. */
import { LabIcon } from '@jupyterlab/ui-components';

function labIcon(name: string, path: string): LabIcon {
  const shape = `<path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="${path}"/>`;
  const svgstr = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">${shape}</svg>`;
  return new LabIcon({ name: `graph-inspector:${name}`, svgstr });
}

export const graphIcon = labIcon(
  'graph',
  'M2 2h8v6H7v3h10V8h-3V2h8v6h-3v5h-6v3h4v6H7v-6h4v-3H5V8H2z',
);

export const hintsIcon = labIcon(
  'hints',
  'M3 4h5v2H5v12h3v2H3zM21 4h-5v2h3v12h-3v2h5zM7.5 11h2v2h-2zM11 11h2v2h-2zM14.5 11h2v2h-2z',
);
