/** Turns the spans of nodes into ranges of an editor, and answers questions about those. */
import type { Origin, SourceNode, SourceSpan } from '../traces/trace';
import type { Alignment } from './lines';

/** Both count from 0. Columns are in UTF-16 units, as the editor counts them. */
export interface Position {
  line: number;
  column: number;
}

export interface Range {
  from: Position;
  to: Position;
}

export interface PlacedNode extends Range {
  node: SourceNode;
}

export interface Hint {
  line: number;
  text: string;
  nodeId: number;
}

const MOST_HINTED_SHAPES = 3;

/** Nothing, unless all of the span's lines are as they were and its text is there. */
export function rangeOf(
  span: SourceSpan,
  origins: Origin[],
  alignment: Alignment,
  lines: string[],
): Range | undefined {
  const opening = span.text.split('\n', 1)[0];
  const height = span.end_line - span.line;
  if (!opening || height < 0 || height >= lines.length) return undefined;
  for (const [down, right] of origins) {
    const start = span.line - 1 + down;
    const line = alignment[start];
    if (line === undefined) continue;
    const moved = alignment.slice(start, start + height + 1);
    if (moved.length <= height || moved.some((now, i) => now !== line + i)) continue;
    const at = (index: number, characters: number) => ({
      line: index,
      column: Array.from(lines[index] ?? '')
        .slice(0, Math.max(characters + right, 0))
        .join('').length,
    });
    const [from, to] = [at(line, span.column), at(line + height, span.end_column)];
    if (compare(from, to) < 0 && lines[line]?.startsWith(opening, from.column)) return { from, to };
  }
  return undefined;
}

/** The innermost expression at the cursor. On an assignment's target, the value assigned. */
export function nodeAt(
  placed: PlacedNode[],
  cursor: Range,
  current?: PlacedNode,
): SourceNode | undefined {
  const around = placed.filter((range) => contains(range, cursor)).sort(innermostFirst);
  const onLine = placed.filter(({ from }) => from.line === cursor.to.line).sort(outermostFirst);
  const ahead = onLine[0] && compare(cursor.to, onLine[0].from) < 0 ? onLine[0] : undefined;
  const best = around[0] ?? ahead;
  if (!best) return undefined;
  // A function that was called twice has two nodes in one place. Stay with the call on show.
  return (current && outermostFirst(current, best) === 0 ? current : best).node;
}

/** For each line, the shapes of the outermost expressions that end on it. */
export function hintsOf(placed: PlacedNode[]): Hint[] {
  // A place has several nodes if its function was called several times.
  const byLine = new Map<number, { range: PlacedNode; shapes: Set<string> }[]>();
  const values = placed.filter(({ node }) => !node.isLoop);
  for (const range of values.sort(outermostFirst)) {
    const places = byLine.get(range.to.line) ?? [];
    byLine.set(range.to.line, places);
    const last = places.at(-1);
    const { meta } = range.node;
    if (!last || !contains(last.range, range)) places.push({ range, shapes: new Set([meta]) });
    else if (contains(range, last.range) && !isWriteBack(range.node, last.range.node)) {
      last.shapes.add(meta);
    }
  }
  const lines = [...byLine].sort(([a], [b]) => a - b);
  return lines.flatMap(([line, places]) => {
    const texts = places.map(({ shapes }) => listed([...shapes].filter(isWorthAHint), ' | '));
    const first = places[texts.findIndex(Boolean)];
    const text = listed(texts.filter(Boolean), ', ');
    return first ? { line, text, nodeId: first.range.node.id } : [];
  });
}

/** `a[i] += v` is two statements in one place, and the second has the shape of all of `a`. */
function isWriteBack(node: SourceNode, first: SourceNode): boolean {
  return node.isWrite && node.parent === first.parent;
}

function isWorthAHint(meta: string): boolean {
  return meta !== '' && meta !== 'str';
}

function listed(parts: string[], separator: string): string {
  const more = parts.length > MOST_HINTED_SHAPES ? ['…'] : [];
  return [...parts.slice(0, MOST_HINTED_SHAPES), ...more].join(separator);
}

function compare(a: Position, b: Position): number {
  return a.line - b.line || a.column - b.column;
}

function contains(outer: Range, inner: Range): boolean {
  return compare(outer.from, inner.from) <= 0 && compare(inner.to, outer.to) <= 0;
}

function outermostFirst(a: Range, b: Range): number {
  return compare(a.from, b.from) || compare(b.to, a.to);
}

function innermostFirst(a: Range, b: Range): number {
  return outermostFirst(b, a);
}
