// scripts/bundle.mjs turns these imports into strings.
declare module 'inline:layout-worker' {
  const source: string;
  export default source;
}

declare module '*.css' {
  const text: string;
  export default text;
}
