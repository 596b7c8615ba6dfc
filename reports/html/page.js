
// Adds the filter, the chosen group's plots and each finding's heat maps to a page that is
// complete without them.

const VERDICTS = ["pass", "imprecise", "fail", "inconclusive", "unsupported"];
const MOST_LINKS = 6;
const byId = (id) => document.getElementById(id);
const findings = [...document.querySelectorAll(".finding")];

function copyButton(line) {
  const button = html("button", { type: "button", "aria-live": "polite" }, "Copy");
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(line);
    // A page that came by plain HTTP has no navigator.clipboard.
    const isCopied = await (navigator.clipboard?.writeText(line.textContent) ?? Promise.reject())
      .then(() => true, () => document.execCommand("copy"));
    button.textContent = isCopied ? "Copied" : "Selected: now copy it";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  return button;
}

// Put off until a finding is opened, so that hundreds of them load at once.
function finish(finding) {
  if (!finding.open || finding.querySelector("button")) return;
  finding.querySelectorAll(".map").forEach(drawMap);
  const line = finding.querySelector("pre");
  line.before(copyButton(line));
}

function reveal(hash) {
  const finding = findings.find((one) => `#${one.id}` === hash);
  if (!finding) return;
  finding.hidden = false;
  finding.open = true;
  finding.scrollIntoView();
  finding.querySelector("summary").focus();
}

function setUpFindings() {
  for (const finding of findings) {
    finding.addEventListener("toggle", () => finish(finding));
    finish(finding);
  }
  addEventListener("hashchange", () => reveal(location.hash));
  reveal(location.hash);

  let closed = [];
  addEventListener("beforeprint", () => {
    closed = [...document.querySelectorAll("details:not([open], [hidden])")];
    for (const details of closed) details.open = true;
    findings.forEach(finish);
  });
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)));
}

function countsList(groups) {
  const entry = ({ name, counts, tested, met, bound, declared, allowed, declined }) => {
    const verdicts = counts.split(" ").flatMap((count, index) => (+count === 0 ? [] :
      [", ", html("span", { class: VERDICTS[index] }, `${commas(+count)} ${VERDICTS[index]}`)]));
    const remarks = [
      tested,
      // The class is also "none" where no value was compared.
      met === "none" ? bound && "meets no class of arithmetic" : met && `meets ${met} arithmetic`,
      declared && `declares ${declared}`,
      allowed && `the baseline allows ${allowed} arithmetic`,
      declined && `declined: ${declined}`,
    ].filter(Boolean).join("; ");
    return [html("dt", {}, name), html("dd", {},
      html("span", {}, ...verdicts.slice(1)), html("small", { class: "faint" }, remarks))];
  };
  return html("dl", { class: "counts" }, ...groups.flatMap(entry));
}

function reachedLists(groups) {
  const rows = byId("reached").content.children;
  return groups.filter(({ reached }) => reached).map(({ name, reached }) =>
    html("details", { class: "reached" }, html("summary", {}, `What the cases reached on ${name}`),
      html("dl", {}, ...reached.split(" ").flatMap((row) => [...rows[row].cloneNode(true).children]))));
}

function findingLinks(op, column) {
  const own = findings.filter((one) =>
    one.dataset.op === op && one.dataset.column === column && !one.hidden);
  const items = own.slice(0, MOST_LINKS).map((finding) => {
    const { verdict, backend } = finding.dataset;
    const link = html("a", { href: `#${finding.id}` }, `${verdict} on ${backend}`);
    link.addEventListener("click", () => reveal(link.hash));
    return html("li", {}, link, `: ${finding.querySelector(".gist").textContent}`);
  });
  if (own.length > MOST_LINKS) items.push(html("li", {}, `and ${own.length - MOST_LINKS} more`));
  return html("ul", {}, ...items);
}

class Matrix {
  constructor(table) {
    const [top, second] = [...table.tHead.rows].map((row) => [...row.cells].slice(1));
    this.backendHeads = top;
    this.columns = second.map((head, index) => ({
      head,
      name: head.textContent.trim(),
      backend: top[Math.floor(index / top[0].colSpan)].dataset.backend,
    }));
    this.rows = [...table.tBodies[0].rows];
    this.groups = [...byId("groups").content.children];
    this.chosen = null;

    table.setAttribute("role", "grid");
    document.querySelector(".legend").append(
      html("li", { class: "hint" }, "Choose a cell, or use the arrow keys."));
    table.addEventListener("click", ({ target }) => {
      const cell = target.closest("td[title]") ?? this.gravest([target.closest("tr")]);
      if (!cell) return;
      this.choose(cell).focus();
      // Below a wide matrix, the answer to the click may be out of sight.
      byId("group").querySelector("dd").scrollIntoView({ block: "nearest" });
    });
    table.addEventListener("keydown", (event) => this.move(event));
  }

  cellsOf(row) {
    return [...row.querySelectorAll("td[title]:not([hidden])")];
  }

  gravest(rows) {
    const cells = rows.filter((row) => row && !row.hidden).flatMap((row) => this.cellsOf(row));
    const kinds = ["fail", "imprecise", "known", "inconclusive", "pass", "partial", "unsupported"];
    return kinds.map((kind) => cells.find((cell) => cell.className === kind)).find(Boolean);
  }

  // The chosen cell is the matrix's one tab stop.
  choose(cell) {
    for (const name of ["tabindex", "aria-selected"]) this.chosen?.removeAttribute(name);
    this.chosen = cell;
    const remark = (text) => html("p", { class: "faint" }, text);
    if (!cell) return byId("group").replaceChildren(remark("No op matches."));
    const { op } = cell.parentNode.dataset;
    const column = this.columns[cell.cellIndex - 1];
    fill(cell, { tabindex: 0, "aria-selected": true,
      "aria-label": `${op} in ${column.name} on ${column.backend}: ${cell.title}` }, []);

    const isShown = (backend) =>
      this.columns.some((one) => one.backend === backend && !one.head.hidden);
    const groups = this.groups
      .filter(({ dataset }) => dataset.key === `${op} ${column.name}` && isShown(dataset.backend))
      .map(({ dataset }) => ({ ...dataset,
        name: dataset.backend + (dataset.type === column.name ? "" : `, ${dataset.type}`) }));
    byId("group").replaceChildren(
      html("h3", {}, `${op} in ${column.name === "other" ? "other types" : column.name}`),
      countsList(groups), findingLinks(op, column.name), ...reachedLists(groups),
      drawPlots(groups) ?? remark("The results hold no figures of rounding error to plot here."));
    return cell;
  }

  move(event) {
    const { chosen } = this;
    if (event.target !== chosen || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") {
      event.preventDefault();
      return byId("group").querySelector("a")?.click();
    }
    const across = this.cellsOf(chosen.parentNode);
    const down = this.rows.filter((row) => !row.hidden).map((row) => {
      const distance = (cell) => Math.abs(cell.cellIndex - chosen.cellIndex);
      return this.cellsOf(row).sort((one, other) => distance(one) - distance(other))[0];
    });
    const [cells, step] = {
      ArrowLeft: [across, -1], ArrowRight: [across, 1], Home: [across, -Infinity],
      End: [across, Infinity], ArrowUp: [down, -1], ArrowDown: [down, 1], PageUp: [down, -10],
      PageDown: [down, 10],
    }[event.key] ?? [];
    if (!cells) return;
    event.preventDefault();
    const index = Math.min(cells.length - 1, Math.max(0, cells.indexOf(chosen) + step));
    this.choose(cells[index]).focus();
  }

  showColumns(isShown) {
    this.columns.forEach((column, index) => {
      const hidden = !isShown(column.backend, column.name);
      if (column.head.hidden === hidden) return;
      column.head.hidden = hidden;
      for (const row of this.rows) row.cells[index + 1].hidden = hidden;
    });
    for (const head of this.backendHeads) {
      const own = this.columns.filter((one) => one.backend === head.dataset.backend);
      head.colSpan = own.filter((one) => !one.head.hidden).length || 1;
      head.hidden = own.every((one) => one.head.hidden);
    }
  }

  showRows(isShown) {
    for (const row of this.rows) row.hidden = !isShown(row.dataset.op, this.cellsOf(row));
    const stays = this.chosen && !this.chosen.hidden && !this.chosen.parentNode.hidden;
    this.choose(stays ? this.chosen : this.gravest(this.rows));
    if (stays || !this.chosen) return;
    // Unlike scrollIntoView, this leaves the page where it is.
    const view = this.chosen.closest(".scroll");
    const past = this.chosen.getBoundingClientRect().right - view.getBoundingClientRect().right;
    if (past > 0) view.scrollLeft += past + 3 * this.chosen.offsetWidth;
  }
}

function setUpFilter(matrix) {
  // An option's position stands for its name, since a name may be empty.
  const choice = (id, all) => {
    const names = [...new Set(all)];
    byId(id).append(...names.map((name) => html("option", {}, name)));
    byId(id).hidden = names.length < 2;
    return (name) => byId(id).selectedIndex === 0 || names[byId(id).selectedIndex - 1] === name;
  };
  const isBackend = choice("backend", matrix.columns.map((column) => column.backend));
  const isType = choice("type", matrix.columns.map((column) => column.name));
  const texts = new Map();
  const textOf = (finding) => {
    if (!texts.has(finding)) {
      const parts = [...finding.querySelectorAll(".title, dd, pre")];
      texts.set(finding, parts.map((part) => part.textContent).join("\n").toLowerCase());
    }
    return texts.get(finding);
  };
  const shownText = (all, noun) => {
    const shown = all.filter((one) => !one.hidden).length;
    return (shown < all.length ? `${commas(shown)} of ` : "") + counted(all.length, noun);
  };

  function apply() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const verdicts = byId("verdict").value;
    const isVerdict = (verdict) => !verdicts || verdicts.split(" ").includes(verdict);
    for (const finding of findings) {
      const { backend, column, verdict } = finding.dataset;
      finding.hidden = !(isBackend(backend) && isType(column) && isVerdict(verdict) &&
        words.every((word) => textOf(finding).includes(word)));
    }
    const found = new Set(findings.filter((one) => !one.hidden).map((one) => one.dataset.op));
    matrix.showColumns((backend, type) => isBackend(backend) && isType(type));
    matrix.showRows((op, cells) => cells.some((cell) => isVerdict(cell.className)) &&
      (found.has(op) || words.every((word) => op.toLowerCase().includes(word))));

    const parts = [shownText(matrix.rows, "op")];
    if (findings.length > 0) {
      parts.push(shownText(findings, "finding"));
      byId("findings-shown").textContent =
        findings.some((one) => one.hidden) ? `The filter leaves ${parts[1]}` : "";
    }
    byId("shown").textContent = parts.join(", ");
  }

  byId("filter").hidden = false;
  byId("filter").addEventListener("input", apply);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey) return;
    if (event.target === byId("search")) return;
    event.preventDefault();
    byId("search").focus();
  });
  apply();
}

if (byId("matrix")) setUpFilter(new Matrix(byId("matrix")));
setUpFindings();
