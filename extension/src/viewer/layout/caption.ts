/** Sets the text of a node: what it says, where each piece goes, and so how big the node is. */
import { collectiveText } from '../graph/collectives';
import { isGroup, isScope, isStatement, type Item, plural } from '../graph/item';
import { canStep, iterationNumber } from '../graph/iterations';
import { computes, heading, resultNames } from '../graph/words';
import { type Flag, FLAGS } from '../model';
import { ownPart, shorten } from './shorten';

export type TextStyle = 'name' | 'code' | 'meta' | 'note' | 'param' | 'badge' | 'figure';
export type Measure = (text: string, style: TextStyle) => number;

/** A piece of text; `y` is its middle. A chip is padded on both sides. */
export interface Run {
  text: string;
  style: TextStyle;
  /** The colour of a badge: a flag's, a collective's, or that of an overlay's marks. */
  badge?: Flag | 'collective' | 'mark';
  /** For an arrow of a loop's stepper, where it goes. */
  step?: number;
  x: number;
  y: number;
  width: number;
}

/** What a caption says that the node alone does not tell. */
export interface Extras {
  /** Set, if only to nothing, whenever an overlay is on show. */
  figure: string | undefined;
  marks: string[];
  /** Of a loop that shows one. */
  iteration: number | undefined;
}

const NO_EXTRAS: Extras = { figure: undefined, marks: [], iteration: undefined };

export interface Caption {
  extras: Extras;
  runs: Run[];
  width: number;
  height: number;
}

interface Piece extends Pick<Run, 'text' | 'style' | 'badge' | 'step'> {
  /** The end of its text, which stays if it is too long. */
  end?: string;
}

export const TEXT_LEFT = 26;
export const FIRST_LINE = 13;
export const LINE_HEIGHT = 16;
export const CHIP_PADDING = 4;
const RIGHT_PADDING = 10;
const PARAMS_SHOWN = 2;
const SHAPE_LINES = 3;
/** A piece cut shorter than this is noise. */
const MIN_PIECE = 36;
const MAX_CHARACTERS = 200;

export function captionOf(
  item: Item,
  open: boolean,
  maxWidth: number,
  measure: Measure,
  extras = NO_EXTRAS,
): Caption {
  const room = maxWidth - TEXT_LEFT - RIGHT_PADDING;
  const lines = linesOf(item, open, room, measure, extras).filter((line) => line.length > 0);
  const runs = lines.flatMap((line, index) =>
    setLine(line, FIRST_LINE + index * LINE_HEIGHT, room, measure),
  );
  return {
    extras,
    runs,
    width: Math.ceil(Math.max(TEXT_LEFT, ...runs.map((run) => run.x + run.width)) + RIGHT_PADDING),
    height: 2 * FIRST_LINE + (lines.length - 1) * LINE_HEIGHT,
  };
}

function linesOf(
  item: Item,
  open: boolean,
  room: number,
  measure: Measure,
  extras: Extras,
): Piece[][] {
  const { name, code } = heading(item);
  const head = [
    // The end tells a loop's count, or which of a container's arrays it is.
    ...piece(name, 'name', (text) => /( ×[\d,]+|\[[^[]*\]|\.\w+)$/.exec(text)?.[0] ?? ''),
    ...piece(code, 'code', (text) => (item.kind === 'method' ? ownPart(text, item.op) : '')),
  ];
  const meta = piece(item.meta, 'meta');
  const fits = (line: Piece[]) => lineWidth(line, measure) <= room;
  const isColoured = extras.figure !== undefined;
  const full = piece(extras.figure ?? item.totals?.params ?? '', isColoured ? 'figure' : 'param');
  // Its second half goes before any of it is cut.
  const weights = fits(full)
    ? full
    : full.map((p) => ({ ...p, text: p.text.split(' · ')[0] ?? '' }));
  if (open) {
    const stepper = stepperOf(item, extras);
    // A retrace is the call's own, so no statement inside would show it.
    const isInside = item.children.some(({ marks }) => marks.has('retraced'));
    const own = badges(item, NO_EXTRAS).filter(({ badge }) => badge === 'retraced' && !isInside);
    const tail = [...stepper, ...own];
    const lines = fits([...head, ...tail]) ? [[...head, ...tail]] : [head, tail];
    // A group that is all of the one around it would only repeat that one's figure.
    const isAll = item.parent?.parent && item.parent.children.length === 1 && !canStep(item.parent);
    const last = lines.at(-1) ?? [];
    if (!isAll && fits([...last, ...weights])) last.push(...weights);
    return lines;
  }

  if (!isStatement(item) && !isGroup(item) && fits([...head, ...meta])) return [[...head, ...meta]];

  const chips = [...badges(item, extras), ...(isColoured ? weights : paramChips(item))];
  let facts = meta;
  if (item.kind === 'chunk') {
    facts = piece(item.expr, 'meta');
  } else if (isScope(item)) {
    const named = piece(`${resultNames(item)} ${item.meta}`.trim(), 'meta');
    if (fits(named) || !item.meta) facts = named;
  } else if (!item.meta && item.marks.has('error')) {
    // A failed statement has no result, and its operands' shapes are the likely cause.
    facts = piece(item.operands.map((operand) => operand.meta).join(', '), 'meta');
  } else if (!fits(head) || (item.label && !item.expr)) {
    // The operation is news only where the expression cannot show it.
    const named = [...meta, ...piece(item.op.slice(item.op.lastIndexOf('.') + 1), 'note')];
    if (fits(named)) facts = named;
  }
  if (isGroup(item) && item.size > 0) {
    const size = piece(plural(item.size, 'statement'), 'note');
    if (fits([...head, ...size])) head.push(...size);
  }
  const body = fits([...facts, ...chips])
    ? [[...facts, ...chips]]
    : [...(item.kind === 'chunk' ? [facts] : wrap(facts, fits)), ...flow(chips, fits)];
  if (isColoured) return [head, ...body];
  const work = piece(computes(item), 'note');
  const totals = fits([...weights, ...work])
    ? [[...weights, ...work]]
    : [weights, ...wrap(work, fits)];
  return [head, ...body, ...totals];
}

/** Breaks between shapes or terms, or else after commas. Only the last line may have to be cut. */
function wrap(line: Piece[], fits: (line: Piece[]) => boolean): Piece[][] {
  const [whole] = line;
  if (!whole || fits(line)) return [line];
  const texts: string[] = [];
  const parts = whole.text
    .split(/(?<=\],)|(?= \+ )/)
    .flatMap((text) => (fits([{ ...whole, text }]) ? [text] : text.split(/(?<=,)/)));
  for (const part of parts) {
    const longer = (texts.at(-1) ?? '') + part;
    const isJoined = texts.length === SHAPE_LINES || fits([{ ...whole, text: longer }]);
    if (isJoined) texts.pop();
    texts.push(isJoined ? longer : part);
  }
  return texts.map((text) => [{ ...whole, text: text.trim() }]);
}

function piece(text: string, style: TextStyle, endOf?: (text: string) => string): Piece[] {
  const plain = text.slice(0, MAX_CHARACTERS).replace(/\s+/g, ' ');
  return text ? [{ text: plain, style, end: endOf?.(plain) ?? '' }] : [];
}

/** Puts as many chips on each line as fit. */
function flow(chips: Piece[], fits: (line: Piece[]) => boolean): Piece[][] {
  const lines: Piece[][] = [];
  for (const chip of chips) {
    const last = lines.at(-1);
    if (last && fits([...last, chip])) last.push(chip);
    else lines.push([chip]);
  }
  return lines;
}

function badges(item: Item, { marks }: Extras): Piece[] {
  const isHazard = (flag: Flag) => flag === 'promotion' || flag === 'broadcast';
  const badge = (text: string, colour: Run['badge']) =>
    piece(text, 'badge').map((own) => ({ ...own, badge: colour }));
  return [
    ...marks.flatMap((mark) => badge(mark, 'mark')),
    ...item.collectives.flatMap((sent) => badge(collectiveText(sent), 'collective')),
    ...FLAGS.filter((flag) => item.marks.has(flag)).flatMap((flag) =>
      badge(isHazard(flag) ? `! ${flag}` : flag, flag),
    ),
  ];
}

/** Its width never changes, so that its arrows stay under the pointer. */
function stepperOf(loop: Item, { iteration }: Extras): Piece[] {
  if (!canStep(loop)) return [];
  const ends = [0, (loop.count ?? 1) - 1].map((offset) => iterationNumber(loop, offset));
  const letters = Math.max(String(Math.max(...ends)).length + 2, 3);
  const text = iteration === undefined ? 'all' : `[${iteration}]`;
  const centred = text.padStart((letters + text.length) / 2).padEnd(letters);
  const arrow = (step: number): Piece => ({ text: ' ', style: 'figure', step });
  return [arrow(-1), { text: centred, style: 'figure' }, arrow(1)];
}

function paramChips({ params, param_arrays, totals }: Item): Piece[] {
  const count = param_arrays ?? params.length;
  if (count > PARAMS_SHOWN) return totals?.params ? [] : piece(plural(count, 'parameter'), 'param');
  return params.flatMap(({ name, meta }) => {
    const lastKey = /(\w+)['"]?\]?$/.exec(name.slice(-MAX_CHARACTERS))?.[1];
    return piece(`${lastKey && isNaN(Number(lastKey)) ? lastKey : name} ${meta}`, 'param');
  });
}

export function isChip(style: TextStyle): boolean {
  return style === 'param' || style === 'badge' || style === 'figure';
}

function padding(style: TextStyle): number {
  return isChip(style) ? 2 * CHIP_PADDING : 0;
}

function spaceBefore({ style, step }: Piece, previous: Piece | undefined): number {
  if (!previous || style === 'code') return 0;
  return step === 1 || previous.step === -1 ? 1 : 7;
}

function lineWidth(line: Piece[], measure: Measure): number {
  return setLine(line, 0, Infinity, measure).reduce((_, run) => run.x + run.width - TEXT_LEFT, 0);
}

function setLine(line: Piece[], y: number, room: number, measure: Measure): Run[] {
  const runs: Run[] = [];
  let used = 0;
  for (const [index, part] of line.entries()) {
    const widthOf = (text: string) => measure(text, part.style) + padding(part.style);
    used += spaceBefore(part, line[index - 1]);
    const left = room - used;
    if (widthOf(part.text) > left && left < MIN_PIECE) break;
    const text = shorten(part.text, part.end ?? '', (cut) => widthOf(cut) <= left);
    runs.push({ ...part, text, x: TEXT_LEFT + used, y, width: widthOf(text) });
    used += widthOf(text);
  }
  return runs;
}
