// Draws a figure from the Python side in the page's own colours and font.
function drawChart(element, figure) {
  const style = getComputedStyle(element);
  const colour = (name) => style.getPropertyValue(name).trim();
  const axis = {
    gridcolor: colour("--grid"), linecolor: colour("--line"), zeroline: false, automargin: true,
    title: { font: { size: 11.5 }, standoff: 8 }, exponentformat: "power", minexponent: 6, ticklabelstandoff: 4,
  };
  const template = {
    layout: {
      colorway: ["#2b7bd6", "#14a390", "#8e62d9", "#c9569e", "#6f9a2e", "#3aa9d1", "#8a6f52"],
      font: { family: style.fontFamily, size: 11.5, color: colour("--muted") },
      title: {
        x: 0, xref: "container", xanchor: "left", y: 1, yref: "container", yanchor: "top",
        pad: { t: 8 }, font: { size: 13, color: colour("--text"), weight: 600 },
      },
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 48, r: 12, t: 40, b: 36 },
      legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" },
      hoverlabel: { bgcolor: colour("--card"), font: { color: colour("--text") } },
      modebar: { bgcolor: "rgba(0,0,0,0)", color: colour("--muted"), activecolor: colour("--accent") },
      xaxis: axis, yaxis: axis,
    },
  };
  const layout = { height: 360, ...figure.layout, template };
  // plotly cuts a long title off at the chart's edge.
  const fitting = new RegExp(`.{1,${Math.max(20, Math.floor(element.clientWidth / 8))}}(\\s|$)|\\S+\\s*`, "g");
  const lines = layout.title?.text?.match(fitting) ?? [];
  if (lines.length > 1) {
    layout.title = { ...layout.title, text: lines.join("<br>"), pad: { t: 18 } };
    template.layout.margin.t += 17 * (lines.length - 1);
  }
  const data = layout.meta?.buttons ? withButtons(element, figure, layout) : figure.data;
  element.style.height = `${layout.height}px`;
  return Plotly.react(element, data, layout, {
    responsive: true, displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  });
}

// A legend of buttons under the chart: plotly's own would squeeze the plot as it grows.
// Returns the traces as the reader has chosen them, and sets the layout to match.
function withButtons(element, figure, layout) {
  const chosen = (element.chosen ??= new Map());
  const legend = (element.buttons ??= document.createElement("div"));
  const buttons = [];
  const button = (key, label, colour, atFirst) => {
    const on = chosen.get(key) ?? atFirst;
    const made = document.createElement("button");
    // Labels come escaped for plotly.js.
    made.textContent = new DOMParser().parseFromString(label, "text/html").body.textContent;
    made.setAttribute("aria-pressed", on);
    made.style.setProperty("--swatch", colour);
    made.onclick = () => {
      chosen.set(key, !on);
      drawChart(element, element.figure);
    };
    buttons.push(made);
    return on;
  };
  let data = figure.data.map((trace) => trace.showlegend === false ? trace : {
    ...trace, visible: button(trace.name, trace.name, trace.line.color, trace.visible !== false),
  });
  const { linearUnit } = layout.meta;
  if (linearUnit && button(null, "linear scale", "currentColor", false)) {
    const linear = (trace) => ({ ...trace, y: trace.y.map((dB) => 10 ** (dB / 20)), hovertemplate: "%{x:.1f} Hz, %{y:.3~g}" });
    data = data.map((trace) => (trace.yaxis ? trace : linear(trace)));
    layout.yaxis = { title: { text: linearUnit }, rangemode: "tozero", uirevision: "linear" };
  }
  element.figure = figure;
  layout.showlegend = false;
  legend.className = "legend-buttons";
  const unchanged = buttons.every((made, i) => made.isEqualNode(legend.children[i]));
  if (!unchanged || legend.children[buttons.length]) legend.replaceChildren(...buttons);
  if (!legend.isConnected) element.after(legend);
  return data;
}
