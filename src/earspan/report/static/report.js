// The page shows what its address says, and nothing else holds any state.
// So a view can be sent to a colleague, and Back and Forward cannot leave it half changed.
const byId = id => document.getElementById(id);
const embedded = id => JSON.parse(byId(id).textContent);
const bytes = text => Uint8Array.from(atob(text), each => each.charCodeAt(0));
const unpacked = text => new Response(new Blob([bytes(text)]).stream().pipeThrough(new DecompressionStream("gzip")));
const plain = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const address = () => new URLSearchParams(location.hash.slice(1));
const explorers = {};  // by the id of their section: each draws from the address

function go(changes) {
  const next = address();
  for (const [name, value] of Object.entries(changes)) next.set(name, value);
  location.hash = next;
}

function draw(element, data, {xaxis, yaxis, title, ...layout}) {
  const axis = own => ({
    automargin: true, zeroline: false, showgrid: false, showline: true, ticks: "outside", ...own,
    title: {...own.title, standoff: 6},
  });
  const heading = title?.text ? {...title, font: {size: 12}} : undefined;
  return Plotly.react(element, data, {
    font: {family: "system-ui, sans-serif", size: 12}, showlegend: false, hovermode: "closest",
    margin: {l: 45, r: 12, b: 35, t: !heading ? 12 : heading.text.includes("<br>") ? 52 : 32}, dragmode: false,
    title: heading, xaxis: axis(xaxis), yaxis: axis(yaxis), ...layout,
  }, {
    responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "resetScale2d"]],
  });
}

function legendOf(entries) {
  const legend = Object.assign(document.createElement("div"), {className: "legend"});
  for (const [label, colour] of entries) {
    const swatch = document.createElement("i");
    swatch.style.background = colour;
    legend.appendChild(document.createElement("span")).append(swatch, label);
  }
  return legend;
}

async function drawFigure(figure) {
  const holder = figure.querySelector(".panels");
  if (holder.children.length) return;
  const {panels, columns, legend} = JSON.parse(figure.querySelector("script").textContent);
  figure.prepend(legendOf(legend));
  holder.style.setProperty("--panel", columns == 1 ? "100%" : columns == 2 ? "24rem" : columns < 5 ? "14.5rem" : "11.6rem");
  holder.classList.toggle("scrolling", panels.some(each => each.fixed_width));
  // All take their places first, so that each knows its width.
  const elements = panels.map(each => {
    const cell = holder.appendChild(document.createElement("div"));
    cell.append(legendOf(each.legend));
    return cell.appendChild(document.createElement("div"));
  });
  await Promise.all(panels.map((each, index) => draw(elements[index], each.data, each.layout)));
}

function sortTable(table, column, descending) {
  const key = row => {
    const text = row.cells[column].textContent, number = Number.parseFloat(text.replace(/^[<>±]|,/g, ""));
    return {text, number: /^(no bound|all|inf)/.test(text) ? Infinity : number};
  };
  const before = (a, b) =>
    Number.isNaN(a.number) || Number.isNaN(b.number) || column == 0
      ? a.text.localeCompare(b.text, undefined, {numeric: true})
      : a.number - b.number;
  const place = row => Number(row.dataset.place);
  const rows = [...table.tBodies[0].rows].sort((a, b) => place(a) - place(b));
  if (column in [...table.rows[0].cells]) rows.sort((a, b) => (descending ? -1 : 1) * before(key(a), key(b)));
  table.tBodies[0].append(...rows);
  [...table.rows[0].cells].forEach((heading, index) => {
    heading.ariaSort = index != column ? null : descending ? "descending" : "ascending";
  });
}

async function show() {
  const state = address(), sections = [...document.querySelectorAll("section")];
  const shown = sections.find(each => each.id == state.get("view")) ?? sections[0];
  delete document.body.dataset.drawn;
  for (const section of sections) section.hidden = section != shown;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view == shown.id ? "page" : null;
  document.querySelectorAll("table").forEach((table, index) => {
    const [column, direction] = (state.get(`sort${index}`) ?? "-1").split(".");
    sortTable(table, Number(column), direction == "down");
  });
  await Promise.all([...shown.querySelectorAll("figure[data-chart]")].map(drawFigure));
  await explorers[shown.id]?.(state);
  document.body.dataset.drawn = shown.id;
}

async function start() {
  const library = document.createElement("script");
  library.textContent = await unpacked(byId("library").textContent).text();
  document.head.append(library);
  for (const link of document.querySelectorAll("a[data-packed]")) {
    link.href = URL.createObjectURL(new Blob([await unpacked(link.dataset.packed).blob()], {type: "text/csv"}));
  }

  for (const section of document.querySelectorAll("section")) {
    const link = document.querySelector("nav").appendChild(document.createElement("a"));
    Object.assign(link, {href: `#view=${section.id}`, textContent: section.dataset.title});
    link.dataset.view = section.id;
    link.onclick = event => { event.preventDefault(); go({view: section.id}); };
  }
  document.querySelectorAll("table").forEach((table, index) => {
    [...table.tBodies[0].rows].forEach((row, place) => { row.dataset.place = place; });
    [...table.rows[0].cells].forEach((heading, column) => {
      heading.onclick = () => go({[`sort${index}`]: `${column}.${heading.ariaSort == "descending" ? "up" : "down"}`});
    });
  });
  addEventListener("hashchange", show);
  addEventListener("pageshow", event => event.persisted && show());
  await show();
}
addEventListener("DOMContentLoaded", start);
