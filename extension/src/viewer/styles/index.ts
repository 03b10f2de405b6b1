/** The viewer's stylesheet. Later parts override earlier ones. */
import answer from './answer.css';
import bars from './bars.css';
import base from './base.css';
import narrow from './narrow.css';
import picture from './picture.css';
import side from './side.css';
import values from './values.css';

export const STYLE = [base, bars, picture, side, answer, values, narrow].join('\n');
