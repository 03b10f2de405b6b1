/** Draws nodes, and the frames of open groups. */
import { isGroup, isStatement } from '../graph/item';
import { ICONS, KIND_ICONS } from '../icons';
import { CHIP_PADDING, FIRST_LINE, LINE_HEIGHT, type Run } from '../layout/caption';
import { grow, type Rect } from '../layout/geometry';
import type { Box } from '../layout/scene';
import type { Role } from './highlight';
import { STOPPED } from './paint-routes';
import type { Theme } from './theme';

const RADIUS = 6;
const HALO = 5;
const ICON = { left: 8, size: 12 };
const CHIP_HEIGHT = 14;
const iconPaths = new Map<string, Path2D>();

export class BoxPainter {
  constructor(
    private readonly context: CanvasRenderingContext2D,
    private readonly theme: Theme,
    /** Text too small to read is skipped, which keeps a big graph quick to zoom. */
    private readonly withText: boolean,
    private readonly showsGradients: boolean,
  ) {}

  /** The ground of an open group. It is translucent, so nested groups darken with depth. */
  frame(box: Box, role: Role | undefined): void {
    if (role === 'selected') this.halo(box, RADIUS + 2);
    this.outline(box, RADIUS + 2);
    this.fill(this.colourOf(box), 0.045);
    this.border(box, role, 0.45);
  }

  /** An open group's title, on a tab that hides the links passing under it. */
  header(box: Box): void {
    if (!this.withText) return;
    const { width, height } = box.caption;
    this.outline({ x: box.x + 3, y: box.y + 3, width: width - 6, height: height - 6 }, RADIUS - 1);
    this.opaqueTint(this.colourOf(box), 0.16);
    this.contents(box);
  }

  node(box: Box, role: Role | undefined): void {
    const { item } = box;
    const colour = this.colourOf(box);
    if (isGroup(item)) {
      // A second card behind the first says that there is more inside.
      this.outline({ ...box, x: box.x + 3, y: box.y + 3 }, RADIUS);
      this.opaqueTint(colour, 0.2);
      this.stroke(colour, 1, 0.5);
    }
    const radius = isStatement(item) ? RADIUS : FIRST_LINE;
    if (role === 'selected') this.halo(box, radius);
    this.outline(box, radius);
    this.opaqueTint(colour, isGroup(item) || item.marks.has('error') ? 0.14 : 0.08);
    this.context.setLineDash(item.kind === 'host' || item.kind === 'omitted' ? [4, 2] : []);
    const stopped = this.showsGradients && item.stop_gradient;
    if (stopped) this.context.setLineDash(STOPPED.dots);
    this.border(box, role, stopped ? 1 : 0.65);
    this.context.setLineDash([]);
    if (this.withText) this.contents(box);
    if (stopped) {
      this.outline(grow(box, -1), radius);
      this.fill(this.theme.colours.background, 1 - STOPPED.opacity);
    }
  }

  private colourOf({ item }: Box): string {
    return this.theme.colours[item.marks.has('error') ? 'error' : item.kind];
  }

  private halo(box: Box, radius: number): void {
    this.outline(grow(box, HALO / 2), radius + HALO / 2);
    this.stroke(this.theme.colours.selected, HALO, 0.3);
  }

  private border(box: Box, role: Role | undefined, strength: number): void {
    const failed = box.item.marks.has('error');

    if (failed) this.stroke(this.theme.colours.error, box.open ? 1.2 : 2, 1);
    else if (role) this.stroke(this.theme.colours.selected, role === 'selected' ? 2.5 : 1.6, 1);
    else this.stroke(this.colourOf(box), 1, strength);
  }

  private contents(box: Box): void {
    const { item, caption } = box;
    const icons = [KIND_ICONS[item.kind]];
    if (isGroup(item)) icons.unshift(box.open ? ICONS.collapse : ICONS.expand);
    this.context.save();
    this.context.translate(box.x, box.y);
    for (const run of caption.runs) this.text(run);
    this.context.translate(ICON.left, FIRST_LINE - ICON.size / 2);
    this.context.strokeStyle = this.colourOf(box);
    this.context.lineWidth = 1.4;
    this.context.lineCap = this.context.lineJoin = 'round';
    for (const path of icons.slice(0, caption.height > 2 * FIRST_LINE ? 2 : 1)) {
      const drawing = iconPaths.get(path) ?? new Path2D(path);
      iconPaths.set(path, drawing);
      this.context.stroke(drawing);
      this.context.translate(0, LINE_HEIGHT);
    }
    this.context.restore();
  }

  private text({ text, style, flag, x, y, width }: Run): void {
    const { colours, fonts } = this.theme;
    const isChip = style === 'param' || style === 'badge';
    if (isChip) {
      this.outline({ x, y: y - CHIP_HEIGHT / 2, width, height: CHIP_HEIGHT }, flag ? 7 : 3);
      this.fill(flag ? colours[flag] : colours.text, flag ? 1 : 0.09);
    }
    const quiet = style === 'meta' || style === 'note';
    this.context.fillStyle = flag ? colours.background : quiet ? colours.muted : colours.text;
    this.context.font = fonts[style];
    this.context.fillText(text, x + (isChip ? CHIP_PADDING : 0), y + (isChip ? 3.5 : 4));
  }

  private outline({ x, y, width, height }: Rect, radius: number): void {
    this.context.beginPath();
    this.context.roundRect(x, y, width, height, radius);
  }

  private opaqueTint(colour: string, strength: number): void {
    this.fill(this.theme.colours.background, 1);
    this.fill(colour, strength);
  }

  private fill(colour: string, alpha: number): void {
    Object.assign(this.context, { fillStyle: colour, globalAlpha: alpha }).fill();
    this.context.globalAlpha = 1;
  }

  private stroke(colour: string, lineWidth: number, alpha: number): void {
    Object.assign(this.context, { strokeStyle: colour, lineWidth, globalAlpha: alpha }).stroke();
    this.context.globalAlpha = 1;
  }
}
