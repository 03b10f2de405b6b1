/** The few shapes that a graph is drawn with, so that one painter serves the screen and SVG. */
import type { Point, Rect } from '../layout/geometry';

export interface Ink {
  fill?: string;
  stroke?: string;
  width?: number;
  dash?: number[];
  opacity?: number;
}

export interface Pen {
  rect(rect: Rect, radius: number, ink: Ink): void;
  /** `data` is an SVG path, relative to `origin`. */
  path(data: string, origin: Point, ink: Ink): void;
  /** `at` is the left end of the baseline. */
  text(text: string, at: Point, font: string, ink: Ink): void;
}

const MOST_PATHS = 4000;
const SOLID: number[] = [];

export class CanvasPen implements Pen {
  private readonly paths = new Map<string, Path2D>();

  constructor(private readonly context: CanvasRenderingContext2D) {}

  rect({ x, y, width, height }: Rect, radius: number, ink: Ink): void {
    const context = this.dipped(ink);
    if (radius === 0 && !ink.stroke) {
      context.fillRect(x, y, width, height);
      return;
    }
    context.beginPath();
    context.roundRect(x, y, width, height, radius);
    if (ink.fill) context.fill();
    if (ink.stroke) context.stroke();
  }

  path(data: string, { x, y }: Point, ink: Ink): void {
    if (this.paths.size > MOST_PATHS) this.paths.clear();
    const path = this.paths.get(data) ?? new Path2D(data);
    this.paths.set(data, path);
    const context = this.dipped(ink);
    context.save();
    context.translate(x, y);
    if (ink.fill) context.fill(path);
    if (ink.stroke) context.stroke(path);
    context.restore();
  }

  text(text: string, { x, y }: Point, font: string, ink: Ink): void {
    const context = this.dipped(ink);
    context.font = font;
    context.fillText(text, x, y);
  }

  private dipped({ fill, stroke, width, dash, opacity }: Ink): CanvasRenderingContext2D {
    const { context } = this;
    context.globalAlpha = opacity ?? 1;
    if (fill) context.fillStyle = fill;
    if (stroke) {
      context.strokeStyle = stroke;
      context.lineWidth = width ?? 1;
      context.lineCap = context.lineJoin = 'round';
      context.setLineDash(dash ?? SOLID);
    }
    return context;
  }
}
