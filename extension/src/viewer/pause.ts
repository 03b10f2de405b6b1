/** Lets long work share the page. */

const SLICE_MS = 12;

/** Gives a function to await often. It lets the page breathe once a slice of time has passed. */
export function pacer(): () => Promise<void> | undefined {
  let resumed = performance.now();
  return () => {
    if (performance.now() - resumed < SLICE_MS) return undefined;
    // A timer would be slowed to one a second in a tab that is not in front.
    return new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => {
        port1.close();
        resumed = performance.now();
        resolve();
      };
      port2.postMessage(null);
    });
  };
}
