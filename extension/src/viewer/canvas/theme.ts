/** Reads the stylesheet's colours and fonts for the canvas, which cannot use CSS variables. */
import { element } from '../dom';
import type { Measure, TextStyle } from '../layout/caption';
import { FLAGS, GROUP_KINDS, LEAF_KINDS } from '../model';

const COLOURS = [
  ...(['background', 'text', 'muted', 'edge', 'selected', 'chunk'] as const),
  ...LEAF_KINDS,
  ...GROUP_KINDS,
  ...FLAGS,
];

export interface Theme {
  colours: Record<(typeof COLOURS)[number], string>;
  fonts: Record<TextStyle, string>;
}

export function readTheme(root: HTMLElement): Theme {
  const probe = root.appendChild(element('span', ''));
  const resolve = (property: 'color' | 'fontFamily', name: string): string => {
    probe.style[property] = `var(--gi-${name})`;
    return getComputedStyle(probe)[property];
  };
  const colours = Object.fromEntries(COLOURS.map((name) => [name, resolve('color', name)]));
  const [code, prose] = [resolve('fontFamily', 'code-font'), resolve('fontFamily', 'font')];
  probe.remove();
  return {
    colours: colours as Theme['colours'],
    fonts: {
      name: `bold 12px ${code}`,
      code: `12px ${code}`,
      meta: `11px ${code}`,
      note: `11px ${prose}`,
      param: `10.5px ${code}`,
      badge: `bold 10px ${prose}`,
    },
  };
}

export function textMeasure(context: CanvasRenderingContext2D, { fonts }: Theme): Measure {
  return (text, style) => {
    context.font = fonts[style];
    return context.measureText(text).width;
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
