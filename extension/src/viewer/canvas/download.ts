/** Saves the whole graph, as it is opened and coloured, as a picture. */
import { element } from '../dom';
import { paintScene, type Picture } from './paint';
import { CanvasPen, type Pen } from './pen';
import { SvgPen } from './svg-pen';

export type Format = 'svg' | 'png';

const PNG_DENSITY = 2;
/** Browsers refuse larger canvases. */
const PNG_LIMIT = { side: 32_000, area: 100e6 };

export async function download(picture: Picture, name: string, format: Format): Promise<void> {
  const url = URL.createObjectURL(format === 'svg' ? toSvg(picture) : await toPng(picture));
  Object.assign(element('a', ''), { href: url, download: `${name}.${format}` }).click();
  setTimeout(() => {
    URL.revokeObjectURL(url);
  }, 10_000);
}

function toSvg(picture: Picture): Blob {
  const pen = new SvgPen(picture.scene);
  paintWhole(pen, picture);
  return new Blob([pen.toString()], { type: 'image/svg+xml' });
}

async function toPng(picture: Picture): Promise<Blob> {
  const { width, height } = picture.scene;
  const scale = Math.min(
    PNG_DENSITY,
    PNG_LIMIT.side / Math.max(width, height),
    Math.sqrt(PNG_LIMIT.area / (width * height)),
  );
  const tooBig = 'The graph is too big for a PNG. Close some groups, or download the SVG.';
  if (scale < 0.5) throw new Error(tooBig);
  const canvas = element('canvas', '');
  [canvas.width, canvas.height] = [Math.floor(width * scale), Math.floor(height * scale)];
  const context = canvas.getContext('2d');
  if (!context) throw new Error(tooBig);
  context.scale(scale, scale);
  paintWhole(new CanvasPen(context), picture);
  const blob = await new Promise<Blob | null>((resolve) => {
    canvas.toBlob(resolve);
  });
  canvas.width = canvas.height = 0;
  if (!blob) throw new Error(tooBig);
  return blob;
}

function paintWhole(pen: Pen, picture: Picture): void {
  const area = { x: 0, y: 0, width: picture.scene.width, height: picture.scene.height };
  pen.rect(area, 0, { fill: picture.theme.colours.background });
  paintScene(pen, { ...picture, roles: new Map(), hits: new Set() }, area, 1);
}
