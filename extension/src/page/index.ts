/** The script of an exported page: one viewer over the whole window, with no kernel behind it. */
import { mountViewer } from '../viewer';

// The canvas reads its colours again when the root's class changes.
const dark = matchMedia('(prefers-color-scheme: dark)');
const follow = () => document.documentElement.classList.toggle('dark', dark.matches);
dark.addEventListener('change', follow);
follow();

const payload: unknown = JSON.parse(document.getElementById('view')?.textContent ?? 'null');
mountViewer(document.body, payload, { fill: true, standalone: true });
