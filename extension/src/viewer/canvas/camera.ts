/** Pan and zoom by pointer, wheel and touch. */
import { select } from 'd3-selection';
import { zoom, zoomIdentity, zoomTransform } from 'd3-zoom';

import { clamp, type Point, type Size } from '../layout/geometry';
import { fitView, MAX_SCALE, MIN_SCALE, scrolledView, type View } from './view';

const PIXELS_PER_LINE = 16;

export class Camera {
  private readonly behaviour = zoom<HTMLElement, unknown>();
  private readonly target;
  /** Until the user clicks or tabs into the graph, the wheel and touch scroll the page. */
  private engaged = false;

  constructor(
    private readonly stage: HTMLElement,
    ownsWheel: boolean,
    sceneSize: () => Size | undefined,
    onMove: () => void,
    signal: AbortSignal,
  ) {
    const active = () => ownsWheel || this.engaged;
    this.behaviour
      .scaleExtent([MIN_SCALE, MAX_SCALE])
      .clickDistance(4)
      .wheelDelta((event: WheelEvent) => clamp(-pixels(event).y * 0.01, -0.3, 0.3))
      .filter((event: MouseEvent) => {
        // A pinch on a touchpad arrives as Ctrl and the wheel.
        if (event.type === 'wheel') return event.ctrlKey || event.metaKey;
        return event.type === 'mousedown' ? event.button === 0 : active();
      })
      .on('zoom', onMove);
    this.target = select(stage).call(this.behaviour).on('dblclick.zoom', null);

    const scroll = (event: WheelEvent) => {
      const scene = sceneSize();
      if (!scene || !active() || event.ctrlKey || event.metaKey) return;
      const before = this.view;
      const size = { width: stage.clientWidth, height: stage.clientHeight };
      this.view = scrolledView(before, size, scene, pixels(event));
      // At the graph's edge the page scrolls on.
      if (Math.hypot(this.view.x - before.x, this.view.y - before.y) >= 1) event.preventDefault();
    };
    stage.addEventListener('wheel', scroll, { signal, passive: false });
    const engageOn = (type: string, engaged: boolean) => {
      stage.addEventListener(type, () => (this.engaged = engaged), { signal, capture: true });
    };
    engageOn('mousedown', true);
    engageOn('focusin', true);
    engageOn('focusout', false);
    stage.addEventListener('mouseleave', () => (this.engaged = false), { signal });
    signal.addEventListener('abort', () => this.target.on('.zoom', null));
  }

  get view(): View {
    const { x, y, k } = zoomTransform(this.stage);
    return { x, y, k };
  }

  set view({ x, y, k }: View) {
    // Whole pixels keep text sharp.
    const transform = zoomIdentity.translate(Math.round(x), Math.round(y)).scale(k);
    this.behaviour.transform(this.target, transform);
  }

  /** However long the graph, it can be zoomed out until it fits. */
  allowFit(scene: Size, size: Size): void {
    this.behaviour.scaleExtent([Math.min(fitView(scene, size).k || 1, MIN_SCALE), MAX_SCALE]);
  }

  panBy(right: number, down: number): void {
    const { x, y, k } = this.view;
    this.view = { x: x + right, y: y + down, k };
  }

  zoomBy(factor: number): void {
    this.behaviour.scaleBy(this.target, factor);
  }

  /** The point of the scene under the pointer. */
  locate({ clientX, clientY }: MouseEvent): Point {
    const { left, top } = this.stage.getBoundingClientRect();
    const { x, y, k } = this.view;
    return { x: (clientX - left - x) / k, y: (clientY - top - y) / k };
  }
}

function pixels({ deltaX, deltaY, deltaMode, shiftKey }: WheelEvent): Point {
  const unit = deltaMode === 0 ? 1 : PIXELS_PER_LINE;
  const [x, y] = shiftKey && deltaX === 0 ? [deltaY, 0] : [deltaX, deltaY];
  return { x: x * unit, y: y * unit };
}
