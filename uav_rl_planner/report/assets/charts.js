// The charts over time. An SVG's x is a step's index, and its y a percentage from the top.
const TIME_TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];

function appendShape(svg, className, d) {
  const path = document.createElementNS(svg.namespaceURI, "path");
  path.setAttribute("class", className);
  path.setAttribute("d", d);
  return svg.appendChild(path);
}

// Returns [first, last] for each run of consecutive steps whose value satisfies `predicate`.
function findRuns(values, predicate) {
  const runs = [];
  values.forEach((value, step) => {
    if (!predicate(value)) return;
    if (runs.at(-1)?.[1] === step - 1) runs.at(-1)[1] = step; else runs.push([step, step]);
  });
  return runs;
}

function listTicks(low, high, spacings) {
  const roughSpacing = (high - low) / 5, magnitude = 10 ** Math.floor(Math.log10(roughSpacing));
  const spacing = [...spacings, ...[1, 2, 5, 10].map(factor => factor * magnitude)].find(value => value >= roughSpacing);
  const first = Math.ceil(low / spacing);
  return Array.from({length: Math.floor(high / spacing) - first + 1}, (_, index) => (first + index) * spacing);
}

// `lines` maps a class to its values (m), and `limits` has [label, value] pairs; null is unknown.
function drawChart(route, {id, title, caption, lines, limits, marker}) {
  const figure = Object.assign(appendElement(getElement("charts"), "figure"), {id});
  const heading = appendElement(figure, "figcaption");
  appendElement(heading, "b", title);
  appendElement(heading, "span", caption, "hint");
  const values = Object.values(lines).flat().filter(value => value !== null);
  if (!values.length) return;
  limits = limits.filter(([, value]) => value !== null);
  values.push(...limits.map(([, value]) => value));
  const [least, greatest] = [Math.min, Math.max].map(select => values.reduce((a, b) => select(a, b)));
  const padding = Math.max(greatest - least, 5) * 0.12, low = least - 1.5 * padding, high = greatest + padding;
  const toY = value => (100 * (high - value) / (high - low)).toFixed(2), stepCount = getStepCount(route);

  const plot = appendElement(figure, "div", "", "plot");
  const svg = plot.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "svg"));
  const attributes = {viewBox: `0 0 ${stepCount} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title} over time`};
  for (const [name, value] of Object.entries(attributes)) svg.setAttribute(name, value);
  const addText = (text, className, style) => Object.assign(appendElement(plot, "span", text, className).style, style);
  for (const tick of listTicks(low, high, [])) {
    appendShape(svg, "grid", `M0 ${toY(tick)}H${stepCount}`);
    addText(formatMetres(tick, 1), "y-tick", {top: `${toY(tick)}%`});
  }
  const startTime = getStepTime(route, 0);
  for (const tick of route.duration ? listTicks(startTime, startTime + 0.96 * route.duration, TIME_TICK_SECONDS) : []) {
    addText(formatTime(tick), "x-tick", {left: `${100 * (tick - startTime) / route.duration}%`});
  }
  if (lines.ground || lines.series === route.ground?.lows) {
    const runs = findRuns(route.ground.elevations, value => value === null);
    appendShape(svg, "unknown", runs.map(([first, last]) => `M${first - 0.5} 0H${last + 0.5}V100H${first - 0.5}Z`).join(""));
  }
  for (const [className, series] of Object.entries(lines)) {
    const paths = findRuns(series, value => value !== null).map(([first, last]) => {
      const points = series.slice(first, last + 1).map((value, index) => `${first + index} ${toY(value)}`);
      const line = `${first - 0.5} ${toY(series[first])} ${points.join(" ")}h.5`;
      return className === "ground" ? `M${first - 0.5} 100 ${line}V100Z` : `M${line}`;
    });
    appendShape(svg, className, paths.join(""));
  }
  for (const [label, value] of limits) {
    appendShape(svg, "limit", `M0 ${toY(value)}H${stepCount}`);
    addText(`${label} ${formatMetres(value, 1)}`, `limit-label${label === "Minimum" || label === "Required" ? " lower" : ""}`, {top: `${toY(value)}%`});
  }
  if (marker) addText("", "minimum", {left: `${100 * marker.step / stepCount}%`, top: `${toY(marker.clearance)}%`});
  appendShape(svg, "cursor", "M0 0V100");
  svg.onclick = event => {
    const {left, width} = svg.getBoundingClientRect();
    showStep(Math.round(stepCount * (event.clientX - left) / width));
  };
}

function drawCharts(route) {
  const {minimum, ground} = route, {clearance, measuredClearance, minHeight, maxHeight, ceiling = null} = data.limits;
  const toAltitude = z => z === null ? null : z + altitudeOffset;
  // Distant zones are left out, since they would flatten the closest approach.
  const maxClearance = measuredClearance ?? Math.max(10 * clearance, 4 * (minimum?.clearance ?? 0), 100);
  const clearances = route.clearances.map(value => value > maxClearance + 0.01 ? null : value);
  const gapText = `no active zone within ${formatMetres(maxClearance)} at the vehicle's height`;
  getElement("charts").replaceChildren();
  drawChart(route, {
    id: "clearance-chart", title: "Clearance from zones", marker: minimum,
    caption: !minimum ? `There is ${gapText}.`
      : `Least: ${formatMetres(minimum.clearance, 2)} from ${minimum.zone}, at ${formatTime(minimum.time, 1)}.`
        + (clearances.includes(null) ? ` Gaps: ${gapText}.` : ""),
    lines: {series: clearances}, limits: [["Required", clearance]],
  });
  const altitudes = route.clearances.map((_, step) => toAltitude(interpolateRow(route.points, 3, getStepTime(route, step))[2]));
  const unknownText = ground?.elevations.includes(null) ? " Grey: the ground is unknown." : "";
  const [lowest, highest] = [Math.min, Math.max].map(select => altitudes.reduce((a, b) => select(a, b)));
  drawChart(route, {
    id: "altitude-chart", title: `Altitude above ${datumName}`,
    caption: ground ? `Brown: the highest ground under the flight.${unknownText}` : "The ground was not checked.",
    lines: {...ground && {ground: ground.elevations.map(toAltitude)}, series: altitudes},
    // A distant ceiling would flatten the chart.
    limits: toAltitude(ceiling) < 2 * highest - lowest + 100 ? [["Ceiling", toAltitude(ceiling)]] : [],
  });
  if (ground) {
    drawChart(route, {
      id: "height-chart", title: "Height above the ground",
      caption: (ground.highs ? "Dark: least. Light: greatest." : "The least at each time.")
        + (route.corridor ? " The minimum does not apply to take-off and landing." : "") + unknownText,
      lines: {...ground.highs && {upper: ground.highs}, series: ground.lows},
      limits: [["Minimum", minHeight], ["Maximum", maxHeight]],
    });
  }
}

function moveCursors(step) {
  for (const cursor of document.querySelectorAll(".cursor")) cursor.setAttribute("d", `M${step} 0V100`);
}

