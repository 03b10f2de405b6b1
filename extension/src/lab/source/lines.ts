/** Follows the lines that a cell had when it ran through the user's later edits. */

/** A cell's text, in the forms that finding a span needs. */
export class CellText {
  readonly lines: string[];
  /** Without trailing empty lines, which IPython's history drops. */
  readonly hashes: number[];

  constructor(readonly source: string) {
    this.lines = source.split(/\r\n?|\n/);
    this.hashes = this.lines.slice(0, this.lines.findLastIndex(Boolean) + 1).map(lineHash);
  }

  reads(hashes: number[]): boolean {
    return hashes.length === this.hashes.length && hashes.every((h, i) => h === this.hashes[i]);
  }
}

/** FNV-1a over code points, as in inspector/notebook/cells.py. */
export function lineHash(line: string): number {
  let hash = 0x811c9dc5;
  for (const character of line) hash = Math.imul(hash ^ (character.codePointAt(0) ?? 0), 0x1000193);
  return hash >>> 0;
}

/** For each old line its new index, or nothing if it was edited or its place is in doubt. */
export type Alignment = (number | undefined)[];

/** Anchors the ends and the lines that are unique, and grows matches from both sides of each. */
export function alignLines(before: number[], after: number[]): Alignment {
  const [onceBefore, onceAfter] = [uniquePositions(before), uniquePositions(after)];
  const grow = (step: 1 | -1): Alignment => {
    const result: Alignment = before.map(() => undefined);
    let previous: number | undefined = step > 0 ? -1 : after.length;
    for (const [index, hash] of step > 0 ? before.entries() : [...before.entries()].reverse()) {
      const next: number | undefined = previous === undefined ? undefined : previous + step;
      const anchor = onceBefore.has(hash) ? onceAfter.get(hash) : undefined;
      previous = result[index] = next !== undefined && after[next] === hash ? next : anchor;
    }
    return result;
  };
  const [down, up] = [grow(1), grow(-1)];
  const agreed = down.map((line, i) =>
    (up[i] ?? line) === (line ?? up[i]) ? (line ?? up[i]) : -1,
  );
  const claimedOnce = uniquePositions(agreed);
  return agreed.map((line) => (line !== -1 && claimedOnce.has(line) ? line : undefined));
}

function uniquePositions<Value>(values: Value[]): Map<Value, number> {
  const positions = new Map(values.map((value, index) => [value, index]));
  for (const [index, value] of values.entries()) {
    if (positions.get(value) !== index) positions.delete(value);
  }
  return positions;
}

export class LineTracker {
  private alignment: Alignment;
  private latest: number[];

  constructor(private readonly original: number[]) {
    this.latest = original;
    this.alignment = [...original.keys()];
  }

  /**
   * Compares with the previous text rather than the original. Small steps leave less doubt, and a
   * line that was edited does not come back as a copy of it elsewhere.
   */
  follow(text: CellText): Alignment {
    if (text.reads(this.original)) {
      this.alignment = [...this.original.keys()];
    } else if (!text.reads(this.latest)) {
      const step = alignLines(this.latest, text.hashes);
      this.alignment = this.alignment.map((line) => (line === undefined ? line : step[line]));
    }
    this.latest = text.hashes;
    return this.alignment;
  }
}
