/** Keeps the editors of one notebook in step with its traces, in both directions. */
import type { Cell } from '@jupyterlab/cells';
import type { CodeMirrorEditor } from '@jupyterlab/codemirror';
import { Signal } from '@lumino/signaling';

import { selectedNode, selectNode } from '../../viewer/selection';
import type { Inspection } from '../inspection';
import type { Settings } from '../settings';
import { type Annotations, EditorAnnotator } from './annotations';
import { hintsOf, nodeAt, type Range } from './ranges';

/** A cursor that only passes through must not open every group on its way. */
const CURSOR_REST_MS = 120;

export class EditorLinks {
  private readonly annotators = new WeakMap<Cell, EditorAnnotator>();
  private readonly awaited = new WeakSet<Cell>();
  private isDrawDue = false;
  private cursorTimer: number | undefined;

  constructor(
    private readonly inspection: Inspection,
    private readonly settings: Settings,
  ) {
    inspection.changed.connect(this.drawSoon, this);
    inspection.sourceRequested.connect(() => void this.reveal(), this);
    settings.changed.connect(this.drawSoon, this);
    inspection.panel.disposed.connect(() => {
      clearTimeout(this.cursorTimer);
      Signal.clearData(this);
    });
    this.drawSoon();
  }

  /** Not at once, since an editor reports its edits in the middle of its own update. */
  private readonly drawSoon = (): void => {
    if (this.isDrawDue) return;
    this.isDrawDue = true;
    queueMicrotask(() => {
      this.isDrawDue = false;
      if (!this.inspection.panel.isDisposed) this.draw();
    });
  };

  private draw(): void {
    const { panel, selection } = this.inspection;
    for (const cell of panel.content.widgets) {
      const cellId = cell.model.id;
      const [trace] = this.inspection.tracesThrough(cellId);
      if (!trace) {
        this.annotators.get(cell)?.draw({ hints: [] });
        continue;
      }
      const annotations: Annotations = {
        trace: { id: trace.id, name: trace.name },
        hints: this.settings.get('shapeHints') ? hintsOf(trace.source.placedIn(cellId)) : [],
      };
      if ('range' in selection && selection.cellId === cellId) {
        const { from, to } = selection.range;
        annotations.mark = { from, to, isCall: selection.is === 'called' };
      }
      this.annotatorOf(cell)?.draw(annotations);
    }
  }

  /** A cell that has never been in view has no editor yet. */
  private annotatorOf(cell: Cell): EditorAnnotator | undefined {
    const view = (cell.editor as CodeMirrorEditor | null)?.editor;
    if (view && !this.annotators.has(cell)) {
      const onCursor = (cursor: Range) => {
        clearTimeout(this.cursorTimer);
        const { doc } = view.state;
        this.cursorTimer = setTimeout(() => {
          if (!cell.isDisposed && view.state.doc === doc) this.selectAt(cell.model.id, cursor);
        }, CURSOR_REST_MS);
      };
      this.annotators.set(cell, new EditorAnnotator(view, onCursor));
    } else if (!view && !this.awaited.has(cell)) {
      this.awaited.add(cell);
      void cell.ready.then(this.drawSoon);
    }
    return this.annotators.get(cell);
  }

  private selectAt(cellId: string, cursor: Range): void {
    if (!this.settings.get('followCursor')) return;
    for (const { id, source } of this.inspection.tracesThrough(cellId)) {
      const found = source.find(selectedNode(id));
      const current = found.is === 'here' && found.cellId === cellId ? found.range : undefined;
      const node = nodeAt(source.placedIn(cellId), cursor, current);
      if (!node) continue;
      selectNode(id, node.id);
      this.inspection.choose(id);
      return;
    }
  }

  private async reveal(): Promise<void> {
    const { panel, selection } = this.inspection;
    if (!('range' in selection)) return;
    const cell = panel.content.widgets.find(({ model }) => model.id === selection.cellId);
    if (!cell) return;
    if (!cell.inViewport || cell.inputHidden) {
      await this.inspection.scrollTo(selection.cellId);
    }
    if (!cell.isDisposed && !cell.inputHidden) this.annotatorOf(cell)?.reveal(selection.range);
  }
}
