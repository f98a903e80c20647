// Charts against time. All of them on a page share one zoom.
const DAY = 86400;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY, 7 * DAY, 14 * DAY];
const TICK_MONTHS = [1, 2, 3, 6, 12, 24, 60, 120, 1200];
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const MARK_ROWS = { info: 17, warning: 17, danger: 8 }; // a danger has a row to itself
const STRIP = 12;
const FEW_POINTS = 60;
const SPARSE_POINTS = 12;
const RESTING = "highest while stopped or starting";
let timeZoom = null;

window.zoomTime = (range) => {
  timeZoom = range;
  redrawAll();
  document.dispatchEvent(new CustomEvent("timezoom", { detail: range }));
};

// How many seconds the chart's clock is ahead of UTC at that moment.
const zoneOffset = (seconds, clock) => (clock === "local" ? -60 * new Date(1000 * seconds).getTimezoneOffset() : 0);
const isDated = (clock) => clock === "local" || clock === "utc";

function timeText(seconds, clock) {
  if (!isDated(clock)) return clock === "rows" ? `row ${figureText(seconds, 7)}` : `${figureText(seconds, 7)} s`;
  return new Date(1000 * (seconds + zoneOffset(seconds, clock))).toISOString().slice(0, 19).replace("T", " ");
}

// Worked out on the wall clock, so that ticks fall on its hours, days and months.
function dateTicks(range, count, clock) {
  const [from, to] = range.map((seconds) => seconds + zoneOffset(seconds, clock));
  const step = TICK_SECONDS.find((seconds) => (to - from) / seconds <= count);
  const walls = [];
  if (step) for (let wall = Math.ceil(from / step) * step; wall <= to; wall += step) walls.push(wall);
  else {
    const months = TICK_MONTHS.find((n) => (to - from) / (30 * DAY * n) <= count) ?? 12000;
    const year = new Date(1000 * from).getUTCFullYear();
    for (let n = 0, wall; (wall = Date.UTC(year, n) / 1000) <= to; n += months) if (wall >= from) walls.push(wall);
  }
  let before;
  return walls.map((wall) => {
    const date = new Date(1000 * wall);
    const [year, month] = [String(date.getUTCFullYear()), MONTHS[date.getUTCMonth()]];
    const day = `${date.getUTCDate()} ${month}`;
    const hour = date.toISOString().slice(11, step < 60 ? 19 : 16);
    const [text, within] = step < DAY ? [hour, `${day} ${year}`] : [step ? day : month, year];
    const lines = within === before ? [text] : [text, within];
    before = within;
    return [wall - zoneOffset(wall - zoneOffset(wall, clock), clock), ...lines];
  });
}

// The indices of each unbroken run of known values.
function runsOf(values, track, mayMiss = 0) {
  const breaks = new Set(track.breaks);
  const runs = [];
  let missed = Infinity;
  values.forEach((value, i) => {
    if (breaks.has(i)) missed = Infinity;
    if (!known(value)) return void (missed += track.running[i] ? 1 : Infinity);
    if (missed <= mayMiss) runs.at(-1).push(i);
    else runs.push([i]);
    missed = 0;
  });
  return runs;
}

function stateColour(state) {
  const regime = /^regime (\d+)$/.exec(state);
  return regime ? `regime-${regime[1] % 6}` : ({ running: "regime-0", stopped: "stopped-state", unseen: "unseen-state" }[state] ?? "other-state");
}

KINDS.trend = class extends Plot {
  changed() {
    return Boolean(timeZoom);
  }

  zoomTo(range) {
    zoomTime(range);
  }

  draw() {
    const { clock, tracks, series, limits, unit, log } = this.figure;
    const inches = unit.startsWith("mm/s") && !/^mm\/s[\^²2/]/.test(unit) && this.offer(velocityChoice()) === "in/s";
    [this.unit, this.factor] = inches ? [unit.replace("mm/s", "in/s"), 1 / MM_PER_INCH] : [unit, 1];
    this.visible = series
      .map((one, i) => ({ ...one, colour: colourOf(i), track: tracks[one.track] }))
      .filter(({ name, colour }) => series.length === 1 || this.shown(name, colour));
    this.resting = series.some((one) => one.resting?.some(known)) && this.shown(RESTING, "resting");
    const whole = extent(...tracks.map((track) => track.times));
    this.range = timeZoom ?? (whole[0] < whole[1] ? whole : [whole[0] - 60, whole[0] + 60]);
    const data = this.frame({
      height: 240, above: 28, below: STRIP, log,
      x: this.range, y: this.yRange(), yLabel: this.unit,
      xTicks: isDated(clock) ? (range, count) => dateTicks(range, count, clock) : evenTicks,
      xLabel: { seconds: "seconds of signal, all recordings end to end", rows: "row" }[clock],
    });
    this.level = (value) => this.y(value * this.factor);
    this.drawTrained(data);
    for (const one of this.visible.toReversed()) this.drawSeries(data, one);
    this.drawLimits(data, limits);
    this.drawStates(data, tracks[0]);
    this.drawExtreme();
    for (const { time, severity } of this.figure.marks) {
      shape(data, "path", { class: `mark ${severity}`, d: `M${point(this.x(time), MARK_ROWS[severity])}l-5 -8h10z` });
    }
    if (isDated(clock)) this.remarks.push(`${clock === "utc" ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone} time.`);
  }

  // The [time, value] of everything that is drawn within the zoom.
  inView() {
    const [from, to] = this.range;
    return this.visible.flatMap(({ track, mean, lowest, highest, resting }) =>
      [mean, lowest, highest, this.resting && resting].flatMap((values) =>
        (values || []).flatMap((value, i) => (known(value) && from <= track.times[i] && track.times[i] <= to ? [[track.times[i], value]] : []))));
  }

  yRange() {
    const { span, limits, trained, from_zero: fromZero, log } = this.figure;
    this.points = this.inView();
    if (span) return span;
    const values = [...this.points.map(([, value]) => value), ...limits.map((limit) => limit.value), ...(trained ?? [])];
    const [low, high] = extent(values.map((value) => value * this.factor), fromZero ? [0] : []);
    return log ? [Math.max(low, extent(limits.map((limit) => limit.value))[0] / 100) / 1.5, 1.5 * high] : padded([low, high]);
  }

  drawSeries(data, { track, mean, lowest, highest, resting, sparse, colour }) {
    const at = (values) => (i) => point(this.x(track.times[i]), this.level(values[i] ?? mean[i]));
    const line = (runs, values) => runs.map((run) => `M${run.map(at(values)).join("L")}h0`).join("");
    const runs = runsOf(mean, track, sparse ? SPARSE_POINTS : 0);
    const group = shape(data, "g", { class: `series ${colour}` });
    if (lowest || highest) {
      const outline = (run) => `M${[...run.map(at(highest ?? mean)), ...run.toReversed().map(at(lowest ?? mean))].join("L")}z`;
      shape(group, "path", { class: "spread", d: runs.map(outline).join("") });
    }
    if (this.resting && resting) shape(group, "path", { class: "at-rest", d: line(runsOf(resting, track), resting) });
    // A faint line leads across a stop, but not across a time of which nothing is known.
    const stops = runs.slice(1).map((run, i) => [runs[i].at(-1), run[0]]);
    shape(group, "path", { class: "bridge", d: line(stops.filter(([a, b]) => !track.breaks.some((i) => a < i && i <= b)), mean) });
    shape(group, "path", { class: "mean", d: line(runs, mean) });
    const tooShort = (run) => this.x(track.times[run.at(-1)]) - this.x(track.times[run[0]]) < 3;
    const dots = runs.flatMap((run) => (mean.length < FEW_POINTS ? run : tooShort(run) ? [run[0]] : []));
    shape(group, "path", { class: "dots", d: line(dots.map((i) => [i]), mean) });
  }

  drawTrained(data) {
    if (!this.figure.trained) return;
    const [low, high] = this.figure.trained.map(this.level);
    shape(data, "rect", { class: "trained", x: this.left, y: high, width: this.right - this.left, height: Math.max(1, low - high) });
    const [from, to] = this.figure.trained.map((value) => figureText(value * this.factor, 3));
    this.entries.push({ name: `trained range, ${from} to ${to}`, colour: "trained" });
  }

  drawLimits(data, limits) {
    let last = { y: -Infinity, end: 0 };
    for (const { label, value, severity, since } of limits.toSorted((a, b) => b.value - a.value)) {
      const [from, y] = [Math.max(this.left, since === null ? 0 : this.x(since)), this.level(value)];
      const text = `${label} ${figureText(value * this.factor)}`;
      // The labels of limits that lie close together stand side by side.
      const x = y - last.y < 12 ? last.end : Math.min(from + 4, this.right - 6.2 * text.length);
      last = { y, end: x + 6.2 * text.length + 8 };
      shape(data, "path", { class: `limit ${severity}`, d: `M${point(from, y)}H${this.right}` });
      shape(data, "text", { class: `limit-label ${severity}`, x, y: y - 4 }, text);
    }
  }

  // A strip under the chart. A point that is partly stopped is coloured to the share that it ran.
  drawStates(data, { times, states, running, breaks }) {
    const [paths, gaps] = [new Map(), new Set(breaks)];
    const edge = (i, other) => (times[other] === undefined || gaps.has(Math.max(i, other)) ? this.x(times[i]) + other - i : this.x((times[i] + times[other]) / 2));
    const bar = (state, i, from, to) => {
      const [left, right] = [edge(i, i - 1), edge(i, i + 1)].map((x) => x.toFixed(1));
      paths.set(state, `${paths.get(state) ?? ""}M${left} ${this.bottom + 11 - 8 * from}H${right}v${-8 * (to - from)}H${left}z`);
    };
    states.forEach((state, i) => {
      const share = running[i] ? Math.max(running[i], 0.2) : 1;
      bar(state, i, 0, share);
      if (share < 1) bar("stopped", i, share, 1);
    });
    for (const state of [...paths.keys()].sort()) {
      shape(data, "path", { class: `state ${stateColour(state)}`, d: paths.get(state) });
      this.entries.push({ name: state, colour: stateColour(state) });
    }
  }

  // The worst value in view is written out, since a spike of one point is easy to miss.
  drawExtreme() {
    const sign = this.figure.worst === "lowest" ? -1 : 1;
    if (!this.points.length) return;
    const [time, value] = this.points.reduce((worst, each) => (sign * each[1] >= sign * worst[1] ? each : worst));
    const [x, y] = [this.x(time), this.level(value)];
    const text = `${this.figure.worst} ${figureText(value * this.factor)}`;
    const onRight = x < (this.left + this.right) / 2;
    shape(this.svg, "circle", { class: "extreme", cx: x, cy: y, r: 3 });
    shape(this.svg, "text", { class: `extreme ${onRight ? "" : "before"}`, x: x + (onRight ? 8 : -8), y: sign < 0 && y < this.bottom - 16 ? y + 13 : y - 6 }, text);
  }

  describe(x, y) {
    const { clock, marks, tracks } = this.figure;
    const near = y < this.top ? marks.filter(({ time }) => Math.abs(this.x(time) - x) < 7) : [];
    if (near.length) return { x, lines: near.slice(-6).map(({ time, text, severity }) => [`${timeText(time, clock)} ${text}`, severity]) };
    const { times, states, running, width } = tracks[0];
    const here = nearestIndex(times, this.x.valueAt(x));
    if (here < 0) return null;
    const start = width && Math.floor(times[here] / width) * width;
    const when = width ? `${timeText(start, clock)} to ${timeText(start + width, clock)}` : timeText(times[here], clock);
    const share = 0 < running[here] && running[here] < 1 ? `, running ${Math.max(1, Math.round(100 * running[here]))}% of the time` : "";
    const text = (value) => figureText(value * this.factor, 5);
    const lines = this.visible.slice(0, 12).flatMap(({ name, colour, track, mean, lowest, highest, resting }) => {
      const i = nearestIndex(track.times, times[here]);
      if (i < 0 || Math.abs(this.x(track.times[i]) - this.x(times[here])) > 40) return [];
      const figures = [["", mean], ["lowest ", lowest], ["highest ", highest], ["stopped or starting ", resting]]
        .filter(([, values]) => values && known(values[i]) && (values === mean || values[i] !== mean[i]))
        .map(([words, values], n) => `${words}${text(values[i])}${n ? "" : ` ${this.unit}`.trimEnd()}`);
      return figures.length ? [[`${name}: ${figures.join(", ")}`, colour]] : [];
    });
    return { x: this.x(times[here]), lines: [[when], [states[here] + share], ...lines] };
  }
};
