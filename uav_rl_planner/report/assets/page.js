// The page's text and controls.
const INITIAL_FINDING_COUNT = 100;  // For each section; the rest are added on request and in print.
const slider = getElement("time");
let shownRoute;

function writeSummary() {
  const {level, headline, detail} = data.verdict;
  document.title = data.name ? `${data.name}: ${headline}` : headline;
  getElement("verdict").className = level;
  for (const [id, text] of Object.entries({headline, detail, name: data.name, footer: data.footer})) {
    getElement(id).textContent = text;
  }
  for (const [term, value] of data.facts) {
    getElement("facts").append(createElement("dt", term), createElement("dd", value));
  }
  for (const [term, value] of data.coverage) {
    appendElement(getElement("coverage"), "div").append(createElement("dt", term), createElement("dd", value));
  }
  for (const text of data.omissions) appendElement(getElement("omissions"), "li", text);
  for (const route of data.routes) {
    const row = appendElement(getElement("routes"), "tr"), clearance = route.minimum?.clearance;
    route.button = Object.assign(createElement("input"), {type: "radio", name: "route"});
    route.button.onchange = () => showRoute(route);
    appendElement(appendElement(row, "th"), "label").append(route.button, route.name);
    appendElement(row, "td", formatMetres(route.length));
    appendElement(row, "td", formatTime(route.duration));
    appendElement(row, "td", route.minimum ? formatMetres(clearance, 2) : "No zone near",
      clearance < data.limits.clearance - 1e-6 ? "broken" : "");
  }
}

function appendFinding(list, finding) {
  const isOnMap = finding.span || finding.zone || finding.point;
  const element = appendElement(appendElement(list, "li"), isOnMap ? "button" : "div", finding.text);
  if (finding.numbers) appendElement(element, "small", finding.numbers);
  if (!isOnMap) return;
  element.ariaPressed = false;
  element.onclick = () => selectFinding(finding, element);
}

function writeSections() {
  const container = appendElement(getElement("sections"), "div");
  for (const [heading, findings] of data.sections.filter(([, findings]) => findings.length)) {
    appendElement(container, "h2", `${heading} (${NUMBER_FORMATS[0].format(findings.length)})`);
    const list = appendElement(container, "ul"), rest = findings.slice(INITIAL_FINDING_COUNT);
    for (const finding of findings.slice(0, INITIAL_FINDING_COUNT)) appendFinding(list, finding);
    if (!rest.length) continue;
    const button = appendElement(container, "button", `Show ${NUMBER_FORMATS[0].format(rest.length)} more`, "more");
    button.onclick = () => {
      for (const finding of rest) appendFinding(list, finding);
      list.children[INITIAL_FINDING_COUNT].firstChild.focus({preventScroll: true});
      button.remove();
    };
  }
  getElement("sections").hidden = !container.children.length;
}

function clearSelection() {
  document.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", false);
  getElement("selection").textContent = "";
  drawSelection(shownRoute, {});
}

function selectFinding(finding, button) {
  const route = data.routes[finding.route], time = finding.time ?? finding.span?.[0];
  if (route === shownRoute) clearSelection(); else showRoute(route);
  button.ariaPressed = true;
  getElement("selection").textContent = `${route.name}: ${finding.text}`;
  if (time !== undefined) {
    showStep(Math.round(getStepCount(route) * (time - route.points[0][3]) / route.duration) || 0, time);
  }
  drawSelection(route, finding);
  drawLabels(route);
  getElement("viewer").scrollIntoView({block: "nearest"});
}

function showRoute(route) {
  shownRoute = route;
  route.button.checked = true;
  slider.max = getStepCount(route);
  getElement("show-minimum").hidden = !route.minimum;
  drawRoutes(route);
  clearSelection();
  drawCharts(route);
  showStep(route.minimum?.step ?? 0);
  drawLabels(route);
}

// The step that contains the least clearance stands for its exact time.
function showStep(step, time) {
  const route = shownRoute, {minimum, ground} = route, isMinimum = step === minimum?.step;
  slider.value = step;
  time ??= isMinimum ? minimum.time : getStepTime(route, step);
  const point = interpolateRow(route.points, 3, time), clearance = route.clearances[step];
  vehicle.setLatLng(toLatLng(point));
  moveZones(time);
  moveCursors(step);
  if (dynamicZones.length) drawLabels(route);
  slider.ariaValueText = getElement("readout").textContent = [
    `At ${formatTime(time, 1)}`,
    isMinimum ? `clearance ${formatMetres(minimum.clearance, 2)}, the least, from ${minimum.zone}`
      : clearance === null ? "no zone near" : `clearance ${formatMetres(clearance, 2)}`,
    formatAltitude(point[2]),
    ground && (ground.lows[step] === null ? "ground unknown" : `${formatMetres(ground.lows[step], 1)} above the ground`),
  ].filter(Boolean).join(" · ");
}

function setPrinting(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  if (isPrinting) for (const button of document.querySelectorAll(".more")) button.click();
  map.invalidateSize({animate: false});
  showWholeRoute();
}

writeSummary();
writeSections();
createMap();
showRoute(data.routes.at(-1));
map.on("moveend", () => drawLabels(shownRoute));
slider.oninput = () => showStep(slider.valueAsNumber);
getElement("show-minimum").onclick = () => {
  showStep(shownRoute.minimum.step);
  map.panInside(vehicle.getLatLng(), {padding: [60, 60], animate: false});
};
getElement("show-all").onclick = showWholeRoute;
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
