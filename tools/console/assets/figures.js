// Keeps the charts of a console page up to date. console.js calls drawCharts for each
// [data-charts] box; drawChart and zoomTime are in charts.js.
const CHART_PAUSE_MS = 2000;
const chartZoom = { range: null, of: null }; // in time, and the machine and period that it belongs to

function withZoom(address) {
  const url = new URL(address, location.href);
  if (chartZoom.range) ["from", "to"].forEach((name, i) => url.searchParams.set(name, chartZoom.range[i].toFixed(3)));
  return url;
}

function leaveZoomBehind(source) {
  const query = new URL(source, location.href).searchParams;
  const subject = JSON.stringify(["device", "machine", "range"].map((name) => query.get(name)));
  const moved = subject !== chartZoom.of;
  chartZoom.of = subject;
  if (moved && chartZoom.range) zoomTime(null);
}

// Each chart keeps its card, and with it what the reader has chosen there.
function showCharts(box, figures) {
  const cards = new Map([...box.children].map((card) => [card.key, card]));
  const wanted = figures.map(({ kind, title, wide }, i) => {
    const subject = (figure) => figure.title.split(" · ")[0];
    const key = `${kind} ${subject({ title })} ${figures.slice(0, i).filter((other) => other.title === title).length}`;
    const card = cards.get(key) ?? Object.assign(element("div", wide ? "card wide" : "card"), { key });
    if (!card.firstChild) card.append(element("div", "chart"));
    return card;
  });
  const { download, empty } = box.dataset;
  const link = download ? [Object.assign(element("a", "wide", "↓ Download the samples"), { href: download })] : [];
  const children = figures.length || download ? [...link, ...wanted] : [element("p", "card wide empty", empty)];
  if (children.length !== box.children.length || children.some((child, i) => child !== box.children[i])) box.replaceChildren(...children);
  wanted.forEach((card, i) => drawChart(card.firstChild, figures[i]));
}

async function drawCharts(box) {
  const { charts: source, stamp = "", method, waiting } = box.dataset;
  leaveZoomBehind(source);
  const { range } = chartZoom;
  const resting = performance.now() < box.restsUntil;
  if (box.busy || (box.askedRange === range && (resting || box.drawnStamp === stamp))) return;
  Object.assign(box, { busy: true, askedRange: range });
  const say = (text) => box.replaceChildren(element("p", "card wide empty", text));
  if (!box.firstChild) say(waiting ?? "Loading…");
  try {
    const figures = await (await request(withZoom(source), { method })).json();
    if (range === chartZoom.range) showCharts(box, figures);
    Object.assign(box, { drawnStamp: stamp, drawnRange: range, failures: 0 });
  } catch (error) {
    if (!box.querySelector(".chart")) say(`Cannot be shown: ${error.message}. Trying again…`);
    Object.assign(box, { drawnStamp: undefined, failures: (box.failures ?? 0) + 1 });
  }
  Object.assign(box, { busy: false, restsUntil: performance.now() + Math.min(1 + box.failures, 30) * CHART_PAUSE_MS });
}

// A zoom asks for the finer data within it.
document.addEventListener("timezoom", ({ detail }) => {
  chartZoom.range = detail;
  document.querySelectorAll("[data-charts]").forEach(drawCharts);
});

// Exports and the summary are written in the browser's time zone, as the charts are.
for (const type of ["click", "auxclick", "contextmenu"]) {
  document.addEventListener(type, ({ target }) => {
    const link = target.closest?.("a[href*='.csv'], a[href^='/summary']");
    if (!link) return;
    link.plainAddress = link.getAttribute("href") === link.fullAddress ? link.plainAddress : link.href;
    const url = "zoomed" in link.dataset ? withZoom(link.plainAddress) : new URL(link.plainAddress);
    url.searchParams.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
    link.href = link.fullAddress = url.pathname + url.search;
  });
}
