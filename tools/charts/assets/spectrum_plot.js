// Spectra: in velocity or acceleration, against Hz, CPM or orders, with cursors.
const DERIVATIVES = { length: 0, velocity: 1, acceleration: 2 };
const SNAP_PIXELS = 9;
const LABELLED_PEAKS = 5;
const MARKED_TIPS = 12;
const OWN_HARMONICS = 40;
const OWN_SIDEBANDS = 6;

function interpolate(xs, ys, x) {
  let [low, high] = [0, xs.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    [low, high] = xs[middle] <= x ? [middle, high] : [low, middle];
  }
  const share = Math.max(0, Math.min(1, (x - xs[low]) / (xs[high] - xs[low]) || 0));
  return ys[low] + share * (ys[high] - ys[low]);
}

// Zoom and cursors are kept in Hz of the first trace, whatever the axis shows.
KINDS.spectrum = class extends Plot {
  changed() {
    return Boolean(this.zoom || this.anchor);
  }

  zoomTo(range) {
    super.zoomTo(range?.map((value) => value / this.perHz(this.figure.rpm)));
  }

  reset() {
    this.anchor = this.spacing = null;
    super.reset();
  }

  // Sets what one Hz and one unit of amplitude come to in the reader's units.
  chooseUnits() {
    const { quantity, unit, unit_size: size, rpm, opens_in: opensIn, opens_log: opensLog, lowest_hz: lowestHz } = this.figure;
    const motion = quantity in DERIVATIVES;
    const quantities = { acceleration: "Acceleration", velocity: "Velocity", ...(quantity === "length" && { length: "Displacement" }) };
    const wanted = motion ? this.offer(choice("quantity", "Quantity", quantities, opensIn)) : quantity;
    let [name, wantedSize] = wanted === quantity ? [unit, size] : ["g", 9.80665];
    if (wanted === "velocity") {
      name = this.offer(velocityChoice());
      wantedSize = name === "in/s" ? MM_PER_INCH / 1000 : 1 / 1000;
    }
    const times = motion ? DERIVATIVES[wanted] - DERIVATIVES[quantity] : 0;
    this.unit = name;
    this.velocity = wanted === "velocity";
    this.lowestHz = times < 0 ? lowestHz : 0; // integration makes a mountain of drift
    this.gain = (hz) => (size / wantedSize) * (2 * Math.PI * hz) ** times;
    this.axis = this.offer(choice("frequency", "Frequency axis", { Hz: "Hz", CPM: "CPM", ...(rpm && { orders: "Orders" }) }));
    this.perHz = (speed) => ({ Hz: 1, CPM: 60, orders: 60 / (speed ?? rpm) })[this.axis];
    this.log = this.offer(choice("scale", "Amplitude scale", { linear: "Linear", log: "Log" }, opensLog ? "log" : "linear")) === "log";
    this.mode = this.offer(choice("cursor", "What a click on a peak marks", { harmonics: "Harmonics", sidebands: "Sidebands" }));
  }

  // Its floor and peaks as { hz, x, y }, in the reader's units.
  converted(trace) {
    const perHz = this.perHz(trace.rpm);
    const points = (frequencies, amplitudes) => frequencies
      .map((hz, i) => ({ hz, x: hz * perHz, y: amplitudes[i] * this.gain(hz) }))
      .filter(({ hz, y }) => hz >= this.lowestHz && known(y));
    const floor = points(trace.floor_hz, trace.floor);
    const [xs, ys] = [floor.map(({ x }) => x), floor.map(({ y }) => y)];
    const floorAt = (x) => interpolate(xs, ys, x) || 0;
    return { ...trace, floor, floorAt, peaks: points(trace.peak_hz, trace.peaks), bin: trace.resolution_hz * perHz };
  }

  draw() {
    const { traces, families, rpm, velocity_top_hz: velocityTop, amplitude_words: words } = this.figure;
    this.chooseUnits();
    const all = traces.map((trace, i) => ({ ...this.converted(trace), colour: trace.baseline ? "baseline" : colourOf(i) }));
    [this.main] = all;
    this.visible = all.filter(({ name, colour }) => this.shown(name, colour));
    const topHz = Math.min(traces[0].floor_hz.at(-1) || 1, this.velocity ? velocityTop : Infinity);
    const range = (this.zoom ?? [0, topHz]).map((hz) => hz * this.perHz(rpm));
    this.inView = ({ x }) => range[0] <= x && x <= range[1];
    const heights = this.visible.flatMap(({ floor, peaks }) => [...floor, ...peaks].filter(this.inView).map(({ y }) => y));
    const high = Math.max(extent(heights)[1], 0) || 1;
    const usualLow = heights.toSorted((a, b) => a - b)[Math.floor(heights.length / 50)] || high / 100;
    const data = this.frame({
      height: 290, above: 14, log: this.log, x: range,
      y: this.log ? [Math.max(usualLow / 2, high / 1e6), 2.5 * high] : [0, 1.1 * high],
      xLabel: this.axis === "orders" ? "orders of the input shaft" : this.axis,
      yLabel: `${this.unit} ${words}`.trim(),
    });
    // Those that are on at first come first, and so differ in colour.
    families.toSorted((a, b) => b.on - a.on).forEach(({ name, lines, on }, i) => {
      const colour = colourOf(1 + ((i + traces.filter((trace) => !trace.baseline).length - 1) % 7));
      if (this.shown(name, colour, on)) this.drawCursors(data, lines.map(([hz]) => hz), `cursor ${colour}`);
    });
    this.drawCursors(data, this.ownCursors(), "cursor own");
    for (const trace of this.visible.toReversed()) this.drawTrace(data, trace);
    for (const trace of this.visible.filter((each) => each !== this.main)) this.drawTips(data, trace);
    if (this.visible[0] === this.main) this.labelPeaks();
    this.readout.textContent = this.cursorWords();
    this.readout.classList.toggle("hint", !this.anchor);
    if (all.length > 1) this.remarks.push(`Short bars mark the peaks of the ${all[1].baseline ? "baseline" : "twins"}.`);
    if (this.lowestHz) this.remarks.push(`Velocity is shown from ${figureText(this.lowestHz, 2)} Hz.`);
  }

  drawTrace(data, { floor, floorAt, peaks, bin, colour }) {
    const at = (x, y) => point(this.x(x), this.y(y));
    const needle = ({ x, y }) => `M${at(x - bin, floorAt(x - bin))}L${at(x, y)}L${at(x + bin, floorAt(x + bin))}`;
    const line = floor.length ? `M${floor.map(({ x, y }) => at(x, y)).join("L")}` : "";
    shape(data, "path", { class: `trace ${colour}`, d: line + peaks.filter(this.inView).map(needle).join("") });
  }

  // A peak of the baseline or of a twin may lie wholly behind the measured one.
  drawTips(data, { peaks, colour }) {
    const tall = peaks.filter((peak) => this.inView(peak) && this.bottom - this.y(peak.y) > 12).sort((a, b) => b.y - a.y).slice(0, MARKED_TIPS);
    shape(data, "path", { class: `tips ${colour}`, d: tall.map(({ x, y }) => `M${point(this.x(x) - 4, this.y(y))}h8`).join("") });
  }

  drawCursors(data, frequencies, className) {
    const places = frequencies.map((hz) => ({ x: hz * this.perHz() })).filter(this.inView).map(({ x }) => this.x(x).toFixed(1));
    const crowded = places.length > 1 && Math.abs(places[1] - places[0]) < 7; // then they would hide the spectrum
    const group = shape(data, "g", { class: className });
    shape(group, "path", { d: places.map((x) => `M${x} 6V${crowded ? this.top + 6 : this.bottom}`).join("") });
    shape(group, "path", { class: "dots", d: places.map((x) => `M${x} 4h0`).join("") });
  }

  labelPeaks() {
    const placed = [];
    for (const peak of this.main.peaks.filter(this.inView).sort((a, b) => b.y - a.y)) {
      const [x, y] = [this.x(peak.x), this.y(peak.y)];
      if (placed.length === LABELLED_PEAKS || this.bottom - y < 25) break;
      if (placed.some(([px]) => Math.abs(px - x) < 50)) continue;
      placed.push([x, y]);
      this.label(this.svg, "peak-label", x, y - 5, this.axisText(peak.hz), this.left);
    }
  }

  axisText(hz, axis = this.axis) {
    const tenths = Math.max(0, 1 - Math.round(Math.log10(this.main.resolution_hz || 1)));
    if (axis === "orders") return `${((60 * hz) / this.figure.rpm).toFixed(2)}×`;
    return axis === "CPM" ? (60 * hz).toFixed(Math.max(0, tenths - 2)) : hz.toFixed(Math.min(tenths, 9));
  }

  frequencyText(hz) {
    const unit = this.axis === "CPM" ? "CPM" : "Hz";
    return `${this.axisText(hz, unit)} ${unit}${this.figure.rpm ? ` (${this.axisText(hz, "orders")})` : ""}`;
  }

  amplitudeText(value) {
    return `${figureText(value, 3)} ${this.unit}`.trim();
  }

  // The peak whose tip is nearest the pointer, or else the floor under it.
  pick(x, y) {
    const away = (peak) => Math.abs(this.x(peak.x) - x) + Math.abs(this.y(peak.y) - y) / 8;
    const near = this.main.peaks.filter((peak) => Math.abs(this.x(peak.x) - x) <= SNAP_PIXELS);
    if (near.length) return { ...near.reduce((a, b) => (away(a) <= away(b) ? a : b)), isPeak: true };
    return this.main.floor[nearestIndex(this.main.floor.map((each) => each.x), this.x.valueAt(x))];
  }

  click(x, y) {
    const picked = this.pick(x, y);
    if (!picked?.hz) return;
    const second = this.mode === "sidebands" && this.anchor && !this.spacing && picked.hz !== this.anchor;
    if (second) this.spacing = Math.abs(picked.hz - this.anchor);
    else [this.anchor, this.spacing] = [picked.hz, null];
    this.render();
  }

  ownCursors() {
    const { anchor, spacing } = this;
    if (!anchor) return [];
    if (this.mode === "harmonics") return Array.from({ length: OWN_HARMONICS }, (_, i) => (i + 1) * anchor);
    const each = spacing ? OWN_SIDEBANDS : 0;
    return Array.from({ length: 2 * each + 1 }, (_, i) => anchor + (i - each) * spacing);
  }

  cursorWords() {
    if (!this.anchor) return `Click a peak for its ${this.mode}. Drag to zoom.`;
    const peak = this.peakNear(this.main, this.anchor * this.perHz());
    const subject = this.frequencyText(this.anchor) + (peak ? `, ${this.amplitudeText(peak.y)}` : "");
    if (this.mode === "harmonics") return `Harmonics of ${subject}.`;
    return this.spacing ? `Sidebands of ${subject}, ${this.frequencyText(this.spacing)} apart.` : `Centre ${subject}. Now click a sideband.`;
  }

  peakNear({ peaks, bin }, x, share = 0) {
    const near = peaks.filter((peak) => Math.abs(peak.x - x) <= Math.max(1.5 * bin, share * x));
    return near[nearestIndex(near.map((peak) => peak.x), x)];
  }

  describe(x, y) {
    const picked = this.pick(x, y);
    if (!picked) return null;
    const slack = Math.max(this.main.resolution_hz, 0.002 * picked.hz);
    const names = this.figure.families.flatMap(({ lines }) => lines).filter(([hz]) => picked.isPeak && Math.abs(hz - picked.hz) <= slack);
    const amplitudes = this.visible.map((trace) => {
      if (trace === this.main) return [`${trace.name}: ${this.amplitudeText(picked.y)}`, trace.colour];
      // The same line of a machine that ran a little faster or slower lies at the same order.
      const ratio = this.axis !== "orders" && trace.rpm && this.main.rpm ? trace.rpm / this.main.rpm : 1;
      const peak = picked.isPeak && (this.peakNear(trace, picked.x * ratio, 0.002) ?? this.peakNear(trace, picked.x));
      return [`${trace.name}: ${this.amplitudeText(peak ? peak.y : trace.floorAt(picked.x))}`, trace.colour];
    });
    const place = `${picked.isPeak ? "" : "about "}${this.frequencyText(picked.hz)}`;
    return { x: this.x(picked.x), lines: [[place], ...names.slice(0, 3).map(([, name]) => [name]), ...amplitudes] };
  }
};
