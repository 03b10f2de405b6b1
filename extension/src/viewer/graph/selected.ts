/** What a host learns of the selected node. */
import type { Span } from '../model';
import { ancestors, type Item, type Kind } from './item';

export interface SelectedNode {
  id: number;
  kind: Kind;
  label: string;
  meta: string;
  /** Null for an input or an output, which is written nowhere. */
  span: Span | null;
  /** The calls that led to the node, outermost first, without its own span. */
  stack: Span[];
}

export function selectedNodeOf(item: Item): SelectedNode {
  const calls = ancestors(item).filter(({ kind }) => kind !== 'loop' && kind !== 'chunk');
  const { id, kind, label, meta } = item;
  const stack = calls.flatMap(({ span }) => span ?? []);
  return { id, kind, label, meta, span: item.span ?? null, stack };
}
