// Draws a plotly figure, for the statistical pages, in the page's own colours and font.
function drawFigure(element, figure) {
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
  element.style.height = `${layout.height}px`;
  return Plotly.react(element, figure.data, layout, {
    responsive: true, displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  });
}
