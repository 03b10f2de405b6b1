/** Reads the stylesheet's colours and fonts for the canvas, which cannot use CSS variables. */
import { element } from '../dom';
import type { Measure, TextStyle } from '../layout/caption';
import { FLAGS, KINDS } from '../model';

const COLOURS = [
  ...(['background', 'text', 'muted', 'edge', 'selected', 'hit', 'hot', 'cold', 'mark'] as const),
  'collective' as const,
  ...KINDS,
  ...FLAGS,
];

const MOST_MEASURES = 50_000;

export interface Theme {
  /** As `#rrggbb`, which any program that reads SVG knows. */
  colours: Record<(typeof COLOURS)[number], string>;
  fonts: Record<TextStyle, string>;
  /** The opaque colour of a thin coat over the background. */
  tint: (colour: string, strength: number) => string;
}

export function readTheme(root: HTMLElement): Theme {
  const probe = root.appendChild(element('span', ''));
  const resolve = (property: 'color' | 'fontFamily', name: string): string => {
    probe.style[property] = `var(--gi-${name})`;
    return getComputedStyle(probe)[property];
  };
  const context = element('canvas', '').getContext('2d', { willReadFrequently: true });
  const paintOver = (ground: string, colour: string): string => {
    if (!context) return ground;
    for (const fillStyle of [ground, colour])
      Object.assign(context, { fillStyle }).fillRect(0, 0, 1, 1);
    return hex([...context.getImageData(0, 0, 1, 1).data.slice(0, 3)]);
  };
  const background = paintOver('#ffffff', resolve('color', 'background'));
  const colours = Object.fromEntries(
    COLOURS.map((name) => [name, paintOver(background, resolve('color', name))]),
  );
  const [code, prose] = [resolve('fontFamily', 'code-font'), resolve('fontFamily', 'font')];
  probe.remove();
  return {
    colours: colours as Theme['colours'],
    tint: tinter(background),
    fonts: {
      name: `bold 12px ${code}`,
      code: `12px ${code}`,
      meta: `11px ${code}`,
      note: `11px ${prose}`,
      param: `10.5px ${code}`,
      figure: `bold 10.5px ${code}`,
      badge: `bold 10px ${prose}`,
    },
  };
}

function hex(channels: number[]): string {
  return `#${channels.map((value) => Math.round(value).toString(16).padStart(2, '0')).join('')}`;
}

function tinter(background: string): Theme['tint'] {
  const channel = (colour: string, at: number) => parseInt(colour.slice(at, at + 2), 16);
  const known = new Map<string, string>();
  return (colour, strength) => {
    const percent = Math.round(strength * 100);
    const key = colour + String(percent);
    const mix = (at: number) =>
      (channel(colour, at) * percent + channel(background, at) * (100 - percent)) / 100;
    const tint = known.get(key) ?? hex([1, 3, 5].map(mix));
    known.set(key, tint);
    return tint;
  };
}

export function textMeasure(context: CanvasRenderingContext2D, { fonts }: Theme): Measure {
  const widths = new Map<string, number>();
  return (text, style) => {
    const key = `${style} ${text}`;
    const known = widths.get(key);
    if (known !== undefined) return known;
    if (widths.size > MOST_MEASURES) widths.clear();
    context.font = fonts[style];
    const { width } = context.measureText(text);
    widths.set(key, width);
    return width;
  };
}

/** Calls back when the page's theme or the screen's pixel density may have changed. */
export function onAppearanceChange(callback: () => void, signal: AbortSignal): void {
  const observer = new MutationObserver(callback);
  for (const target of [document.documentElement, document.body]) {
    observer.observe(target, { attributeFilter: ['data-jp-theme-name', 'class', 'theme'] });
  }
  signal.addEventListener('abort', () => {
    observer.disconnect();
  });
  const watchDensity = () => {
    const changed = () => {
      callback();
      watchDensity();
    };
    const query = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
    query.addEventListener('change', changed, { signal, once: true });
  };
  watchDensity();
}
