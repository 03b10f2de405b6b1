/** The bar below the picture: what its colours and lines mean, and the camera's buttons. */
import type { Heat } from '../canvas/heat';
import { HOTTEST } from '../canvas/paint-boxes';
import type { Controls } from '../controls';
import { element, icon, iconButton } from '../dom';
import { amount, figureText } from '../graph/amounts';
import type { Overlay } from '../graph/figures';
import type { Kind } from '../graph/item';
import { FAINTEST } from '../graph/logarithmic';
import { KIND_NAMES } from '../graph/words';
import { ICONS, KIND_ICONS } from '../icons';
import type { Scene } from '../layout/scene';
import { KINDS } from '../model';

export class Legend {
  readonly node: HTMLElement;
  private readonly keys = element('div', 'gi-legend');

  constructor(controls: Controls) {
    this.node = element(
      'div',
      'gi-foot',
      this.keys,
      element(
        'div',
        'gi-camera',
        iconButton('Zoom out', ICONS.zoomOut, controls.zoomOut, '-, or Ctrl and scroll'),
        iconButton('Zoom in', ICONS.zoomIn, controls.zoomIn, '+, or Ctrl and scroll'),
        iconButton('Fit the graph', ICONS.fit, controls.fit, 'f'),
        iconButton('Back to the first view', ICONS.reset, controls.reset, '0'),
      ),
    );
  }

  update(
    { boxes, routes }: Scene,
    showsGradients: boolean,
    colouring: { overlay: Overlay; heat: Heat } | undefined,
  ): void {
    const shown = new Set<Kind>();
    for (const { kind } of boxes.keys()) shown.add(kind);
    const isRetraced = [...boxes.keys()].some(({ marks }) => marks.has('retraced'));
    const line = (style: string, name: string) =>
      routes.some((route) => route.style === style) && element('span', `gi-key-${style}`, name);
    const keys = [
      colouring && scale(colouring.overlay, colouring.heat),
      showsGradients && element('span', 'gi-key-stopped', 'no gradient'),
      isRetraced &&
        element('span', 'gi-key-retraced', element('b', '', 'retraced'), 'JAX traced it again'),
      ...KINDS.filter((kind) => shown.has(kind)).map(kindTag),
      line('carried', 'to the next iteration'),
      line('remote', 'distant link, drawn on selection'),
    ];
    this.keys.classList.toggle('gi-is-coloured', Boolean(colouring));
    this.keys.replaceChildren(...keys.filter((key) => key instanceof HTMLElement));
  }
}

export function kindTag(kind: Kind): HTMLElement {
  const tag = element('span', 'gi-kind', icon(KIND_ICONS[kind]), KIND_NAMES[kind]);
  tag.style.setProperty('--gi-kind', `var(--gi-${kind})`);
  return tag;
}

function scale(overlay: Overlay, { low, high }: Heat): HTMLElement | undefined {
  if (low === high) return undefined;
  const { name, unit } = overlay;
  const end = (colour: string, value: number) => {
    const strength = (100 * HOTTEST * Math.abs(value)) / Math.max(high, -low);
    return `color-mix(in srgb, var(--gi-${colour}) ${strength}%, var(--gi-background))`;
  };
  const ramp = element('span', 'gi-ramp');
  if (overlay.scale) {
    ramp.style.background = `linear-gradient(90deg, ${end('hot', high * FAINTEST)}, ${end('hot', high)})`;
    const ends = [figureText(low, overlay), ramp, figureText(high, overlay)];
    const key = element('span', 'gi-scale', ...ends, element('span', 'gi-muted', 'log'));
    return Object.assign(key, { title: `${name}, on a logarithmic scale` });
  }
  const zero = `var(--gi-background) ${(-100 * low) / (high - low)}%`;
  ramp.style.background = `linear-gradient(90deg, ${end('cold', low)}, ${zero}, ${end('hot', high)})`;
  const ends = element('span', 'gi-scale', low ? amount(low, unit) : '0', ramp, amount(high, unit));
  return Object.assign(ends, { title: name });
}
