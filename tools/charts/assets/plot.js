// What every chart shares: its frame, axes, legend, tooltip and zoom. It is drawn as SVG whose
// colours come from the style sheet, so dark mode and printing need no redrawing.
// The figures are those of chart.py. Text from them is only ever set as text.
const KINDS = {}; // the class that draws each kind of figure
const DRAG_PIXELS = 6;
const SETTINGS_KEY = "gearwarden.charts";
const MM_PER_INCH = 25.4;
let plotCount = 0;

function html(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function shape(parent, tag, attributes, text) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = text;
  return parent.appendChild(made);
}

const known = (value) => value !== null && Number.isFinite(value);
const colourOf = (index) => `colour-${index % 8}`;
const point = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;

function figureText(value, digits = 4) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e7)) return Number(value.toPrecision(digits)).toExponential();
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

function extent(...lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) for (const value of list) if (known(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return [low, high];
}

function nearestIndex(values, wanted) {
  let best = -1;
  values.forEach((value, i) => {
    if (known(value) && (best < 0 || Math.abs(value - wanted) < Math.abs(values[best] - wanted))) best = i;
  });
  return best;
}

// Axes

// Steps of 1, 2 or 5 times a power of ten; about `count` of them.
function evenTicks([low, high], count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= 0.8 * rough);
  const first = Math.ceil(low / step);
  const length = Math.min(40, Math.floor(high / step) - first + 1) || 0;
  return Array.from({ length }, (_, i) => [(first + i) * step, figureText((first + i) * step, 7)]);
}

function logTicks([low, high], count) {
  const [first, last] = [Math.ceil(Math.log10(low)), Math.floor(Math.log10(high))];
  if (last - first < 1) return evenTicks([low, high], count);
  const powers = Array.from({ length: last - first + 1 }, (_, i) => 10 ** (last - i));
  return powers.filter((_, i) => i % Math.ceil(powers.length / count) === 0).map((value) => [value, figureText(value)]);
}

// With room to spare, and never of no width.
function padded([low, high], share = 0.06) {
  if (!(low <= high)) return [0, 1];
  const room = share * (high - low) || 0.05 * Math.abs(high) || 1;
  return [low === 0 ? 0 : low - room, high + room];
}

function scale([low, high], from, to, log = false) {
  const bend = log ? (value) => Math.log10(Math.max(value, low)) : (value) => value;
  const [start, span] = [bend(low), bend(high) - bend(low)];
  const toPixel = (value) => Math.max(-1e5, Math.min(1e5, from + ((bend(value) - start) / span) * (to - from)));
  return Object.assign(toPixel, { valueAt: (pixel) => start + ((pixel - from) / (to - from)) * span });
}

// The reader's choices of units and scales hold for every chart, and are kept by the browser.

const settings = (() => {
  try {
    return { ...JSON.parse(localStorage.getItem(SETTINGS_KEY)) };
  } catch {
    return {}; // storage is switched off
  }
})();

function redrawAll() {
  for (const host of document.querySelectorAll(".chart")) host.plot?.render();
}

function choose(name, value) {
  settings[name] = value;
  redrawAll();
  try {
    localStorage.setItem(SETTINGS_KEY, JSON.stringify(settings));
  } catch {
    // then it lasts as long as the page
  }
}

// A setting as a chart offers it. `options` maps each value to its label.
function choice(name, label, options, usual = Object.keys(options)[0]) {
  return { name, label, options, value: Object.hasOwn(options, settings[name]) ? settings[name] : usual };
}

const velocityChoice = () => choice("velocity", "Unit of velocity", { "mm/s": "mm/s", "in/s": "in/s" });

// A kind of chart fills in draw(), and may add describe(), click() and reset().
class Plot {
  constructor(host) {
    const parts = { title: "h3", tools: "div", area: "div", tip: "div", readout: "p", legend: "div", note: "p" };
    for (const [name, tag] of Object.entries(parts)) this[name] = html(tag, `chart-${name}`);
    const header = html("header");
    header.append(this.title, this.tools);
    host.replaceChildren(header, this.area, this.readout, this.legend, this.note);
    this.svg = shape(this.area, "svg", { role: "img" });
    this.area.append(this.tip);
    this.tip.hidden = true;
    this.id = `plot-${plotCount++}`;
    this.switched = new Map(); // what the reader has turned on or off in the legend
    this.listen();
    new ResizeObserver(() => this.area.clientWidth && this.area.clientWidth !== this.width && this.render()).observe(this.area);
  }

  render() {
    this.width = this.area.clientWidth || 600;
    this.title.textContent = this.figure.title;
    this.svg.setAttribute("aria-label", this.figure.title);
    this.svg.replaceChildren();
    [this.entries, this.choices, this.remarks] = [[], [], [this.figure.note]];
    this.draw();
    this.note.textContent = this.remarks.filter(Boolean).join(" ");
    this.pointerMark = shape(this.svg, "rect", { class: "pointer", y: this.top, height: this.bottom - this.top, width: 0 });
    this.refill(this.legend, this.entries, (entry) => this.legendButton(entry));
    const tools = [...this.choices, ...(this.changed() ? ["reset"] : [])];
    this.refill(this.tools, tools, (tool) => (tool === "reset" ? this.resetButton() : this.menu(tool)));
  }

  // Only when they differ, or new data would close a menu in the reader's hand.
  refill(parent, items, make) {
    const content = JSON.stringify(items);
    if (parent.content === content) return;
    const focused = [...parent.children].indexOf(document.activeElement);
    parent.replaceChildren(...items.map(make));
    parent.children[focused]?.focus();
    parent.content = content;
  }

  // Puts an entry in the legend, and says whether it is switched on.
  shown(name, colour, atFirst = true) {
    const on = this.switched.get(name) ?? atFirst;
    this.entries.push({ name, colour, on });
    return on;
  }

  legendButton({ name, colour, on }) {
    const button = html(on === undefined ? "span" : "button", colour, name);
    if (on === undefined) return button;
    button.setAttribute("aria-pressed", on);
    button.onclick = () => {
      this.switched.set(name, !on);
      this.render();
    };
    return button;
  }

  offer(setting) {
    this.choices.push(setting);
    return setting.value;
  }

  menu({ name, label, options, value }) {
    const menu = Object.assign(html("select"), { ariaLabel: label, title: label, onchange: () => choose(name, menu.value) });
    menu.append(...Object.entries(options).map(([each, text]) => new Option(text, each, false, each === value)));
    return menu;
  }

  resetButton() {
    return Object.assign(html("button", "", "Reset"), { onclick: () => this.reset() });
  }

  changed() {
    return Boolean(this.zoom);
  }

  zoomTo(range) {
    this.zoom = range;
    this.render();
  }

  reset() {
    this.zoomTo(null);
  }

  // Sets this.x and this.y, draws the axes, and returns the group in which data is drawn.
  frame({ height, x, y, xTicks = evenTicks, xLabel = "", yLabel = "", log = false, yTicks, above = 8, below = 0 }) {
    const { svg, width } = this;
    yTicks ??= (log ? logTicks : evenTicks)(y, 5);
    this.left = Math.max(34, 12 + 6.6 * Math.max(...yTicks.map(([, text]) => text.length))) + (yLabel ? 15 : 0);
    [this.right, this.top, this.bottom] = [width - 10, above, height - 36 - below];
    const { left, right, top, bottom } = this;
    [this.x, this.y] = [scale(x, left, right), scale(y, bottom, top, log)];
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    for (const [value, text] of yTicks) {
      shape(svg, "path", { class: "grid", d: `M${point(left, this.y(value))}H${right}` });
      shape(svg, "text", { class: "y-tick", x: left - 6, y: this.y(value) + 4 }, text);
    }
    shape(svg, "path", { class: "axis", d: `M${left} ${bottom}H${right}` });
    for (const [value, ...lines] of xTicks(x, Math.max(3, (right - left) / 85))) {
      shape(svg, "path", { class: "axis", d: `M${point(this.x(value), bottom + below)}v4` });
      lines.forEach((text, i) => this.label(svg, "x-tick", this.x(value), bottom + below + 16 + 13 * i, text));
    }
    if (xLabel) shape(svg, "text", { class: "axis-title", x: (left + right) / 2, y: height - 4 }, xLabel);
    if (yLabel) shape(svg, "text", { class: "axis-title", transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, yLabel);
    shape(shape(svg, "clipPath", { id: this.id }), "rect", { x: left - 3, y: 0, width: right - left + 6, height: bottom + below + 1 });
    return shape(svg, "g", { "clip-path": `url(#${this.id})` });
  }

  // Centred on x, but kept inside the chart.
  label(parent, className, x, y, text, from = 0) {
    const half = 3.6 * text.length;
    return shape(parent, "text", { class: className, x: Math.max(from + half, Math.min(x, this.width - half)), y }, text);
  }

  listen() {
    const { area, svg } = this;
    let start = null;
    const place = (event) => {
      const box = svg.getBoundingClientRect();
      return [Math.max(this.left, Math.min(this.right, event.clientX - box.left)), event.clientY - box.top];
    };
    area.onpointerdown = (event) => {
      if (event.button) return;
      [start] = place(event);
      area.setPointerCapture(event.pointerId);
    };
    area.onpointermove = (event) => {
      const [x, y] = place(event);
      if (start === null || Math.abs(x - start) < DRAG_PIXELS) return this.hover(x, y);
      this.tip.hidden = true;
      this.markPointer(Math.min(start, x), Math.abs(x - start));
    };
    area.onpointerup = (event) => {
      const [[x, y], from] = [place(event), start];
      start = null;
      if (from === null) return;
      const range = [Math.min(from, x), Math.max(from, x)].map(this.x.valueAt);
      if (Math.abs(x - from) < DRAG_PIXELS) {
        this.click?.(x, y);
        this.hover(x, y);
      } else if (range[1] - range[0] > 1e-11 * Math.abs(range[1])) this.zoomTo(range);
    };
    area.onpointercancel = area.onpointerleave = (event) => {
      start = null;
      if (event.pointerType === "touch" && event.type === "pointerleave") return; // a finger's tip stays
      this.tip.hidden = true;
      this.markPointer(0, 0);
    };
    area.ondblclick = () => this.reset();
  }

  markPointer(x, width) {
    this.pointerMark.setAttribute("x", x);
    this.pointerMark.setAttribute("width", width);
  }

  // describe() gives the pixel that was meant, and lines of text, each with its colour.
  hover(x, y) {
    const found = this.describe(x, y);
    this.tip.hidden = !found;
    if (!found) return this.markPointer(0, 0);
    this.markPointer(found.x - 0.75, 1.5);
    this.tip.replaceChildren(...found.lines.map(([text, colour]) => html("div", colour, text)));
    const beside = found.x > this.width / 2 ? found.x - this.tip.offsetWidth - 10 : found.x + 10;
    this.tip.style.left = `${Math.max(0, Math.min(beside, this.width - this.tip.offsetWidth))}px`;
  }
}

// Drawing a host again with new data keeps its zoom, cursors and legend.
window.drawChart = (host, figure) => {
  if (!(host.plot instanceof KINDS[figure.kind])) host.plot = new KINDS[figure.kind](host);
  host.plot.figure = figure;
  host.plot.render();
};
