// The map. Leaflet's planar coordinates are [north, east], in metres in the local frame.
const toLatLng = ([x, y]) => L.latLng(y, x);
const toBounds = ([west, south, east, north]) => L.latLngBounds([south, west], [north, east]);
const toRing = ([west, south, east, north]) =>
  [[west, south], [east, south], [east, north], [west, north]].map(toLatLng);
const ROUTE_COLOUR = "#0b57c2", MINIMUM_COLOUR = "#a100c9", UNKNOWN_COLOUR = [165, 165, 165];
const RELIEF_COLOURS = [[227, 238, 215], [233, 223, 180], [196, 165, 124], [150, 128, 108]];
const ZONE_STYLES = {
  zone: {legend: "No-fly zone", color: "#b3261e", fillOpacity: 0.3},
  limited: {legend: "Zone with a floor or ceiling", color: "#b86200", fillOpacity: 0.2, dashArray: "6 3"},
  fence: {legend: "Fence: stay outside", color: "#5c1410", fillOpacity: 0.3},
  // A height limit covers the whole map, so it is only named there, and is drawn in a chart.
  heightLimit: {color: "#5c1410", fill: false, stroke: false},
  keepIn: {legend: "Fence: stay inside", color: "#17692f", fill: false, weight: 2.5},
};
const map = L.map("map", {
  crs: L.CRS.Simple, preferCanvas: true, zoomSnap: 0, minZoom: -16, maxZoom: 6,
  zoomAnimation: false, fadeAnimation: false, markerZoomAnimation: false,
});
const routeLayers = L.layerGroup(), selectionLayers = L.layerGroup();
const vehicle = L.circleMarker([0, 0],
  {radius: 6, color: "#fff", weight: 2, fillColor: "#111", fillOpacity: 1, interactive: false});
const dynamicZones = data.map.zones.filter(zone => zone.motion || "startTime" in zone || "endTime" in zone);
const legendTexts = new Set();
let corridorLines = [];

const showWholeRoute = () => map.fitBounds(toBounds(data.map.view), {animate: false});

function addLegend(text, style) {
  if (legendTexts.has(text)) return;
  legendTexts.add(text);
  const entry = appendElement(getElement("legend"), "li");
  Object.assign(appendElement(entry, "i").style, style);
  entry.append(text);
}

const addLineLegend = (text, borderTop) => addLegend(text, {borderTop, height: ".35rem"});
const addDotLegend = (text, style) => addLegend(text, {width: ".7rem", borderRadius: "50%", ...style});

// The page scrolls over the map, except with Ctrl, two fingers or a dragged mouse.
function configureGestures() {
  const container = map.getContainer(), parent = container.parentElement;
  parent.addEventListener("wheel", event => {
    if (!event.ctrlKey && !event.metaKey) event.stopPropagation();
  }, {capture: true, passive: true});
  parent.addEventListener("pointerdown", event =>
    map.dragging[event.pointerType === "touch" ? "disable" : "enable"](), true);
}

function getReliefColour(fraction) {
  const stops = RELIEF_COLOURS.map((colour, index) => [...colour, index / (RELIEF_COLOURS.length - 1)]);
  return interpolateRow(stops, 3, fraction).slice(0, 3);
}

function drawRelief({box, side, range, bandCount, bands}) {
  const colours = Array.from({length: bandCount}, (_, band) => getReliefColour(band / (bandCount - 1)));
  const palette = new Uint32Array(
    Uint8ClampedArray.from([...colours, UNKNOWN_COLOUR].flatMap(colour => [...colour, 255])).buffer);
  const image = new ImageData(side, side), pixels = new Uint32Array(image.data.buffer), text = atob(bands);
  for (let row = 0; row < side; row++) {
    for (let column = 0; column < side; column++) {
      pixels[(side - 1 - row) * side + column] = palette[text.charCodeAt(row * side + column)];
    }
  }
  const canvas = Object.assign(createElement("canvas"), {width: side, height: side});
  canvas.getContext("2d", {willReadFrequently: true}).putImageData(image, 0, 0);
  L.imageOverlay(canvas.toDataURL(), toBounds(box), {pane: "tilePane", alt: "Relief"}).addTo(map);
  addLegend(`Ground, ${formatMetres(range[0] + altitudeOffset)} to ${formatAltitude(range[1])}`,
    {background: `linear-gradient(90deg, ${RELIEF_COLOURS.map(colour => `rgb(${colour})`)})`, width: "2.6rem"});
  if (text.includes(String.fromCharCode(bandCount))) {
    addLegend("Unknown ground", {background: `rgb(${UNKNOWN_COLOUR})`});
  }
}

function describeZone(zone) {
  return [
    zone.name,
    "floor" in zone && `From ${formatAltitude(zone.floor)}`,
    "ceiling" in zone && `Up to ${formatAltitude(zone.ceiling)}`,
    zone.startTime > 0 && `Active from ${formatTime(zone.startTime)}`,
    zone.endTime > 0 && `Active until ${formatTime(zone.endTime)}`,
    zone.motion && "Moving",
  ].filter(Boolean).join("\n");
}

const getZoneRing = ({outline, position: [x, y]}) => outline.map(([dx, dy]) => L.latLng(y + dy, x + dx));

function drawZones() {
  const layers = data.map.zones.map(zone => {
    const {legend, ...style} = ZONE_STYLES[zone.kind ?? ("floor" in zone || "ceiling" in zone ? "limited" : "zone")];
    if (legend) addLegend(legend, {
      border: `2px ${style.dashArray ? "dashed" : "solid"} ${style.color}`,
      background: style.fill === false ? "" : `${style.color}44`,
    });
    zone.position = zone.center;
    zone.isActive = true;
    zone.style = {weight: 1.2, ...style};
    // An unfilled fence must not hide the tooltips of the zones in it.
    const options = {...zone.style, zone, interactive: style.fill !== false};
    return zone.layer = zone.outline ? L.polygon(getZoneRing(zone), options)
      : L.circle(toLatLng(zone.center), {...options, radius: zone.radius});
  });
  L.featureGroup(layers)
    .bindTooltip(layer => createElement("span", describeZone(layer.options.zone)), {sticky: true})
    .addTo(map);
}

function computeZonePosition({center: [x, y], motion}, time) {
  if (!motion) return [x, y];
  const age = time - motion.epoch, period = motion.knots?.at(-1)[2];
  const [dx, dy] = motion.knots ? interpolateRow(motion.knots, 2, (age % period + period) % period)
    : motion.velocity.map(speed => speed * age);
  return [x + dx, y + dy];
}

function moveZones(time) {
  for (const zone of dynamicZones) {
    zone.position = computeZonePosition(zone, time);
    zone.isActive = !(time < zone.startTime || time > zone.endTime);
    if (zone.outline) zone.layer.setLatLngs(getZoneRing(zone));
    else zone.layer.setLatLng(toLatLng(zone.position));
    zone.layer.setStyle({opacity: zone.isActive ? 1 : 0.3, fill: zone.isActive && zone.style.fill !== false});
  }
}

function drawSurroundings() {
  const {radars, region, area, markers, omittedZoneCount} = data.map, interactive = false;
  if (region) {
    const [x, y] = region, extent = 1e7;
    L.polygon([toRing([x - extent, y - extent, x + extent, y + extent]), toRing(region)],
      {stroke: false, color: "#333", fillOpacity: 0.7, interactive}).addTo(map);
    addLegend("Beyond the mapped area", {background: "#333333b3"});
  }
  if (area) {
    L.rectangle(toBounds(area), {color: "#333", weight: 1.5, dashArray: "2 4", fill: false, interactive}).addTo(map);
    addLineLegend("Edge of the flight area", "2px dotted #333");
  }
  for (const {x, y, range} of radars) {
    L.circle([y, x], {radius: range, color: "#5b3fa8", weight: 1.5, dashArray: "8 5", fillOpacity: 0.06, interactive}).addTo(map);
    addLegend("Radar range", {border: "2px dashed #5b3fa8"});
  }
  markers.push(...radars.map(({x, y}) => ["Radar", x, y]));
  for (const [, ...position] of markers) {
    L.circleMarker(toLatLng(position), {radius: 5, color: "#111", weight: 2, fillColor: "#fff", fillOpacity: 1, interactive}).addTo(map);
  }
  if (omittedZoneCount) addLegend(`${omittedZoneCount} more distant zones were checked but are not drawn`, {});
  if (dynamicZones.length) addLegend("Zones are drawn at the selected time, and faintly while inactive", {display: "none"});
}

// A line's weight is in pixels, and the corridor's width in metres.
function scaleCorridor() {
  const pixelsPerMetre = L.CRS.Simple.scale(map.getZoom());
  for (const line of corridorLines) {
    const weight = line.options.width * pixelsPerMetre;
    line.setStyle({weight, stroke: weight > 3});
  }
}

function drawRoutes(shownRoute) {
  const interactive = false;
  routeLayers.clearLayers();
  corridorLines = (shownRoute.corridor ?? []).map(({width, axes}) =>
    L.polyline(axes.map(axis => axis.map(toLatLng)),
      {color: ROUTE_COLOUR, opacity: 0.16, stroke: false, width, interactive}).addTo(routeLayers));
  for (const route of data.routes.filter(route => route !== shownRoute)) {
    L.polyline(route.points.map(toLatLng), {color: "#555", weight: 1.5, dashArray: "5 5", interactive}).addTo(routeLayers);
  }
  L.polyline(shownRoute.points.map(toLatLng), {color: ROUTE_COLOUR, weight: 2, interactive}).addTo(routeLayers);
  addLineLegend("Route shown", `2px solid ${ROUTE_COLOUR}`);
  if (data.routes.length > 1) addLineLegend("The other route", "2px dashed #555");
  if (corridorLines.length) addLegend("Where the autopilot may fly", {background: `${ROUTE_COLOUR}29`});
  if (shownRoute.minimum) {
    L.circleMarker(toLatLng(interpolateRow(shownRoute.points, 3, shownRoute.minimum.time)),
      {radius: 9, color: MINIMUM_COLOUR, fill: false, interactive}).addTo(routeLayers);
    addDotLegend("Least clearance", {border: `2px solid ${MINIMUM_COLOUR}`});
  }
  addDotLegend("Vehicle", {background: "#111"});
  vehicle.addTo(routeLayers);
  scaleCorridor();
}

// Highlights the legs of `route` within `span`, the zones named `zone` and `point`, and fits the view.
function drawSelection(route, {span, zone: zoneName, point}) {
  const style = {color: "#ffbf00", weight: 14, opacity: 0.8, fill: false, interactive: false};
  const bounds = L.latLngBounds([]);
  selectionLayers.clearLayers();
  if (span) {
    const [start, end] = span.map(time => interpolateRow(route.points, 3, time));
    const points = [start, ...route.points.filter(row => row[3] > span[0] && row[3] < span[1]), end];
    bounds.extend(L.polyline(points.map(toLatLng), style).addTo(selectionLayers).bringToBack().getBounds());
  }
  if (point) bounds.extend(L.circleMarker(toLatLng(point), {...style, weight: 4, radius: 14}).addTo(selectionLayers).getLatLng());
  for (const zone of data.map.zones) {
    zone.isSelected = zone.name === zoneName;
    if (!zone.isSelected) continue;
    const outline = zone.outline ? L.polygon(getZoneRing(zone), style)
      : L.circle(toLatLng(zone.position), {...style, radius: zone.radius});
    outline.addTo(selectionLayers).bringToBack();
    // A zone that is larger than the mission would make its leg too small to see.
    if (toBounds(data.map.view).pad(0.5).contains(outline.getBounds())) bounds.extend(outline.getBounds());
  }
  if (bounds.isValid()) map.fitBounds(bounds, {padding: [45, 45], maxZoom: 2, animate: false});
}

function createMap() {
  showWholeRoute();
  map.attributionControl.setPrefix("Leaflet");
  L.control.scale({imperial: false}).addTo(map);
  configureGestures();
  if (data.map.relief) drawRelief(data.map.relief);
  drawZones();
  drawSurroundings();
  routeLayers.addTo(map);
  selectionLayers.addTo(map);
  map.on("zoomend", scaleCorridor);
}

