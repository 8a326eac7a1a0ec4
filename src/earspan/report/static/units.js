explorers.units = (() => {
  const data = embedded("unit-data"), colours = ["#0072b2", "#d55e00", "#009e73"];
  const row = (text, index, size) =>
    Array.from(new Int8Array(bytes(text).buffer, index * size, size), r => Math.round(r / 1.27) / 100);
  const logarithmic = title => ({type: "log", tickvals: [10, 20, 50, 100, 200, 500, 1000, 2000, 5000], title: {text: title}});
  const correlation = title => ({range: [-0.25, 1.05], title: {text: title}});

  function unitsOf(layer) {
    const ends = new Float32Array(bytes(layer.windows).buffer);
    return Array.from(bytes(layer.status), (status, index) => {
      const [ms, low, high] = ends.subarray(3 * index);
      return {index, unit: index * data.every, status: data.statuses[status], ms, low, high};
    });
  }
  const whole = ms => ms == 0 ? `<${whole(data.durations[0])}` : ms == Infinity ? `>${whole(data.durations.at(-1))}` : ms.toFixed(0);
  const inWords = ({unit, status, ms, low, high}) =>
    `Unit ${unit}: ` + (status == "ok" ? `${whole(ms)} ms (${whole(low)} to ${whole(high)})` : `${status}. ${data.meanings[status]}`);

  function drawRanking(units, chosen, byWindow) {
    const shown = units.filter(each => each.status == "ok");
    if (byWindow) shown.sort((a, b) => a.ms - b.ms);
    const place = each => byWindow ? shown.indexOf(each) + 1 : each.unit, picked = shown.filter(each => each == chosen);
    const element = byId("ranking");
    element.hidden = !shown.length;
    return draw(element, [
      {x: shown.map((each, rank) => byWindow ? rank + 1 : each.unit), y: shown.map(each => each.ms), mode: "markers", marker: {color: colours[0], size: 5},
       text: shown.map(inWords).map(plain), customdata: shown.map(each => each.unit), hoverinfo: "text"},
      {x: picked.map(place), y: picked.map(each => each.ms), mode: "markers", marker: {color: colours[1], size: 11}, hoverinfo: "skip"},
    ], {height: 240, xaxis: {title: {text: byWindow ? "Units, from the shortest window" : "Unit"}}, yaxis: {title: {text: "Window (ms)"}}})
      .then(() => element.removeAllListeners("plotly_click").on("plotly_click", ({points}) => go({unit: points[0].customdata})));
  }

  const drawLags = (layer, {index}) => draw(byId("lags"), layer.curves.map((curve, number) => ({
    x: curve.lags, y: row(curve.r, index, curve.lags.length), mode: "lines",
    name: `${Math.round(curve.ms)} ms segments`, line: {color: colours[number]},
  })), {
    height: 320, showlegend: true, legend: {orientation: "h", y: 1.02, yanchor: "bottom"},
    xaxis: {title: {text: "Time from the segment's onset (ms)"}}, yaxis: correlation("Correlation between contexts"),
  });

  const drawPeaks = (layer, unit) => draw(byId("peaks"), [
    {x: data.durations, y: row(layer.peaks, unit.index, data.durations.length), name: "peak", line: {color: "black"}},
    {x: [data.durations[0], data.durations.at(-1)], y: [data.threshold, data.threshold], mode: "lines", line: {color: "#777", dash: "dash", width: 1}, hoverinfo: "skip"},
    {x: unit.status == "ok" ? [unit.ms] : [], y: [data.threshold], name: "window", mode: "markers", marker: {color: colours[1], size: 10}},
  ], {height: 320, xaxis: logarithmic("Segment duration (ms)"), yaxis: correlation("Peak correlation")});

  for (const layer of data.layers) byId("layer").add(new Option(layer.name, layer.name));
  for (const name of ["layer", "unit", "order"]) byId(name).onchange = () => go({[name]: byId(name).value});

  return state => {
    const layer = data.layers.find(each => each.name == state.get("layer")) ?? data.layers[0], units = unitsOf(layer);
    const unit = units[Math.max(Math.min(Math.round(state.get("unit") / data.every) || 0, units.length - 1), 0)];
    byId("layer").value = layer.name;
    byId("order").value = state.get("order") == "number" ? "number" : "window";
    Object.assign(byId("unit"), {value: unit.unit, max: units.at(-1).unit, step: data.every});
    byId("verdict").textContent = inWords(unit) + (data.every > 1 ? ` This page has one unit in ${data.every}.` : "");
    return Promise.all([drawRanking(units, unit, byId("order").value == "window"), drawLags(layer, unit), drawPeaks(layer, unit)]);
  };
})();
