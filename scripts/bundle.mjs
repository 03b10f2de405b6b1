// Bundles extension/src into the widget's modules, the JupyterLab extension and the exported page.
import { createHash } from 'node:crypto';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';

import { build } from 'esbuild';

const common = {
  bundle: true,
  minify: true,
  metafile: true,
  charset: 'utf8',
  target: 'es2023',
  loader: { '.css': 'text' },
};

const worker = await build({
  ...common,
  entryPoints: ['extension/src/viewer/layout/worker.ts'],
  format: 'iife',
  write: false,
});

// A widget is a single file with no address of its own, so the worker travels as a string.
const inlineWorker = {
  name: 'inline-worker',
  setup(builder) {
    builder.onResolve({ filter: /^inline:layout-worker$/ }, () => ({
      path: 'layout-worker',
      namespace: 'inline',
    }));
    builder.onLoad({ filter: /.*/, namespace: 'inline' }, () => ({
      contents: worker.outputFiles[0].text,
      loader: 'text',
    }));
  },
};
const module = { ...common, format: 'esm', plugins: [inlineWorker] };

const widget = await build({
  ...module,
  entryPoints: { widget: 'extension/src/widget/index.ts', viewer: 'extension/src/widget/view.ts' },
  outdir: 'inspector/notebook/static',
});

await rm('build/lab', { recursive: true, force: true });
const lab = await build({
  ...module,
  entryPoints: ['extension/src/lab/index.ts'],
  outdir: 'build/lab',
  splitting: true,
  external: ['@jupyterlab/*', '@lumino/*', '@codemirror/*'],
});

const page = await build({
  ...module,
  entryPoints: ['extension/src/page/index.ts'],
  format: 'iife',
  write: false,
});

// Minifying drops licence comments, so the wheel carries the licence of every bundled package.
const inputs = [worker, widget, lab, page].flatMap(({ metafile }) => Object.keys(metafile.inputs));
const folders = inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
let licences = '';
for (const folder of new Set(folders.sort())) {
  const file = (await readdir(folder)).find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${folder} has no licence file`);
  const text = await readFile(`${folder}/${file}`, 'utf8');
  licences += `===== ${folder.split('node_modules/').at(-1)} =====\n\n${text}\n`;
}
await writeFile('inspector/notebook/static/third-party-licenses.txt', licences);

// An exported page travels without the wheel, so it carries the licences itself.
const notices = ['graphviz', 'expat'].map(
  async (name) =>
    `===== ${name} =====\n\n${await readFile(`extension/licenses/${name}.txt`, 'utf8')}`,
);
const source = 'The source of Graphviz is at https://gitlab.com/graphviz/graphviz';
const own = await readFile('LICENSE', 'utf8');
const credits = [own, source, ...(await Promise.all(notices)), licences].join('\n\n');
// HTML's parser would drop or replace these, which can only stand in strings.
const script = page.outputFiles[0].text.replace(/[\0\r]/g, (c) => (c === '\r' ? '\\r' : '\\x00'));
if (/<!--|<\/script|\{\{(?:title|view)\}\}/i.test(script + credits)) {
  throw new Error('The script of the page cannot be inlined');
}
const parts = {
  hash: `sha256-${createHash('sha256').update(script).digest('base64')}`,
  scripts: [
    '<script id="view" type="application/json">{{view}}</script>',
    `<script>${script}</script>`,
    `<script id="licences" type="text/plain">\n${credits}</script>`,
  ].join('\n'),
};
const template = await readFile('extension/src/page/page.html', 'utf8');
await mkdir('inspector/view/static', { recursive: true });
await writeFile(
  'inspector/view/static/page.html',
  template.replace(/\{\{(hash|scripts)\}\}/g, (_, name) => parts[name]),
);
