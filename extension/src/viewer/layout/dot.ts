/** Asks Graphviz for the order and x of the slots in each row. The DOT holds numbers only. */
import { type Plan, type Slot, type Stop } from './plan';

const POINTS_PER_INCH = 72;
/** The widest table cell that Graphviz accepts. */
const MAX_TABLE_WIDTH = 65535;

export function toDot(plan: Plan): string {
  const slots = plan.rows.flat();
  const names = new Map(slots.map((slot, index) => [slot, `n${index}`]));
  const ports = new Map<Slot, Set<number>>();
  const endpoint = ({ slot, port }: Stop): string => {
    if (port === undefined || slot.width > MAX_TABLE_WIDTH) return `${names.get(slot)}`;
    const x = Math.round(port);
    ports.set(slot, (ports.get(slot) ?? new Set<number>()).add(x));
    return `${names.get(slot)}:p${x}`;
  };
  const edges = new Set<string>();
  for (const { stops, laidOut } of plan.paths.values()) {
    if (!laidOut) continue;
    stops.reduce((from, to) => {
      // Graphviz keeps heavy edges straight, and bends show most in lanes.
      const weight = from.slot.height === 0 && to.slot.height === 0 ? 4 : 2;
      edges.add(`${endpoint(from)}->${endpoint(to)}[weight=${weight}]`);
      return to;
    });
  }
  const declare = (slot: Slot): string => {
    const xs = ports.get(slot);
    const size = xs ? `shape=plain,label=<${table(slot.width, xs)}>` : fixedWidth(slot.width);
    return `${names.get(slot)}[${size}]`;
  };
  return [
    'digraph{',
    `graph[splines=none,nodesep=${inches(plan.spacing.gap)}]`,
    'node[shape=box,label="",height=0.2,width=0.01,margin=0]',
    // A chain of spare nodes holds the rows in order.
    ...plan.rows.map((row, index) => `{rank=same;${[...row.map(declare), `r${index}`].join(';')}}`),
    plan.rows.map((_, index) => `r${index}`).join('->'),
    ...edges,
    '}',
  ].join('\n');
}

/** Reads each slot's centre from Graphviz's `plain` output. */
export function readCentres(plan: Plan, plain: string): Map<Slot, number> {
  const slots = plan.rows.flat();
  const centres = new Map<Slot, number>();
  for (const [, index, x] of plain.matchAll(/^node n(\d+) (\S+)/gm)) {
    const slot = slots[Number(index)];
    if (slot) centres.set(slot, Math.round(Number(x) * POINTS_PER_INCH));
  }
  if (centres.size < slots.length) throw new Error('Graphviz did not place every node');
  return centres;
}

function inches(points: number): string {
  return (points / POINTS_PER_INCH).toFixed(3);
}

function fixedWidth(width: number): string {
  return `fixedsize=true,width=${inches(width)}`;
}

/** A table is the only way to give a Graphviz node ports at exact offsets. */
function table(width: number, ports: Set<number>): string {
  const cell = (size: number, port = '') => (size > 0 ? `<td width="${size}"${port}></td>` : '');
  let cells = '';
  let used = 0;
  for (const x of [...ports].sort((a, b) => a - b)) {
    cells += cell(x - used) + cell(1, ` port="p${x}"`);
    used = x + 1;
  }
  cells += cell(Math.round(width) - used);
  return `<table border="0" cellspacing="0" cellpadding="0"><tr>${cells}</tr></table>`;
}
