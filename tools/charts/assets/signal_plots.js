// Curves at even steps, such as a waveform; and the waterfall.
const HEAT = [[20, 24, 82], [38, 94, 150], [30, 160, 140], [150, 210, 80], [253, 235, 90]]; // low to high

KINDS.curve = class extends Plot {
  draw() {
    const { start, step, curves, marks, x_label: xLabel, y_label: yLabel, span } = this.figure;
    const count = curves[0].values.length;
    const range = this.zoom ?? [start, start + step * Math.max(1, count - 1)];
    const [first, last] = [Math.max(0, Math.floor((range[0] - start) / step)), Math.ceil((range[1] - start) / step) + 1];
    this.visible = curves.map((curve, i) => ({ ...curve, colour: colourOf(i) })).filter(({ name, colour }) => curves.length === 1 || this.shown(name, colour));
    const y = span ?? padded(extent(...this.visible.map(({ values }) => values.slice(first, last))));
    const data = this.frame({ height: 250, x: range, y, xLabel, yLabel });
    Object.entries(marks).forEach(([name, places], i) => {
      const d = places.map((place) => `M${point(this.x(place), this.bottom)}V${this.top}`).join("");
      if (this.shown(name, colourOf(i + 1))) shape(shape(data, "g", { class: `cursor ${colourOf(i + 1)}` }), "path", { d });
    });
    // Where samples are denser than pixels, each pixel shows their extremes.
    const stride = Math.max(1, Math.floor((last - first) / (this.right - this.left)));
    for (const { values, colour } of this.visible) {
      const points = [];
      for (let i = first; i < Math.min(last, count); i += stride) {
        const extremes = new Set(extent(values.slice(i, i + stride)).filter(known));
        for (const value of extremes) points.push(point(this.x(start + i * step), this.y(value)));
      }
      if (points.length) shape(data, "path", { class: `trace ${colour}`, d: `M${points.join("L")}` });
    }
  }

  describe(x) {
    const { start, step, x_label: xLabel, labels } = this.figure;
    const i = Math.round((this.x.valueAt(x) - start) / step);
    const lines = this.visible.filter(({ values }) => known(values[i])).map(({ name, values, colour }) => [`${name}: ${figureText(values[i])}`, colour]);
    return { x: this.x(start + i * step), lines: [[labels[i] ?? `${figureText(start + i * step, 6)} ${xLabel}`], ...lines] };
  }
};

function heatImage({ rows, low_db: low, high_db: high }) {
  const canvas = Object.assign(html("canvas"), { width: rows[0].length, height: rows.length });
  const image = new ImageData(canvas.width, canvas.height);
  rows.toReversed().flat().forEach((level, i) => {
    if (!known(level)) return;
    const place = Math.max(0, Math.min(0.999, (level - low) / (high - low || 1))) * (HEAT.length - 1);
    const [from, to] = HEAT.slice(Math.floor(place));
    image.data.set([...from.map((value, n) => value + (place % 1) * (to[n] - value)), 255], 4 * i);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
}

KINDS.waterfall = class extends Plot {
  draw() {
    const { rows, labels, top_hz: topHz, low_db: low, high_db: high, unit } = this.figure;
    const ticked = new Set([0, 1, 2, 3, 4, 5].map((n) => Math.round((n * (rows.length - 1)) / 5)));
    const brief = (label) => (this.width < 600 ? label.replace(/^\d{4}-/, "").replace(/(:\d\d):\d\d$/, "$1").slice(0, 14) : label.slice(0, 30));
    const yTicks = [...ticked].map((i) => [i + 0.5, brief(labels[i])]);
    const data = this.frame({ height: 320, x: this.zoom ?? [0, topHz], y: [0, rows.length], yTicks, xLabel: "Hz" });
    this.step = topHz / (rows[0].length - 1);
    const [x, end] = [this.x(-this.step / 2), this.x(topHz + this.step / 2)];
    shape(data, "image", { href: heatImage(this.figure), preserveAspectRatio: "none", x, y: this.top, width: end - x, height: this.bottom - this.top });
    const [least, most] = [low, high].map((level) => figureText(10 ** (level / 20), 2));
    this.remarks.push(`Colour runs from dark blue, ${least}, to yellow, ${most} ${unit} RMS, in even steps of dB.`);
  }

  describe(x, y) {
    const { rows, labels, unit } = this.figure;
    const [row, column] = [Math.floor(this.y.valueAt(y)), Math.round(this.x.valueAt(x) / this.step)];
    if (!known(rows[row]?.[column])) return null;
    return { x, lines: [[labels[row]], [`about ${figureText(column * this.step, 3)} Hz: ${figureText(10 ** (rows[row][column] / 20), 2)} ${unit}`]] };
  }
};
