/** What the devices of a sharded program exchange for a node, and for all that it holds. */
import type { Collective } from '../model';
import { amount } from './amounts';

/** One entry for each kind. */
export function sumCollectives(all: Collective[]): Collective[] {
  const sums = new Map<string, Collective>();
  for (const { kind, count, bytes } of all) {
    const sum = sums.get(kind) ?? { count: 0, bytes: 0 };
    sums.set(kind, { kind, count: sum.count + count, bytes: sum.bytes + bytes });
  }
  return [...sums.values()];
}

export function collectiveText({ kind, count, bytes }: Collective): string {
  const times = count > 1 ? ` ×${count.toLocaleString('en-US')}` : '';
  return `${kind}${times} · ${amount(bytes, 'bytes')}`;
}
