"use strict";

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false };
const FONT = { family: "system-ui, sans-serif", size: 11, color: "#5f6b80" };

const element = (id) => document.getElementById(id);

// Spells text without case or accents, which people often leave out when they search.
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().trim();

const formatted = (number) => number.toLocaleString("en");

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function drawChart(name, { data, layout }) {
  const axis = { gridcolor: "#edf0f5", zeroline: false, automargin: true, fixedrange: true };
  return Plotly.newPlot(name, data, {
    ...layout,
    font: FONT,
    margin: { l: 8, r: 8, t: 28, b: 36 },
    hovermode: "x unified",
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { ...axis, showgrid: false, tickangle: 0, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, CONFIG);
}

function drawCharts() {
  const figures = Object.entries(JSON.parse(element("figures").textContent));
  return Promise.all(figures.map(([name, figure]) => drawChart(name, figure)));
}

// plotly would take a swipe for a drag, and keep the page from scrolling. Taps still reach it.
addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });

// plotly's own resizing keeps the old margins, and a legend that wraps then covers the chart.
let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(drawCharts, 100);
});
