/** The picture: a canvas, its camera, its minimap, and the outline that lies over it. */
import { element } from '../dom';
import type { Item } from '../graph/item';
import type { Measure } from '../layout/caption';
import type { Point, Size } from '../layout/geometry';
import { boxFor, type Scene } from '../layout/scene';
import { Outline } from '../panels/outline';
import { Camera } from './camera';
import type { Heat } from './heat';
import { highlight } from './highlight';
import { Minimap } from './minimap';
import { paintScene, paintScrollMarks, type Picture } from './paint';
import { CanvasPen } from './pen';
import { onAppearanceChange, readTheme, textMeasure, type Theme } from './theme';
import { areaInView, viewAround } from './view';

/** What is shown, apart from where the camera is. */
export interface Showing {
  scene: Scene;
  selected: Item | undefined;
  /** What matches the search, whether it is on show or not. */
  matches: ReadonlySet<Item>;
  heat: Heat | undefined;
  showsGradients: boolean;
}

/** A canvas this far off the screen is still painted, so that scrolling finds it ready. */
const NEARBY = '600px';

export class Stage {
  readonly outline: Outline;
  readonly node: HTMLElement;
  readonly camera: Camera;
  readonly minimap: Minimap;
  picture: Picture | undefined;
  private readonly context: CanvasRenderingContext2D;
  private readonly pen: CanvasPen;
  private appearance: { theme: Theme; measure: Measure } | undefined;
  private request = 0;
  private isNearby = true;

  constructor(name: string, ownsWheel: boolean, lifetime: AbortSignal) {
    const canvas = element('canvas', 'gi-canvas');
    const context = canvas.getContext('2d');
    if (!context) throw new Error('the browser gave no canvas');
    this.context = context;
    this.pen = new CanvasPen(context);
    this.outline = new Outline(name, lifetime);
    this.minimap = new Minimap(this.centreOn, lifetime);
    this.node = element('div', 'gi-stage', canvas, this.outline.node, this.minimap.node);
    this.camera = new Camera(this.node, ownsWheel, () => this.scene, this.paintSoon, lifetime);
    onAppearanceChange(() => {
      this.appearance = undefined;
      this.paintSoon();
    }, lifetime);
    // A canvas takes megabytes, and a notebook may hold a hundred of them.
    const margins = { rootMargin: NEARBY, scrollMargin: NEARBY };
    const observer = new IntersectionObserver((entries) => {
      this.isNearby = entries.at(-1)?.isIntersecting ?? true;
      if (!this.isNearby) canvas.width = canvas.height = 0;
      else if (canvas.width === 0) this.paintNow();
    }, margins);
    observer.observe(this.node);
    // The printer gets the whole page.
    const paintAnyway = () => {
      this.isNearby = true;
      this.paintNow();
    };
    const watchAgain = () => {
      observer.unobserve(this.node);
      observer.observe(this.node);
    };
    addEventListener('beforeprint', paintAnyway, { signal: lifetime });
    addEventListener('afterprint', watchAgain, { signal: lifetime });
    lifetime.addEventListener('abort', () => {
      observer.disconnect();
      cancelAnimationFrame(this.request);
      canvas.width = canvas.height = 0;
      this.picture = undefined;
    });
  }

  get size(): Size {
    return { width: this.node.clientWidth, height: this.node.clientHeight };
  }

  get scene(): Scene | undefined {
    return this.picture?.scene;
  }

  get look(): { theme: Theme; measure: Measure } {
    if (!this.appearance) {
      const theme = readTheme(this.node);
      this.appearance = { theme, measure: textMeasure(this.context, theme) };
    }
    return this.appearance;
  }

  show({ scene, selected, matches, heat, showsGradients }: Showing): void {
    const marked = boxFor(scene, selected)?.item;
    this.outline.show(scene, marked);
    const hits = new Set<Item>();
    for (const match of matches) hits.add(boxFor(scene, match)?.item ?? match);
    const roles = highlight(scene, marked);
    this.picture = { ...this.look, scene, roles, hits, heat, showsGradients };
    this.camera.allowFit(scene, this.size);
    this.paintSoon();
  }

  paintNow(): void {
    cancelAnimationFrame(this.request);
    this.request = 0;
    const { size, context, pen } = this;
    if (!this.picture || size.width === 0) return;
    if (this.picture.theme !== this.look.theme) this.picture = { ...this.picture, ...this.look };
    const { view } = this.camera;
    const inView = areaInView(view, size);
    this.minimap.follow(this.picture, inView, size);
    this.outline.follow(view, inView);
    if (!this.isNearby) return;
    clear(context, size);
    context.save();
    context.transform(view.k, 0, 0, view.k, view.x, view.y);
    paintScene(pen, this.picture, inView, view.k);
    context.restore();
    if (this.minimap.node.hidden) paintScrollMarks(pen, this.picture, inView, size);
  }

  private readonly centreOn = (point: Point): void => {
    const { scene, camera, size } = this;
    if (scene) camera.view = viewAround(point, camera.view.k, size, scene);
  };

  private readonly paintSoon = (): void => {
    this.request ||= requestAnimationFrame(() => {
      this.paintNow();
    });
  };
}

/** Also gives the canvas one pixel for each pixel of the screen. */
function clear(context: CanvasRenderingContext2D, size: Size): void {
  const { canvas } = context;
  const width = Math.round(size.width * devicePixelRatio);
  const height = Math.round(size.height * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, size.width + 1, size.height + 1);
}
