// Draws the charts of a console page. console.js calls drawCharts for each [data-charts] box.
const WARM_UP_MS = 500;
const CHART_PAUSE_MS = 2000;

const plotlySource = new URL("plotly.js", document.currentScript.src);
let plotlyLoaded;

function loadPlotly() {
  return (plotlyLoaded ??= new Promise((onload, failed) => {
    const onerror = () => {
      plotlyLoaded = undefined;
      failed(new Error("the charting library did not load"));
    };
    document.head.append(Object.assign(document.createElement("script"), { src: plotlySource, onload, onerror }));
  }));
}

async function drawCharts(box) {
  const { charts: source, stamp = "", method, download, waiting, empty } = box.dataset;
  if (box.busy || box.drawnStamp === stamp) return;
  box.busy = true;
  const say = (text) => box.replaceChildren(element("p", "card wide empty", text));
  if (!box.firstChild) say(waiting ?? "Loading…");
  try {
    const [figures] = await Promise.all([request(source, { method }).then((r) => r.json()), loadPlotly()]);
    if ($$(".chart", box).length !== figures.length || !figures.length) {
      [...box.children].forEach((child) => discard(child));
      for (const { wide } of figures) {
        box.appendChild(element("div", wide ? "card wide" : "card")).append(element("div", "chart"));
      }
      if (download) box.prepend(Object.assign(element("a", "wide", "↓ Download the samples"), { href: download }));
      else if (!figures.length) say(empty);
    }
    for (const [i, chart] of $$(".chart", box).entries()) {
      // One revision for all, so that a zoom or a chosen cursor outlasts new data.
      await drawChart(chart, { ...figures[i], layout: { ...figures[i].layout, uirevision: 1 } });
      await sleep(0);
    }
    box.drawnStamp = stamp;
  } catch (error) {
    if (!$(".chart", box)) say(`Cannot be shown: ${error.message}. Trying again…`);
    box.failures = (box.failures ?? 0) + 1;
    await sleep(Math.min(box.failures, 30) * CHART_PAUSE_MS);
  }
  await sleep(CHART_PAUSE_MS);
  box.busy = false;
}

// Compiled while the reader looks at this page, it costs nothing on the first one with charts.
if ($("#live")) setTimeout(() => loadPlotly().catch(() => {}), WARM_UP_MS);
