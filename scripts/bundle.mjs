// Bundles extension/src into the widget's modules and the entry of the JupyterLab extension.
import { readdir, readFile, rm, writeFile } from 'node:fs/promises';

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

// Minifying drops licence comments, so the wheel carries the licence of every bundled package.
const inputs = [worker, widget, lab].flatMap(({ metafile }) => Object.keys(metafile.inputs));
const folders = inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
let licences = '';
for (const folder of new Set(folders.sort())) {
  const file = (await readdir(folder)).find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${folder} has no licence file`);
  const text = await readFile(`${folder}/${file}`, 'utf8');
  licences += `===== ${folder.split('node_modules/').at(-1)} =====\n\n${text}\n`;
}
await writeFile('inspector/notebook/static/third-party-licenses.txt', licences);
