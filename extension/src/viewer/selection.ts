/** The selected node of each trace, shared by all the viewers on the page. */

type Listener = (traceId: string, nodeId: number | null) => void;

interface Hub {
  selected: Map<string, number>;
  listeners: Set<Listener>;
}

// The widget and the JupyterLab extension are separate bundles, so they meet on the global object.
const KEY = Symbol.for('graph-inspector.selection.1');
const hub = ((globalThis as { [KEY]?: Hub })[KEY] ??= {
  selected: new Map<string, number>(),
  listeners: new Set<Listener>(),
});

export function selectedNode(traceId: string): number | null {
  return hub.selected.get(traceId) ?? null;
}

export function selectNode(traceId: string, nodeId: number | null): void {
  if (nodeId === selectedNode(traceId)) return;
  if (nodeId === null) hub.selected.delete(traceId);
  else hub.selected.set(traceId, nodeId);
  for (const listener of [...hub.listeners]) listener(traceId, nodeId);
}

export function onSelection(listener: Listener, lifetime: AbortSignal): void {
  hub.listeners.add(listener);
  lifetime.addEventListener('abort', () => hub.listeners.delete(listener));
}
