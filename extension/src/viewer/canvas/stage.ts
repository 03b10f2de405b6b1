/** The picture: a canvas, its camera, and the outline that lies over it. */
import { element } from '../dom';
import type { Item } from '../graph/item';
import type { Measure } from '../layout/caption';
import type { Size } from '../layout/geometry';
import { boxFor, type Scene } from '../layout/scene';
import { Outline } from '../panels/outline';
import { Camera } from './camera';
import { highlight } from './highlight';
import { type Frame, paint } from './paint';
import { onAppearanceChange, readTheme, textMeasure, type Theme } from './theme';

export class Stage {
  readonly outline: Outline;
  readonly node: HTMLElement;
  readonly camera: Camera;
  /** Whether what no gradient flows through is dimmed. */
  showsGradients = false;
  private readonly context: CanvasRenderingContext2D;
  private shown: Pick<Frame, 'scene' | 'roles'> | undefined;
  private theme: Theme | undefined;
  private request = 0;

  constructor(name: string, ownsWheel: boolean, lifetime: AbortSignal) {
    const canvas = element('canvas', 'gi-canvas');
    const context = canvas.getContext('2d');
    if (!context) throw new Error('the browser gave no canvas');
    this.context = context;
    this.outline = new Outline(name);
    this.node = element('div', 'gi-stage', canvas, this.outline.node);
    this.camera = new Camera(this.node, ownsWheel, () => this.scene, this.paintSoon, lifetime);
    onAppearanceChange(() => {
      this.theme = undefined;
      this.paintSoon();
    }, lifetime);
    lifetime.addEventListener('abort', () => {
      cancelAnimationFrame(this.request);
      canvas.width = canvas.height = 0;
    });
  }

  get size(): Size {
    return { width: this.node.clientWidth, height: this.node.clientHeight };
  }

  get scene(): Scene | undefined {
    return this.shown?.scene;
  }

  get measure(): Measure {
    return textMeasure(this.context, (this.theme ??= readTheme(this.node)));
  }

  show(scene: Scene, selected: Item | undefined): void {
    const marked = boxFor(scene, selected)?.item;
    if (scene !== this.scene) this.outline.show(scene);
    this.outline.select(marked);
    this.shown = { scene, roles: highlight(scene, marked) };
    this.paintSoon();
  }

  paintNow(): void {
    cancelAnimationFrame(this.request);
    this.request = 0;
    const { size } = this;
    if (!this.shown || size.width === 0) return;
    const { view } = this.camera;
    this.theme ??= readTheme(this.node);
    const { theme, showsGradients } = this;
    paint(this.context, { ...this.shown, view, size, theme, showsGradients });
    this.outline.follow(view);
  }

  private readonly paintSoon = (): void => {
    this.request ||= requestAnimationFrame(() => {
      this.paintNow();
    });
  };
}
