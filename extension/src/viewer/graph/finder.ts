/** Searches the nodes that the viewer has, and the kernel's index of those that it lacks. */
import * as v from 'valibot';

import { type Kernel, reasonOf } from '../kernel';
import { integer, KINDS } from '../model';
import { ancestors, blankItem, descendants, isGroup, type Item } from './item';
import { type Matcher, type Searchable, searchable } from './search';
import type { Tree } from './tree';

export interface Hit {
  /** For a withheld statement, a stand-in that is in no tree. */
  item: Item;
  /** The groups around it. */
  where: string;
}

export interface Hits {
  count: number;
  /** In program order. Made on demand, as there may be 100,000. */
  at: (index: number) => Hit | undefined;
  /** The items that match, and the withheld groups that hold a match. */
  holders: Set<Item>;
}

const text = v.string();
const row = v.tuple([v.picklist(KINDS), text, text, text, text, text, integer]);
const index = v.object({ rows: v.array(row), row_of: v.array(v.number()) });

export class Finder {
  /** Why withheld statements are not searched, if they are not. */
  shortcoming = '';
  private index: (v.InferOutput<typeof index> & { words: Searchable[] }) | undefined;
  private fetching: Promise<void> | undefined;
  private readonly words = new WeakMap<Item, Searchable>();

  constructor(
    private readonly tree: Tree,
    private readonly kernel: Kernel,
  ) {}

  /** Resolves once all that can be searched is here. Undefined if it is already. */
  prepare(): Promise<void> | undefined {
    if (this.index || this.tree.withheld.size === 0) return undefined;
    return (this.fetching ??= this.fetchIndex());
  }

  find(matches: Matcher): Hits {
    const rowMatches = this.index?.words.map(matches) ?? [];
    const rowOf = this.index?.row_of ?? [];
    const [ids, owners, holders]: [number[], Item[], Set<Item>] = [[], [], new Set()];
    for (const item of descendants(this.tree.root, () => true)) {
      const before = ids.length;
      if (item.kind !== 'chunk' && !item.is_run && matches(this.wordsOf(item))) ids.push(item.id);
      const stop = Math.min(item.withheld?.stop ?? 0, rowOf.length);
      for (let id = item.withheld?.start ?? 0; id < stop; id++) {
        if (id !== item.id && rowMatches[rowOf[id] ?? -1]) ids.push(id);
      }
      if (ids.length > before) holders.add(item);
      while (owners.length < ids.length) owners.push(item);
    }
    return { count: ids.length, at: (i) => this.hit(ids[i], owners[i]), holders };
  }

  private async fetchIndex(): Promise<void> {
    this.shortcoming = 'Asking the kernel for the statements that did not fit in the output…';
    try {
      const answer = await this.kernel.ask('index', 0, index);
      const words = answer.rows.map(([, name, op, expr, meta, file, line]) =>
        searchable({ name, op, expr, meta, file, line }),
      );
      [this.index, this.shortcoming] = [{ ...answer, words }, ''];
    } catch (error) {
      this.shortcoming = reasonOf(error);
    }
    this.fetching = undefined;
  }

  private wordsOf(item: Item): Searchable {
    const known = this.words.get(item);
    if (known) return known;
    const { label, op, expr, meta, span, params } = item.source ?? item;
    const own = item.kind === 'layer' ? [] : params;
    const words = searchable({
      name: [label, ...own.map(({ name }) => name)].join(' '),
      meta: [meta, ...own.map((param) => param.meta)].join(' '),
      op: [op, ...(isGroup(item) ? [] : item.collectives.map(({ kind }) => kind))].join(' '),
      ...{ expr, file: span?.file ?? '', line: span?.line },
    });
    this.words.set(item, words);
    return words;
  }

  private hit(id: number | undefined, owner: Item | undefined): Hit | undefined {
    if (id === undefined || !owner) return undefined;
    const groups = id === owner.id ? ancestors(owner) : [...ancestors(owner), owner];
    const named = groups.filter((group) => group.kind !== 'chunk' || group.withheld);
    const labels = named.map(({ label }) => label);
    const where = labels.filter((label, i) => label !== labels[i - 1]).join(' / ');
    const found = this.index?.rows[this.index.row_of[id] ?? -1];
    if (id === owner.id || !found) return { item: owner, where };
    const [kind, label, op, expr, meta] = found;
    return { item: { ...blankItem(), id, kind, label, op, expr, meta }, where };
  }
}
