/** What clicks and keys do. */
import type { Stage } from './canvas/stage';
import type { Controls } from './controls';
import { ancestors, isGroup, type Item } from './graph/item';
import { canStep } from './graph/iterations';
import { LINE_HEIGHT, TEXT_LEFT } from './layout/caption';
import type { Point } from './layout/geometry';
import { type Box, boxAt, boxFor } from './layout/scene';

const PAN_STEP = 80;
const PAN_KEYS: Record<string, [right: number, down: number]> = {
  ArrowLeft: [PAN_STEP, 0],
  ArrowRight: [-PAN_STEP, 0],
  ArrowUp: [0, PAN_STEP],
  ArrowDown: [0, -PAN_STEP],
};

export function bindPointer(
  body: HTMLElement,
  stage: Stage,
  controls: Controls,
  signal: AbortSignal,
): void {
  // Selecting may move the picture and open the details under the pointer, so
  // a double click acts on what its first click hit.
  let firstHit: Item | undefined;
  const onClick = (event: MouseEvent) => {
    const { scene, camera } = stage;
    const point = camera.locate(event);
    const isOnStage = event.composedPath().includes(stage.node);
    const box = scene && isOnStage ? boxAt(scene, point) : undefined;
    const step = box && stepAt(box, point);
    if (event.detail === 2 && firstHit) controls.toggle(firstHit);
    else if (step) controls.stepBy(box.item, step);
    if (event.detail > 1) return;
    firstHit = undefined;
    if (!scene || !isOnStage) return;
    stage.outline.node.focus({ preventScroll: true });
    if (step) return;
    const group = box && isGroup(box.item) ? box.item : undefined;
    const onArrow = box && group && point.x - box.x < TEXT_LEFT;
    firstHit = onArrow ? undefined : group;
    if (onArrow) controls.toggle(group);
    else controls.select(box?.item);
  };
  body.addEventListener('click', onClick, { signal });
}

/** Which arrow of a loop's stepper is at a point, if any. */
function stepAt(box: Box, point: Point): number | undefined {
  const [x, y] = [point.x - box.x, point.y - box.y];
  return box.caption.runs.find(
    (run) =>
      run.step && x >= run.x - 2 && x <= run.x + run.width + 2 && Math.abs(y - run.y) < LINE_HEIGHT,
  )?.step;
}

/** The keys of an ARIA tree, and some for the camera. */
export function bindKeys(stage: Stage, controls: Controls, signal: AbortSignal): void {
  const onKey = (event: KeyboardEvent) => {
    // Many keyboards need AltGr or Option for brackets.
    const isBracket = event.key === '[' || event.key === ']';
    if (event.metaKey || (event.altKey ? !isBracket : event.ctrlKey)) return;
    const action = actionFor(event, stage, controls);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  };
  stage.outline.node.addEventListener('keydown', onKey, { signal });
}

function actionFor(
  { key, shiftKey }: KeyboardEvent,
  { scene, camera, outline }: Stage,
  controls: Controls,
): (() => void) | undefined {
  if (!scene) return undefined;
  const pan = PAN_KEYS[key];
  if (shiftKey && pan) return camera.panBy.bind(camera, ...pan);
  // Shift+Enter belongs to the notebook.
  if (shiftKey && key === 'Enter') return undefined;

  const items = [...scene.boxes.keys()];
  const box = boxFor(scene, controls.selected());
  const index = box ? items.indexOf(box.item) : -1;
  const goTo = (item: Item | null | undefined) => () => {
    if (item?.parent) controls.select(item);
  };
  const toggle = () => {
    if (box && isGroup(box.item)) controls.toggle(box.item);
  };
  const step = (by: number) => () => {
    const around = box ? [...ancestors(box.item), box.item] : [];
    const loop = around.findLast(canStep) ?? (box ? undefined : items.find(canStep));
    if (loop) controls.stepBy(loop, by);
  };
  const leave = () => {
    if (box) controls.select(undefined);
    else outline.node.blur();
  };
  const actions: Record<string, () => void> = {
    ArrowDown: goTo(items[index + 1]),
    ArrowUp: goTo(box ? items[index - 1] : items.at(-1)),
    ArrowRight: box?.open ? goTo(box.item.children[0]) : toggle,
    ArrowLeft: box?.open ? toggle : goTo(box?.item.parent),
    Home: goTo(items[0]),
    End: goTo(items.at(-1)),
    Enter: toggle,
    ' ': toggle,
    Escape: leave,
    '+': controls.zoomIn,
    '=': controls.zoomIn,
    '-': controls.zoomOut,
    f: controls.fit,
    g: controls.toggleGradients,
    m: controls.toggleMinimap,
    t: controls.toggleText,
    o: controls.nextOverlay,
    c: controls.closeAll,
    '*': controls.openAll,
    '/': controls.search,
    '[': step(-1),
    ']': step(1),
    '0': controls.reset,
  };
  return actions[key];
}
