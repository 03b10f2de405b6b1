import { Graphviz } from '@hpcc-js/wasm-graphviz';

import { Exploration } from '../src/viewer/exploration';
import { descendants, type Item } from '../src/viewer/graph/item';
import { buildTree, type Tree } from '../src/viewer/graph/tree';
import { type AskKernel, Kernel } from '../src/viewer/kernel';
import type { Measure } from '../src/viewer/layout/caption';
import { buildScene, type Scene } from '../src/viewer/layout/scene';
import { parseViewModel } from '../src/viewer/model';

type Fields = Record<string, unknown>;
export type Pair = [from: number, to: number, carried?: true];

export function node(id: number, parent: number | null, kind = 'api', more: Fields = {}): Fields {
  return { id, parent, kind, label: `v${id}`, op: '', expr: '', meta: 'f32[4]', ...more };
}

export function range(start: number, count: number): number[] {
  return Array.from({ length: count }, (_, index) => start + index);
}

export function chainOf(ids: number[]): Pair[] {
  return ids.slice(1).map((id) => [id - 1, id]);
}

export function payload(nodes: Fields[], pairs: Pair[] = [], more: Fields = {}): Fields {
  const edges = pairs.map(([from, to, carried]) => ({ from, to, carried }));
  const empty = { breaks: [], error: null, notes: [], overlays: [] };
  return { version: 1, id: 'id', name: 'cell', summary: '', nodes, edges, ...empty, ...more };
}

export function treeOf(...parts: Parameters<typeof payload>): Tree {
  return buildTree(parseViewModel(payload(...parts)));
}

export function explorationOf(nodes: Fields[], more: Fields = {}, ask?: AskKernel): Exploration {
  return new Exploration(parseViewModel(payload(nodes, [], more)), new Kernel('id', ask));
}

export function itemOf(tree: Tree, id: number): Item {
  const item = tree.byId.get(id);
  if (!item) throw new Error(`no node ${id}`);
  return item;
}

export function firstScreen(tree: Tree): Item[] {
  return [...descendants(tree.root, (group) => tree.opening.has(group))];
}

export const measure: Measure = (text) => Array.from(text).length * 7;

const engine = await Graphviz.load();

/** Lays out with the real Graphviz. `dots` collects what it is given. */
export function sceneOf(
  tree: Tree,
  { open = tree.opening, width = 900, dots = [] as string[] } = {},
): Promise<Scene> {
  const graphviz = (dot: string) => {
    dots.push(dot);
    return Promise.resolve(engine.layout(dot, 'plain', 'dot'));
  };
  return buildScene(tree, open, { width, measure, graphviz });
}
