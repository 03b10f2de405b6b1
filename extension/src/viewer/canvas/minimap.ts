/** The whole graph in small, with a frame around the part in view. A press goes there. */
import { element, setAttributes } from '../dom';
import { clamp, type Point, type Rect, type Size } from '../layout/geometry';
import { spacingFor } from '../layout/plan';
import { paintBlocks, type Picture } from './paint';
import { CanvasPen } from './pen';

const LIMITS = { least: 40, width: 64, height: 150, ofStage: 0.4 };
/** A graph cut off by less than this counts as all in view. */
const TOLERANCE = 24;

/** A long graph is stretched sideways, or it would be a hairline. */
export function minimapSize(scene: Size, stage: Size): Size {
  const tallest = clamp(stage.height * LIMITS.ofStage, LIMITS.least, LIMITS.height);
  const scale = Math.min(LIMITS.width / scene.width, tallest / scene.height);
  const side = (length: number) => Math.round(Math.max(length * scale, LIMITS.least));
  return { width: side(scene.width), height: side(scene.height) };
}

export class Minimap {
  readonly node: HTMLElement;
  /** The user's choice. Without one, it shows where the graph is cut off and there is room. */
  wanted: boolean | undefined;
  private readonly canvas = element('canvas', '');
  private readonly frame = element('div', 'gi-minimap-frame');
  private painted: Picture | undefined;

  constructor(centreOn: (point: Point) => void, signal: AbortSignal) {
    this.node = element('div', 'gi-minimap', this.canvas, this.frame);
    setAttributes(this.node, { 'aria-hidden': true, hidden: '' });
    const go = (event: PointerEvent) => {
      if (!this.painted || event.buttons !== 1) return;
      this.node.setPointerCapture(event.pointerId);
      const { left, top, width, height } = this.canvas.getBoundingClientRect();
      const { scene } = this.painted;
      centreOn({
        x: clamp((event.clientX - left) / width, 0, 1) * scene.width,
        y: clamp((event.clientY - top) / height, 0, 1) * scene.height,
      });
    };
    this.node.addEventListener('pointerdown', go, { signal });
    this.node.addEventListener(
      'pointermove',
      (event) => {
        if (this.node.hasPointerCapture(event.pointerId)) go(event);
      },
      { signal },
    );
    // These would pan the graph, or select the node underneath.
    const keep = (event: Event) => {
      event.stopPropagation();
    };
    for (const type of ['mousedown', 'touchstart', 'click']) {
      this.node.addEventListener(type, keep, { signal });
    }
    signal.addEventListener('abort', () => (this.canvas.width = this.canvas.height = 0));
  }

  follow(picture: Picture, inView: Rect, stage: Size): void {
    const { scene } = picture;
    const isCut = Math.max(scene.width - inView.width, scene.height - inView.height) > TOLERANCE;
    this.node.hidden = !(this.wanted ?? (isCut && !spacingFor(stage.width).narrow));
    if (this.node.hidden) return;
    const size = minimapSize(scene, stage);
    const isResized = this.canvas.height !== Math.round(size.height * devicePixelRatio);
    if (picture !== this.painted || isResized) this.paint(picture, size);
    const along = (start: number, length: number, total: number, track: number) => {
      const [from, to] = [clamp(start / total, 0, 1), clamp((start + length) / total, 0, 1)];
      const extent = Math.max((to - from) * track, 4);
      return [Math.min(from * track, track - extent), extent];
    };
    const [x, width] = along(inView.x, inView.width, scene.width, size.width);
    const [y, height] = along(inView.y, inView.height, scene.height, size.height);
    this.frame.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px`;
  }

  private paint(picture: Picture, { width, height }: Size): void {
    const { canvas } = this;
    const { scene } = picture;
    canvas.style.cssText = `width:${width}px;height:${height}px`;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext('2d');
    if (!context) return;
    context.scale(canvas.width / scene.width, canvas.height / scene.height);
    const whole = { x: 0, y: 0, width: scene.width, height: scene.height };
    const scale = { width: canvas.width / scene.width, height: canvas.height / scene.height };
    paintBlocks(new CanvasPen(context), picture, whole, scale);
    this.painted = picture;
  }
}
