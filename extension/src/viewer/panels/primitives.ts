/** A statement's JAX primitives. The output does not hold them, so the kernel is asked. */
import * as v from 'valibot';

import { element } from '../dom';
import type { Item } from '../graph/item';

/** Resolves to the kernel's answer, or to null if there is no kernel. */
export type AskKernel = (question: { trace: string; node: number }) => Promise<unknown>;

const row = v.object({
  name: v.string(),
  results: v.string(),
  operands: v.string(),
  meta: v.string(),
});
const listing = v.object({ count: v.number(), primitives: v.array(row) });

export interface Lines {
  rows: { code: string; meta: string }[];
  notice: string;
}

export function linesFor(answer: unknown): Lines {
  if (answer === null) {
    return { rows: [], notice: 'Primitives come from the kernel, and none is running.' };
  }
  if (!v.is(listing, answer)) {
    return { rows: [], notice: 'The kernel no longer has this trace. Run the cell again.' };
  }
  const rows = answer.primitives.map(({ name, results, operands, meta }) => ({
    code: `${results && `${results} = `}${name}(${operands})`,
    meta,
  }));
  const more = answer.count - rows.length;
  if (more > 0) return { rows, notice: `and ${more} more` };
  return { rows, notice: rows.length > 0 ? '' : 'JAX computes nothing for this statement.' };
}

/** A section that fills itself once the kernel has answered. */
export function primitivesOf(item: Item, trace: string, ask?: AskKernel): HTMLElement | undefined {
  if (item.kind !== 'api' && item.kind !== 'method') return undefined;
  const name = element('div', 'gi-section-name', 'JAX primitives');
  const waiting = element('div', 'gi-muted', 'Asking the kernel…');
  const section = element('section', 'gi-primitives', name, waiting);
  const show = (answer: unknown) => {
    const { rows, notice } = linesFor(answer);
    waiting.replaceWith(
      ...rows.map(({ code, meta }) =>
        element(
          'div',
          'gi-row gi-code',
          element('span', '', code),
          element('span', 'gi-muted', meta),
        ),
      ),
      element('div', 'gi-muted', notice),
    );
  };
  void Promise.resolve()
    .then(() => ask?.({ trace, node: item.id }) ?? null)
    .catch(() => null)
    .then(show);
  return section;
}
