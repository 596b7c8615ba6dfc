
// Plots each table of timings as speed against accuracy, with a mark for each row.

// So that nothing rests on colour alone: circle, triangle, square, diamond, and inverted triangle.
const MARKS = ["M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "M0-3.6L3.4 2.6H-3.4Z", "M-2.6-2.6h5.2v5.2h-5.2Z",
  "M0-3.8L3.4 0L0 3.8L-3.4 0Z", "M0 3.6L3.4-2.6H-3.4Z"];
const LEAST_ERROR = 1e-4;  // Smaller errors are drawn at the axis.

function drawMark(series, x, y, ...children) {
  return svg("path", { class: `series-${series % MARKS.length}`, d: MARKS[series % MARKS.length],
    transform: `translate(${x} ${y})` }, ...children);
}

function plotSpeed(section, backends) {
  const rows = [...section.querySelectorAll("tbody tr")];
  const errorOf = (row) => Math.log10(Math.min(Math.max(+row.dataset.error, LEAST_ERROR), 1e3));
  const top = Math.max(1, Math.ceil(2 * Math.max(...rows.map((row) => +row.dataset.share))) / 2);
  const lowest = Math.min(-2, Math.floor(Math.min(...rows.map(errorOf))));
  const highest = Math.max(0.3, ...rows.map((row) => errorOf(row) + 0.2));
  const decades = [-4, -3, -2, -1, 0, 1, 2, 3].filter((one) => one >= lowest && one <= highest);
  const plot = frame([lowest, highest], decades.map((one) => [one, rounded(10 ** one)]),
    "worst error / expected bound", [0, top],
    [0, top / 2, top].map((share) => [share, `${100 * share}%`]), 150);
  plot.line("bound", plot.x(0), plot.y(0), plot.x(0), plot.y(top));
  for (const row of rows) {
    const [layer, threads, backend, median] = [...row.cells].map((cell) => cell.textContent);
    const mark = drawMark(backends.indexOf(backend), plot.x(errorOf(row)), plot.y(+row.dataset.share),
      svg("title", {}, `${backend}, ${layer}, ${counted(+threads, "thread")}: ${median}`));
    mark.addEventListener("pointerenter", () => row.classList.add("chosen"));
    mark.addEventListener("pointerleave", () => row.classList.remove("chosen"));
    plot.node.append(mark);
  }
  const title = "Share of the peak, against error";
  plot.node.setAttribute("aria-label", `${title}, for the rows of the table`);
  const keys = [...new Set(rows.map((row) => row.dataset.backend))].map((backend) => html("li", {},
    svg("svg", { viewBox: "-5 -5 10 10" }, drawMark(backends.indexOf(backend), 0, 0)), backend));
  section.querySelector("h3").after(html("figure", {},
    html("figcaption", {}, `${title}: up and left is better`), plot.node, html("ul", {}, ...keys)));
}

{
  const timed = [...document.querySelectorAll(".timings tbody tr")];
  const backends = [...new Set(timed.map((row) => row.dataset.backend))];
  document.querySelectorAll(".timings").forEach((section) => plotSpeed(section, backends));
}
