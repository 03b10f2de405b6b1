/** The details that only the kernel has: a statement's JAX primitives, and its optimized HLO. */
import * as v from 'valibot';

import { element, prose, setAttributes } from '../dom';
import { isStatement, type Item } from '../graph/item';
import { type Kernel, reasonOf } from '../kernel';

const text = v.string();
const row = v.object({ name: text, results: text, operands: text, meta: text });
const listing = v.object({ count: v.number(), primitives: v.array(row) });
const hlo = v.object({ text, note: text });

export interface Lines {
  rows: { code: string; meta: string }[];
  notice: string;
}

export function linesFor(answer: v.InferOutput<typeof listing>): Lines {
  const rows = answer.primitives.map(({ name, results, operands, meta }) => ({
    code: `${results && `${results} = `}${name}(${operands})`,
    meta,
  }));
  const more = answer.count - rows.length;
  if (more > 0) return { rows, notice: `and ${more} more` };
  return { rows, notice: rows.length > 0 ? '' : 'JAX computes nothing for this statement.' };
}

/** A section that fills itself once the kernel has answered. */
export function primitivesOf(item: Item, kernel: Kernel): HTMLElement | undefined {
  if (item.kind !== 'api' && item.kind !== 'method') return undefined;
  const name = element('div', 'gi-section-name', 'JAX primitives');
  const notice = element('div', 'gi-muted', 'Asking the kernel…');
  const section = element('section', 'gi-primitives', name, notice);
  kernel
    .ask('primitives', item.id, listing, {}, () => section.parentNode !== null)
    .then((answer) => {
      const lines = linesFor(answer);
      for (const { code, meta } of lines.rows) {
        const parts = [element('span', '', code), element('span', 'gi-muted', meta)];
        notice.before(element('div', 'gi-row gi-code', ...parts));
      }
      notice.textContent = lines.notice;
    })
    .catch((error: unknown) => (notice.textContent = reasonOf(error)));
  return section;
}

/** Compiling takes time, so the kernel is asked only when the section is opened. */
export function hloOf(item: Item, kernel: Kernel): HTMLElement | undefined {
  if (!isStatement(item) || item.is_run || item.kind === 'chunk' || item.kind === 'host') {
    return undefined;
  }
  const notice = element('div', 'gi-muted');
  const summary = element('summary', 'gi-section-name', 'Optimized HLO');
  const section = element('details', 'gi-hlo', summary, notice);
  let isAsked = false;
  section.addEventListener('toggle', () => {
    if (!section.open || isAsked) return;
    isAsked = true;
    notice.textContent = 'Compiling in the kernel…';
    kernel
      .ask('hlo', item.id, hlo)
      .then((answer) => {
        notice.replaceChildren(element('span', '', ...prose(answer.note)));
        const code = setAttributes(element('pre', 'gi-source', answer.text), { tabindex: 0 });
        if (answer.text) section.append(code);
        section.parentElement?.scrollTo({ top: section.offsetTop - 6 });
      })
      .catch((error: unknown) => {
        isAsked = false;
        notice.textContent = reasonOf(error);
      });
  });
  return section;
}
