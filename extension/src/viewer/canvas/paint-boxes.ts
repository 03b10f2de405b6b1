/** Draws nodes, and the frames of open groups. */
import { ancestors, isGroup, isStatement, type Item } from '../graph/item';
import { ICONS, KIND_ICONS } from '../icons';
import { CHIP_PADDING, FIRST_LINE, isChip, LINE_HEIGHT, type Run } from '../layout/caption';
import { grow, intersection, type Rect, type Size } from '../layout/geometry';
import type { Box } from '../layout/scene';
import type { Picture } from './paint';
import { STOPPED } from './paint-routes';
import type { Ink, Pen } from './pen';

const RADIUS = 6;
const HALO = 5;
const ICON = { left: 8, size: 12 };
const CHIP_HEIGHT = 14;
/** The most of an overlay's colour that a node takes, and still carries its text. */
export const HOTTEST = 0.55;

export class BoxPainter {
  private readonly colours;

  constructor(
    private readonly pen: Pen,
    private readonly picture: Picture,
    /** Text too small to read is skipped, which keeps a big graph quick to zoom. */
    private readonly withText: boolean,
  ) {
    this.colours = picture.theme.colours;
  }

  /** The ground of an open group. Nested groups darken with depth, up to a point. */
  frame(box: Box, area: Rect): void {
    // A frame may be a million pixels long, and only its part near the view is worth drawing.
    const rect = intersection(box, grow(area, 2 * RADIUS));
    const { item } = box;
    this.halo(item, rect, RADIUS + 2);
    const depth = Math.min(ancestors(item).filter(({ kind }) => kind !== 'chunk').length, 3);
    const isBare = item.kind === 'chunk' && depth > 0;
    const fill = isBare ? {} : { fill: this.tint(this.groundOf(item), 0.04 + 0.02 * depth) };
    this.pen.rect(rect, RADIUS + 2, { ...fill, ...this.border(box, 0.45) });
  }

  /** An open group's title, on a tab that hides the links passing under it. */
  header(box: Box): void {
    if (!this.withText) return;
    const { width, height } = box.caption;
    const tab = { x: box.x + 3, y: box.y + 3, width: width - 6, height: height - 6 };
    this.pen.rect(tab, RADIUS - 1, { fill: this.tint(this.colourOf(box.item), 0.16) });
    this.contents(box);
  }

  node(box: Box): void {
    const { item } = box;
    const colour = this.colourOf(item);
    if (isGroup(item)) {
      // A second card behind the first says that there is more inside.
      const behind = { x: box.x + 3, y: box.y + 3, width: box.width, height: box.height };
      const fill = this.tint(this.groundOf(item), 0.2);
      this.pen.rect(behind, RADIUS, { fill, stroke: this.tint(colour, 0.55) });
    }
    const radius = isStatement(item) ? RADIUS : FIRST_LINE;
    const stopped = this.picture.showsGradients && item.stop_gradient;
    const dash = stopped ? STOPPED.dots : item.kind === 'host' ? [4, 3] : undefined;
    const border = this.border(box, stopped ? 1 : 0.65);
    this.halo(item, box, radius);
    this.pen.rect(box, radius, { ...border, fill: this.fillOf(item), ...(dash && { dash }) });
    if (this.withText) this.contents(box);
    if (stopped) {
      const veil = { fill: this.colours.background, opacity: 1 - STOPPED.opacity };
      this.pen.rect(grow(box, -1), radius, veil);
    }
  }

  /** A box seen from afar. `pixel` is the size of one in the scene. */
  block({ x, y, width, height, item }: Box, isEntered: boolean, pixel: Size): void {
    const rect = {
      ...{ x, y },
      ...{ width: Math.max(width, pixel.width), height: Math.max(height, pixel.height) },
    };
    if (isEntered) this.pen.rect(rect, 0, { fill: this.groundOf(item), opacity: 0.09 });
    else this.pen.rect(rect, 0, { fill: this.signalOf(item) });
  }

  private signalOf(item: Item): string {
    const { roles, hits, heat } = this.picture;
    if (roles.get(item) === 'selected') return this.colours.selected;
    if (hits.has(item)) return this.colours.hit;
    if (item.marks.has('error')) return this.colours.error;
    if (heat?.marked.has(item)) return this.colours.mark;
    const level = heat?.levels.get(item);
    if (!level) return this.tint(this.groundOf(item), heat ? 0.25 : 0.5);
    return this.tint(level > 0 ? this.colours.hot : this.colours.cold, 0.2 + 0.8 * Math.abs(level));
  }

  private fillOf(item: Item): string {
    const { heat } = this.picture;
    const failed = item.marks.has('error');
    if (!heat) return this.tint(this.colourOf(item), isGroup(item) || failed ? 0.14 : 0.08);
    const level = heat.levels.get(item) ?? 0;
    if (!level && heat.marked.has(item)) return this.tint(this.colours.mark, 0.14);
    return this.tint(level > 0 ? this.colours.hot : this.colours.cold, HOTTEST * Math.abs(level));
  }

  private colourOf(item: Item): string {
    return item.marks.has('error') ? this.colours.error : this.groundOf(item);
  }

  /** Under an overlay, colour means the figure alone, and the icon tells the kind. */
  private groundOf(item: Item): string {
    return this.colours[this.picture.heat ? 'chunk' : item.kind];
  }

  private tint(colour: string, strength: number): string {
    return this.picture.theme.tint(colour, strength);
  }

  private halo(item: Item, box: Rect, radius: number): void {
    const ring = (width: number, stroke: string, opacity: number) => {
      this.pen.rect(grow(box, width / 2), radius + width / 2, { stroke, opacity, width });
    };
    if (this.picture.roles.get(item) === 'selected') ring(HALO, this.colours.selected, 0.3);
    else if (this.picture.hits.has(item)) ring(HALO / 2, this.colours.hit, 0.9);
  }

  private border({ item, open }: Box, strength: number): Ink {
    const role = this.picture.roles.get(item);
    if (item.marks.has('error')) return { stroke: this.colours.error, width: open ? 1 : 2 };
    if (role) return { stroke: this.colours.selected, width: role === 'selected' ? 2.5 : 1.6 };
    if (this.picture.heat?.marked.has(item)) {
      return open
        ? { stroke: this.tint(this.colours.mark, 0.4) }
        : { stroke: this.colours.mark, width: 2 };
    }
    return { stroke: this.tint(this.colourOf(item), strength + 0.05) };
  }

  private contents(box: Box): void {
    const { item, caption } = box;
    const icons = [KIND_ICONS[item.kind]];
    if (isGroup(item)) icons.unshift(box.open ? ICONS.collapse : ICONS.expand);
    for (const run of caption.runs) this.text(box, run);
    const isHot = this.picture.heat && !item.marks.has('error');
    const ink = { stroke: isHot ? this.colours.text : this.colourOf(item), width: 1.4 };
    icons.slice(0, caption.height > 2 * FIRST_LINE ? 2 : 1).forEach((path, line) => {
      const y = box.y + FIRST_LINE - ICON.size / 2 + line * LINE_HEIGHT;
      this.pen.path(path, { x: box.x + ICON.left, y }, ink);
    });
  }

  private text(box: Box, run: Run): void {
    const { text, style, badge, step, width } = run;
    const { colours } = this;
    const [x, y] = [box.x + run.x, box.y + run.y];
    const chip = { x, y: y - CHIP_HEIGHT / 2, width, height: CHIP_HEIGHT };
    // A backward pass's hue would pass for a mark's.
    const hue = badge === 'backward' && this.picture.heat ? 'chunk' : badge;
    if (hue) this.pen.rect(chip, CHIP_HEIGHT / 2, { fill: colours[hue] });
    else if (style === 'param') this.pen.rect(chip, 3, { fill: colours.text, opacity: 0.09 });
    else if (isChip(style)) this.pen.rect(chip, 3, { fill: colours.background, opacity: 0.85 });
    if (step) {
      const corner = { x: x + (width - ICON.size) / 2, y: y - ICON.size / 2 };
      const arrow = step > 0 ? ICONS.next : ICONS.previous;
      this.pen.path(arrow, corner, { stroke: colours.text, width: 1.3 });
      return;
    }
    const isQuiet = (style === 'meta' || style === 'note') && !this.picture.heat;
    const fill = badge ? colours.background : isQuiet ? colours.muted : colours.text;
    const at = isChip(style) ? { x: x + CHIP_PADDING, y: y + 3.5 } : { x, y: y + 4 };
    this.pen.text(text, at, this.picture.theme.fonts[style], { fill });
  }
}
