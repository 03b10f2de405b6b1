/** Draws into an SVG document. It is built as DOM, so the user's text stays text. */
import { svgElement } from '../dom';
import type { Point, Rect, Size } from '../layout/geometry';
import type { Ink, Pen } from './pen';

/** XML has no way to spell these. */
const FORBIDDEN = /[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu;

export class SvgPen implements Pen {
  private readonly root: SVGElement;

  constructor({ width, height }: Size) {
    this.root = svgElement('svg', {
      ...{ width, height, viewBox: `0 0 ${width} ${height}` },
      ...{ 'stroke-linecap': 'round', 'stroke-linejoin': 'round' },
    });
  }

  rect({ x, y, width, height }: Rect, radius: number, ink: Ink): void {
    this.add('rect', { x, y, width, height, rx: radius }, ink);
  }

  path(data: string, { x, y }: Point, ink: Ink): void {
    this.add('path', { d: data, transform: `translate(${x} ${y})` }, ink);
  }

  text(text: string, { x, y }: Point, font: string, ink: Ink): void {
    const style = `font:${font};white-space:pre`;
    this.add('text', { x, y, style }, ink).textContent = text.replace(FORBIDDEN, '\uFFFD');
  }

  toString(): string {
    return new XMLSerializer().serializeToString(this.root);
  }

  private add(tag: string, attributes: Record<string, string | number>, ink: Ink): SVGElement {
    const { fill = 'none', stroke, width = 1, dash, opacity = 1 } = ink;
    const paint = {
      fill,
      ...(stroke && { stroke, 'stroke-width': width }),
      ...(dash && { 'stroke-dasharray': dash.join(' ') }),
      ...(opacity < 1 && { opacity }),
    };
    return this.root.appendChild(svgElement(tag, { ...attributes, ...paint }));
  }
}
