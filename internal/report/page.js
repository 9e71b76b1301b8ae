// The page is whole without this script. It adds values on hover, zoom, sorting, filtering
// and refreshing. It writes users' text with textContent only, and never as markup.

const all = (root, selector) => [...root.querySelectorAll(selector)];
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const isServed = document.querySelector('.controls') !== null;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Charts. Their values are described by hover.go.

const notMeasured = 255;
const shortestZoom = 60; // In seconds.
const shortestDrag = 10; // In the drawing's units.

class Chart {
  constructor(figure) {
    this.source = figure.querySelector('script');
    this.drawing = figure.querySelector('.drawing');
    this.size = this.drawing.querySelector('svg').viewBox.baseVal;
    this.cursor = element('div', {className: 'cursor', hidden: true});
    this.selection = element('div', {className: 'selection', hidden: true});
    this.tip = element('div', {className: 'tip', hidden: true, role: 'status'});
    this.index = -1;
    this.row = 0;
    this.anchor = null;
    Object.assign(this.drawing, {tabIndex: 0, role: 'group'});
    this.drawing.append(this.selection, this.cursor, this.tip);
    for (const type of ['pointerdown', 'pointermove', 'pointerup', 'pointercancel', 'pointerleave', 'keydown', 'blur']) {
      this.drawing.addEventListener(type, event => this[type](event));
    }
  }

  // A long report has many charts, so each reads its values when it is first touched.
  get data() {
    if (!this.parsed) {
      this.parsed = JSON.parse(this.source.textContent);
      this.drawing.classList.toggle('zooms', this.zooms);
    }
    return this.parsed;
  }

  get zooms() { return isServed && 'period' in this.data; }

  place(node, x, y, width, height) {
    const percent = (length, whole) => length === undefined ? '' : `${100 * length / whole}%`;
    node.hidden = false;
    Object.assign(node.style, {
      left: percent(x, this.size.width), width: percent(width, this.size.width),
      top: percent(y, this.size.height), height: percent(height, this.size.height),
    });
  }

  pointerAt(event) {
    const frame = this.drawing.getBoundingClientRect(), scale = this.size.width / frame.width;
    const [left, , right] = this.data.box;
    return {x: clamp((event.clientX - frame.left) * scale, left, right), y: (event.clientY - frame.top) * scale};
  }

  lines(stop) {
    if (this.data.rows) {
      const {name, percentages} = this.data.rows[this.row];
      const value = percentages && atob(percentages).charCodeAt(this.index);
      return [element('div', {}, percentages ? `${name}: ${value === notMeasured ? 'not measured' : value + '%'}` : name)];
    }
    return this.data.keys.map(({name, colour}, i) => element('div', {},
      colour ? element('i', {className: colour}) : '', name ? `${name}: ` : '', element('b', {}, stop.v[i] || 'no data')));
  }

  show(index) {
    const {stops, box: [, top, , bottom]} = this.data;
    this.index = clamp(index, 0, stops.length - 1);
    const stop = stops[this.index];
    if (!stop) return;
    this.cursor.classList.toggle('point', 'y' in stop);
    this.place(this.cursor, stop.x, stop.y ?? top, undefined, 'y' in stop ? undefined : bottom - top);
    this.tip.replaceChildren(element('b', {}, stop.t), ...this.lines(stop), ...(stop.n ?? []).map(note => element('div', {}, note)));
    if (this.zooms) this.tip.append(element('small', {}, this.usesKeys ? 'Shift and arrows select; Enter zooms' : 'Drag to zoom'));
    this.place(this.tip, 0, top);
    const width = this.drawing.clientWidth, at = stop.x / this.size.width * width, gap = 14;
    const left = at > width / 2 ? at - gap - this.tip.offsetWidth : at + gap;
    this.tip.style.left = `${clamp(left, 0, width - this.tip.offsetWidth)}px`;
  }

  select(x) {
    const [, top, , bottom] = this.data.box;
    this.place(this.selection, Math.min(this.anchor, x), top, Math.abs(x - this.anchor), bottom - top);
  }

  deselect() {
    this.anchor = null;
    this.selection.hidden = true;
  }

  zoom(x) {
    const {box: [left, , right], period: [start, end]} = this.data;
    const timeAt = place => Math.round(start + (place - left) / (right - left) * (end - start));
    const to = timeAt(Math.max(this.anchor, x)), from = Math.min(timeAt(Math.min(this.anchor, x)), to - shortestZoom);
    const written = seconds => new Date(seconds * 1000).toISOString().replace('.000', '');
    const url = new URL(location);
    url.searchParams.delete('range');
    url.searchParams.set('start', written(from));
    url.searchParams.set('end', written(to));
    location.assign(url);
  }

  pointerdown(event) {
    this.pointermove(event);
    if (!this.zooms || event.button !== 0) return;
    this.anchor = this.pointerAt(event).x;
    this.drawing.setPointerCapture(event.pointerId);
  }

  pointermove(event) {
    const {x, y} = this.pointerAt(event), {stops, rows, box: [, top, , bottom]} = this.data;
    if (rows) this.row = clamp(Math.floor((y - top) / (bottom - top) * rows.length), 0, rows.length - 1);
    const distance = stop => Math.hypot(stop.x - x, (stop.y ?? y) - y);
    this.usesKeys = false;
    this.show(stops.reduce((nearest, stop, i) => distance(stop) < distance(stops[nearest]) ? i : nearest, 0));
    if (this.anchor !== null && event.buttons) this.select(x);
  }

  pointerup(event) {
    const {x} = this.pointerAt(event);
    if (this.anchor !== null && Math.abs(x - this.anchor) >= shortestDrag) this.zoom(x);
    this.deselect();
  }

  pointercancel() { this.blur(); }

  // A finger leaves as soon as it is lifted, and its tip must stay to be read.
  pointerleave(event) { if (event.pointerType === 'mouse') this.blur(); }

  blur() {
    this.deselect();
    this.cursor.hidden = this.tip.hidden = true;
  }

  keydown(event) {
    const {stops, rows} = this.data, leap = Math.ceil(stops.length / 10), from = stops[this.index];
    const steps = {ArrowLeft: -1, ArrowRight: 1, PageUp: -leap, PageDown: leap, Home: -stops.length, End: stops.length};
    const rowSteps = rows ? {ArrowUp: -1, ArrowDown: 1} : {};
    if (event.altKey || event.ctrlKey || event.metaKey || stops.length === 0) return;
    this.usesKeys = true;
    if (event.key in steps) {
      this.show(this.index + steps[event.key]);
      if (event.shiftKey && this.zooms) {
        this.anchor ??= (from ?? stops[0]).x;
        this.select(stops[this.index].x);
      } else {
        this.deselect();
      }
    } else if (event.key in rowSteps) {
      this.row = clamp(this.row + rowSteps[event.key], 0, rows.length - 1);
      this.show(this.index);
    } else if (event.key === 'Enter' && this.anchor !== null) {
      this.zoom(from.x);
    } else if (event.key === 'Escape') {
      this.blur();
    } else {
      return;
    }
    event.preventDefault();
  }
}

// Tables.

const leastFiltered = 10; // Rows.
const units = {ms: 1e-3, s: 1, m: 60, h: 3600, d: 86400, w: 604800, y: 31536000, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, kWh: 1e3};

// numberIn reads what number.go writes: "1,200 tok/s", "1h5m", "above 2 s", or the lower end of "100 to 250 ms".
function numberIn(text) {
  const plain = text.replaceAll(',', '').replace('−', '-');
  if (/^(\d+(ms|[ywdhms]))+$/.test(plain)) {
    return [...plain.matchAll(/(\d+)(ms|.)/g)].reduce((sum, [, count, unit]) => sum + count * units[unit], 0);
  }
  const [, number, unit] = plain.match(/(-?\d+(?:\.\d+)?)(?: to [\d.]+)? ?([A-Za-z]*)/) ?? [];
  return number * (Object.hasOwn(units, unit) ? units[unit] : 1);
}

const collator = new Intl.Collator('en', {numeric: true});

// Each table's order and filter, by its place on the page. They outlast a refresh.
const tableStates = new Map();

function enhanceTable(holder) {
  const section = holder.closest('section, details'), key = `${section.id} ${all(section, '.sortable').indexOf(holder)}`;
  if (!tableStates.has(key)) tableStates.set(key, {column: -1, isDescending: false, filter: ''});
  const state = tableStates.get(key), heads = all(holder, 'th'), body = holder.querySelector('tbody'), rows = [...body.rows];
  if (rows.length < 2) return;

  const filter = element('input', {type: 'search', placeholder: 'Filter rows', ariaLabel: 'Filter rows', value: state.filter});
  const count = element('span', {role: 'status'});
  // A narrow page has no row of titles to click on.
  const order = element('select', {ariaLabel: 'Sort by'}, new Option('Sort by…', ''),
    ...heads.flatMap((head, i) => [new Option(`${head.textContent} ↑`, `${i}`), new Option(`${head.textContent} ↓`, `${i} descending`)]));

  function compare(a, b) {
    const isNumeric = heads[state.column].classList.contains('n');
    const [x, y] = [a, b].map(row => row.cells[state.column].textContent).map(text => isNumeric ? numberIn(text) : text);
    const isBlank = value => value === '' || Number.isNaN(value);
    if (isBlank(x) || isBlank(y)) return isBlank(x) - isBlank(y); // Blanks come last either way.
    return (isNumeric ? x - y : collator.compare(x, y)) * (state.isDescending ? -1 : 1);
  }
  function sort(column, isDescending) {
    Object.assign(state, {column, isDescending});
    body.append(...heads[column] ? rows.toSorted(compare) : rows);
    heads.forEach((head, i) => head.ariaSort = i === column ? (isDescending ? 'descending' : 'ascending') : null);
    order.value = heads[column] ? `${column}${isDescending ? ' descending' : ''}` : '';
  }
  function narrow() {
    state.filter = filter.value;
    const words = state.filter.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map(cell => cell.textContent).join(' ').toLowerCase();
      row.hidden = !words.every(word => text.includes(word));
    }
    count.textContent = state.filter ? `${rows.filter(row => !row.hidden).length} of ${rows.length} rows` : '';
  }

  heads.forEach((head, i) => head.replaceChildren(element('button', {
    type: 'button', onclick: () => sort(i, state.column === i && !state.isDescending),
  }, head.textContent)));
  order.onchange = () => sort(order.value ? parseInt(order.value) : -1, order.value.endsWith('descending'));
  filter.oninput = narrow;
  holder.prepend(element('div', {className: 'tools'}, ...rows.length >= leastFiltered || state.filter ? [filter] : [], order, count));
  if (state.column >= 0) sort(state.column, state.isDescending);
  if (state.filter) narrow();
}

function enhance(content) {
  all(content, 'figure:has(script)').forEach(figure => new Chart(figure));
  all(content, '.sortable').forEach(enhanceTable);
}

function unfoldTarget(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.matches('details')) target.open = true;
}

// Live pages.

const retryAfter = 5000; // In milliseconds, as all times below.
let loadedAt = Date.now(), dueAt = Infinity;

function schedule() {
  loadedAt = Date.now();
  dueAt = loadedAt + (Number(document.getElementById('status').dataset.refresh) || Infinity);
}

function showAge() {
  const time = document.querySelector('#status time');
  if (!time) return;
  const age = Number(time.dataset.age) + Math.floor((Date.now() - loadedAt) / 1000);
  const minutes = Math.floor(age / 60);
  time.textContent = age < 60 ? `${age}s` : minutes < 60 ? `${minutes}m${age % 60}s` : `${Math.floor(minutes / 60)}h${minutes % 60}m`;
}

// replace swaps in a newer page. It keeps what is unfolded, the focus and the place on the page.
function replace(page) {
  const focusable = 'main :is(a, button, input, select, summary, [tabindex])', focused = document.activeElement;
  const isLike = other => other.tagName === focused.tagName && (other.ariaLabel ?? other.textContent) === (focused.ariaLabel ?? focused.textContent);
  const rank = all(document, focusable).filter(isLike).indexOf(focused), top = scrollY;
  for (const details of all(document, 'details[open]')) page.getElementById(details.id)?.setAttribute('open', '');
  for (const id of ['status', 'content']) document.getElementById(id).replaceWith(page.getElementById(id));
  document.title = page.title;
  enhance(document.getElementById('content'));
  if (!focused.isConnected) all(document, focusable).filter(isLike)[rank]?.focus({preventScroll: true});
  scrollTo({top});
}

// A refresh waits while it would take away what the reader is selecting.
const isReaderBusy = () => !getSelection().isCollapsed || document.querySelector('.selection:not([hidden])') !== null;

async function refresh() {
  dueAt = Infinity;
  try {
    const response = await fetch(location.href, {cache: 'no-cache', signal: AbortSignal.timeout(60_000)});
    const page = new DOMParser().parseFromString(await response.text(), 'text/html');
    if (!page.getElementById('status')) throw new Error('the answer is not one of our pages');
    replace(page);
    schedule();
  } catch {
    dueAt = Date.now() + retryAfter;
    if (!document.getElementById('offline')) {
      document.querySelector('header').after(element('p', {id: 'offline', className: 'warning', role: 'alert'}, 'The service does not answer, so this page is no longer up to date.'));
    }
  }
}

async function copyPermalink(event, link) {
  if (!navigator.clipboard || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  try {
    await navigator.clipboard.writeText(link.href);
    link.textContent = 'Link copied';
  } catch {
    location.assign(link.href);
  }
}

enhance(document);
unfoldTarget(location.hash);
addEventListener('click', event => {
  const link = event.target.closest('a');
  if (link?.id === 'permalink') copyPermalink(event, link);
  if (link?.matches('[href^="#"]')) unfoldTarget(link.hash);
});
if (isServed) {
  const zone = document.getElementById('list-tz'), own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (zone && own !== 'UTC') zone.prepend(new Option('', own));
  // After Back, a form shows its own page's values, and not those that led to the next.
  addEventListener('pageshow', event => event.persisted && all(document, 'form').forEach(form => form.reset()));
  schedule();
  setInterval(() => {
    showAge();
    if (Date.now() >= dueAt && !document.hidden && !isReaderBusy()) refresh();
  }, 500);
}
