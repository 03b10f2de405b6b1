/** What an item is called, wherever it is named. */
import type { Extras } from '../layout/caption';
import type { Span } from '../model';
import { collectiveText } from './collectives';
import { isGroup, isScope, type Item, type Kind, plural } from './item';

export const KIND_NAMES: Record<Kind, string> = {
  input: 'input',
  output: 'output',
  api: 'library call',
  method: 'operator or method',
  host: 'host call',
  call: 'function',
  layer: 'layer',
  transform: 'transform',
  loop: 'loop',
  chunk: 'folded',
};

/** The heading of a node: a name to set in bold, and the code that follows it. */
export function heading(item: Item): { name: string; code: string } {
  if (isScope(item)) {
    const times =
      item.count == null || item.is_run ? '' : ` ×${item.count.toLocaleString('en-US')}`;
    const hasClass = item.kind === 'layer' && item.label && item.op && item.op !== item.label;
    const name = (item.label || item.op || KIND_NAMES[item.kind]) + times;
    return { name, code: hasClass ? `: ${item.op}` : '' };
  }
  const code = item.expr || (item.label ? '' : item.op || KIND_NAMES[item.kind]);
  if (!item.label) return { name: '', code };
  if (!code || code === item.label) return { name: item.label, code: '' };
  const target = code.slice(item.label.length);
  // `x += y` and `x[i] = y` name their variable already.
  if (code.startsWith(item.label) && /^(\[.*\])? (\W{1,2}(?<![=!<>])|<<|>>)?= /.test(target)) {
    return { name: item.label, code: target };
  }
  return { name: item.label, code: ` = ${code}` };
}

export function title(item: Item): string {
  const { name, code } = heading(item);
  return name + code;
}

/** The variables that a group's result is bound to; temporaries have `%` names. */
export function resultNames(item: Item): string {
  const roots = item.results.map(({ name }) => /^[^[.]*/.exec(name)?.[0] ?? name);
  return [...new Set(roots)].filter((name) => name && !name.startsWith('%')).join(', ');
}

export function computes({ totals }: Item): string {
  return totals?.computed ? `computes ${totals.computed}` : '';
}

/** One line for a screen reader or a tooltip. */
export function describe(item: Item, { figure, marks, iteration }: Extras): string {
  const size = isGroup(item) && item.size > 0 ? plural(item.size, 'statement') : '';
  const step = iteration === undefined ? '' : `iteration ${iteration}`;
  const figures = figure === undefined ? [item.totals?.params, computes(item)] : [figure, ...marks];
  const notes = [...figures, ...item.collectives.map(collectiveText), ...item.marks];
  return [title(item), step, item.meta, KIND_NAMES[item.kind], size, ...notes]
    .filter(Boolean)
    .join(', ');
}

export function place({ file, line }: Span): string {
  return `${file}, line ${line}`;
}
