// The report's data, and text helpers. Names come from input files, so text is inserted only
// through textContent, and Leaflet is given elements: it would parse a string as HTML.
const getElement = id => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const NUMBER_FORMATS = [0, 1, 2].map(digits =>
  new Intl.NumberFormat("en", {maximumFractionDigits: digits, signDisplay: "negative"}));
// Altitudes are shown above sea level where that is known.
const altitudeOffset = data.datum.altitude ?? 0;
const datumName = data.datum.altitude === null ? data.datum.name : "sea level";

const formatMetres = (value, digits = 0) => `${NUMBER_FORMATS[digits].format(value)}\u00a0m`;
const formatAltitude = z => `${formatMetres(z + altitudeOffset)} above ${datumName}`;

function formatTime(seconds, digits = 0) {
  const rounded = Math.max(Number(seconds.toFixed(digits)), 0), minutes = Math.floor(rounded / 60);
  const padded = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return minutes < 60 ? `${minutes}:${padded}`
    : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${padded}`;
}

function createElement(tag, text = "", className = "") {
  const element = document.createElement(tag);
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

const appendElement = (parent, ...details) => parent.appendChild(createElement(...details));

// Returns the row of `rows` whose element `timeAxis` is `time`, by linear interpolation.
function interpolateRow(rows, timeAxis, time) {
  let low = 0, high = rows.length - 1;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (rows[middle][timeAxis] <= time) low = middle; else high = middle;
  }
  const [start, end] = [rows[low], rows[high]];
  const fraction = (time - start[timeAxis]) / (end[timeAxis] - start[timeAxis]) || 0;
  return start.map((value, axis) => value + (end[axis] - value) * Math.min(Math.max(fraction, 0), 1));
}

const getStepCount = route => route.clearances.length - 1;
const getStepTime = (route, step) => route.points[0][3] + route.duration * step / getStepCount(route);

