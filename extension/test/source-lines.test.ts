import { describe, expect, it } from 'vitest';

import { alignLines, CellText, lineHash, LineTracker } from '../src/lab/source/lines';

/** Each letter is a line. */
const textOf = (letters: string) => new CellText(Array.from(letters).join('\n'));
const written = (alignment: (number | undefined)[]) => alignment.map((n) => n ?? '-').join('');

it('hashes lines as the kernel does', () => {
  expect(['', 'a', 'é🙂'].map(lineHash)).toEqual([0x811c9dc5, 0xe40c292c, 0x1ab07772]);
  expect(new CellText('a\r\nb\n\n').reads(textOf('ab').hashes)).toBe(true);
});

describe('alignLines', () => {
  it.each([
    ['an insertion', 'abc', 'axbc', '023'],
    ['an edit', 'abc', 'aBc', '0-2'],
    ['a deletion', 'abc', 'ac', '0-1'],
    ['a move', 'abc', 'cab', '120'],
    ['an edit of one of two equal lines', 'axxb', 'aXxb', '0-23'],
    ['equal lines between two edits', 'axbxc', 'AxbxC', '-123-'],
    ['the deletion of one of two equal lines', 'axxb', 'axb', '0--2'],
    ['a line that was doubled', 'axb', 'axxb', '0-3'],
    ['an emptied cell', 'ab', '', '--'],
  ])('follows %s, or gives up on it', (_, before, after, expected) => {
    expect(written(alignLines(textOf(before).hashes, textOf(after).hashes))).toBe(expected);
  });
});

describe('LineTracker', () => {
  const after = (original: string, ...edits: string[]) => {
    const tracker = new LineTracker(textOf(original).hashes);
    return edits.map((edit) => written(tracker.follow(textOf(edit)))).at(-1);
  };

  it('does not take a copy for the line that was edited', () => {
    expect(after('fx', 'fxg', 'fXg', 'fXgx')).toBe('0-');
    expect(after('fxe', 'fxegx', 'fXegx')).toBe('0-2');
  });

  it('finds all lines again once the edits are undone', () => {
    expect(after('abc', 'aBc', '', 'abc')).toBe('012');
  });
});
