/** Folds long runs of siblings into chunks, so that no group is too big to read or lay out. */
import { sumCollectives } from './collectives';
import { type Item, isStatement, plural } from './item';

export type MakeChunk = (fields: Partial<Item>) => Item;

const IDEAL_CHUNK = 20;
const MAX_CHUNKS = 10;
const FEW_TERMINALS = 3;
const NAMES_SHOWN = 6;

/** Leaves `group` with about `limit` children at most. `keep` stays a direct child. */
export function foldChildren(group: Item, limit: number, make: MakeChunk, keep?: Item): void {
  const { children } = group;
  if (children.length <= limit) return;
  const wrap = (run: Item[]): Item[] => (run.length > 1 ? [chunkOf(run, make)] : run);
  const body = children.filter(isStatement);
  if (body.length === 0 && group.kind === 'chunk') {
    group.children = split(children, MAX_CHUNKS).flatMap(wrap);
    return;
  }
  const terminals = (kind: Item['kind']): Item[] => {
    const run = children.filter((child) => child.kind === kind);
    return run.length > FEW_TERMINALS ? wrap(run) : run;
  };
  const [inputs, outputs] = [terminals('input'), terminals('output')];
  const room = Math.max(limit - inputs.length - outputs.length, 3);
  let middle = body;
  if (body.length > room && keep && body.includes(keep)) {
    const end = body.indexOf(keep) + 1;
    const start = Math.max(end - Math.min(room - 2, 5), 0);
    middle = [...wrap(body.slice(0, start)), ...body.slice(start, end), ...wrap(body.slice(end))];
  } else if (body.length > room) {
    middle = split(body, Math.min(room, MAX_CHUNKS)).flatMap(wrap);
  }
  group.children = [...inputs, ...middle, ...outputs];
}

/** Cuts a run into near-equal parts, where possible after a statement that binds a name. */
function split(run: Item[], maxParts: number): Item[][] {
  const count = Math.max(2, Math.min(maxParts, Math.ceil(run.length / IDEAL_CHUNK)));
  const step = run.length / count;
  const parts: Item[][] = [];
  let start = 0;
  for (let part = 1; part < count; part++) {
    const end = nearestCut(run, Math.round(part * step), step / 4);
    parts.push(run.slice(start, end));
    start = end;
  }
  return [...parts, run.slice(start)];
}

function nearestCut(run: Item[], ideal: number, slack: number): number {
  for (let distance = 0; distance < slack; distance++) {
    for (const cut of [ideal - distance, ideal + distance]) if (run[cut - 1]?.label) return cut;
  }
  return ideal;
}

function chunkOf(children: Item[], make: MakeChunk): Item {
  const is_run = children.every((child) => child.is_run);
  const names = is_run ? [] : [...new Set(children.map((child) => child.label).filter(Boolean))];
  const expr = names.slice(0, NAMES_SHOWN).join(', ') + (names.length > NAMES_SHOWN ? ', …' : '');
  const stop_gradient = children.every((child) => child.stop_gradient);
  const collectives = sumCollectives(children.flatMap((child) => child.collectives));
  return make({ label: chunkLabel(children), expr, children, stop_gradient, is_run, collectives });
}

function chunkLabel(run: Item[]): string {
  const [first, last] = [run[0], run.at(-1)];
  if (first && !isStatement(first)) return plural(run.length, first.kind);
  if (first?.is_run && last?.is_run) {
    return `iterations ${/\d+/.exec(first.label)?.[0]}–${/\d+$/.exec(last.label)?.[0]}`;
  }
  const [from, to] = [first?.span, last?.span];
  if (!from || from.file !== to?.file || from.line > to.line) return plural(run.length, 'step');
  return from.line === to.line ? `line ${from.line}` : `lines ${from.line}–${to.line}`;
}
