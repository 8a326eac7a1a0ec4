explorers.heads = (() => {
  const {order, maps} = embedded("head-data"), rows = [...document.querySelectorAll("#head-table tbody tr")];
  const MOST_TOKENS = 40;
  // Viridis, with its colours spread by the root of the weight.
  const colorscale = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725"].map((colour, index) => [(index / 5) ** 2, colour]);

  function drawMap(map) {
    const roots = bytes(map.roots), width = map.across.length, across = map.timed ? "Time (s)" : "Frame";
    const z = map.steps.map((_, step) => Array.from(roots.subarray(step * width, (step + 1) * width), root => map.top * (root / 255) ** 2));
    const edges = [...map.across, 2 * map.across.at(-1) - (map.across.at(-2) ?? -1)];
    const ownTimes = map.timed && !map.tokens, y = map.steps.map(step => ownTimes ? step * map.frame_seconds : step);
    const names = map.tokens?.map(plain) ?? y.map(each => ownTimes ? `${each.toFixed(2)} s` : `step ${each}`);
    const named = (_, index) => index % Math.ceil(y.length / MOST_TOKENS) == 0;
    const yaxis = map.tokens ? {tickvals: y.filter(named), ticktext: names.filter(named)} : {title: {text: ownTimes ? "Time of the step (s)" : "Step"}};
    return draw(byId("map"), [{
      type: "heatmap", x: edges, y, z, colorscale, colorbar: {thickness: 10}, text: z.map((row, step) => row.map(() => names[step])),
      hovertemplate: `<b>%{text}</b><br>${across}: %{x}<br>Greatest weight: %{z:.2g}<extra></extra>`,
    }], {height: Math.max(340, 15 * Math.min(map.tokens?.length ?? 0, MOST_TOKENS) + 60), xaxis: {title: {text: across}}, yaxis});
  }

  for (const name of order) byId("head").add(new Option(name));
  byId("head").onchange = () => go({head: byId("head").value});
  for (const row of rows) row.onclick = () => go({head: row.cells[0].textContent});

  return state => {
    const name = order.includes(state.get("head")) ? state.get("head") : order[0];
    byId("head").value = name;
    for (const row of rows) row.ariaSelected = row.cells[0].textContent == name;
    return drawMap(maps[name]);
  };
})();
