"use strict";

const COLLATOR = new Intl.Collator(undefined, { numeric: true });
const IS_NARROW = matchMedia("(max-width: 760px)").matches;
const MAP_CONFIG = {
  displayModeBar: true,
  modeBarButtons: [["zoomIn2d", "zoomOut2d", "resetScale2d"]],
  scrollZoom: true,
  doubleClick: "reset",
};

function compareCells(first, second) {
  if (first.dataset.value === undefined) {
    return COLLATOR.compare(first.textContent, second.textContent);
  }
  return Number(first.dataset.value) - Number(second.dataset.value);
}

function sortTable(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = header.closest("table").tBodies[0];
  const index = header.cellIndex;
  const rows = [...body.rows];
  rows.sort((first, second) => sign * compareCells(first.cells[index], second.cells[index]));
  body.append(...rows);
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortTable(button.parentElement));
}

const figures = JSON.parse(document.getElementById("figures").textContent);
for (const [id, { data, layout }] of Object.entries(figures)) {
  const config = id === "map" ? MAP_CONFIG : { displayModeBar: false };
  for (const trace of data.filter((trace) => IS_NARROW && trace.meta)) {
    trace.textposition = trace.meta.narrowTextPositions;
    trace.textfont.size = 12;
  }
  Plotly.newPlot(id, data, layout, { ...config, responsive: true, displaylogo: false });
}
