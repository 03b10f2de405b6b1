/** Draws the selected node's range and the shape hints in a CodeMirror editor. */
import { StateEffect, StateField, type Text } from '@codemirror/state';
import { Decoration, type DecorationSet, EditorView, WidgetType } from '@codemirror/view';

import { element, setAttributes } from '../../viewer/dom';
import { selectNode } from '../../viewer/selection';
import type { Hint, Position, Range } from './ranges';

export interface Annotations {
  trace?: { id: string; name: string };
  hints: Hint[];
  mark?: Range & { isCall: boolean };
}

class HintWidget extends WidgetType {
  constructor(
    private readonly hint: Hint,
    private readonly trace: { id: string; name: string },
  ) {
    super();
  }

  override eq({ hint, trace }: HintWidget): boolean {
    const { text, nodeId } = this.hint;
    return hint.text === text && hint.nodeId === nodeId && trace.id === this.trace.id;
  }

  toDOM(): HTMLElement {
    const { hint, trace } = this;
    const node = element('span', 'gi-shape-hint', hint.text);
    node.addEventListener('mousedown', (event) => {
      event.preventDefault();
      selectNode(trace.id, hint.nodeId);
    });
    return setAttributes(node, { title: `As traced in ${trace.name}`, 'aria-hidden': true });
  }
}

const replace = StateEffect.define<DecorationSet>();

const decorations = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update: (value, { changes, effects }) =>
    effects.find((effect) => effect.is(replace))?.value ?? value.map(changes),
  provide: (field) => EditorView.decorations.from(field),
});

export class EditorAnnotator {
  private drawn: { doc: Text; description: string } | undefined;

  /** `onCursor` hears of the user's moves, but not of those that come with typing. */
  constructor(
    private readonly view: EditorView,
    onCursor: (cursor: Range) => void,
  ) {
    const listener = EditorView.updateListener.of(({ transactions, docChanged, state }) => {
      if (docChanged || !transactions.some((each) => each.isUserEvent('select'))) return;
      const { from, to } = state.selection.main;
      onCursor({ from: positionAt(state.doc, from), to: positionAt(state.doc, to) });
    });
    view.dispatch({ effects: StateEffect.appendConfig.of([decorations, listener]) });
  }

  draw(annotations: Annotations): void {
    const { doc } = this.view.state;
    const description = JSON.stringify(annotations);
    if (doc === this.drawn?.doc && description === this.drawn.description) return;
    this.drawn = { doc, description };
    this.view.dispatch({ effects: replace.of(decorationsOf(annotations, doc)) });
  }

  reveal({ from }: Range): void {
    const offset = offsetAt(this.view.state.doc, from);
    this.view.dispatch({
      effects: EditorView.scrollIntoView(offset, { yMargin: 80, xMargin: 40 }),
    });
  }
}

function decorationsOf({ trace, hints, mark }: Annotations, doc: Text): DecorationSet {
  const ranges = hints.flatMap((hint) => {
    const widget = trace && Decoration.widget({ widget: new HintWidget(hint, trace), side: 1 });
    return widget?.range(offsetAt(doc, { line: hint.line, column: Infinity })) ?? [];
  });
  const [from, to] = mark ? [offsetAt(doc, mark.from), offsetAt(doc, mark.to)] : [0, 0];
  if (mark && from < to) {
    const style = mark.isCall ? 'gi-source-call' : 'gi-source-mark';
    ranges.push(Decoration.mark({ class: style }).range(from, to));
  }
  return Decoration.set(ranges, true);
}

function offsetAt(doc: Text, { line, column }: Position): number {
  const { from, to } = doc.line(Math.min(line + 1, doc.lines));
  return Math.min(from + column, to);
}

function positionAt(doc: Text, offset: number): Position {
  const { number, from } = doc.lineAt(offset);
  return { line: number - 1, column: offset - from };
}
