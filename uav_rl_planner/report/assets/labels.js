// The map's labels. Only those in view that overlap no other are drawn, so zooming reveals more.
const LABEL_HEIGHT = 18, CHARACTER_WIDTH = 7.5, MAX_LABEL_WIDTH = 170, MAX_LABEL_COUNT = 90;
const labelLayers = L.layerGroup();

// Returns a visible [x, y] of `zone`: its middle, or else the point of its edge nearest the centre.
function findZoneAnchor(zone, bounds) {
  const [x, y] = zone.position, [dx, dy] = zone.labelOffset ?? [0, 0];
  if (zone.kind !== "keepIn" && bounds.contains([y + dy, x + dx])) return [x + dx, y + dy];
  const {lng, lat} = bounds.getCenter(), centre = L.point(lng - x, lat - y);
  let nearest = centre.multiplyBy(zone.radius / Math.hypot(centre.x, centre.y) || 0);
  zone.outline?.forEach((vertex, index) => {
    const point = L.LineUtil.closestPointOnSegment(centre, L.point(zone.outline.at(index - 1)), L.point(vertex));
    if (!index || point.distanceTo(centre) < nearest.distanceTo(centre)) nearest = point;
  });
  return [x + nearest.x, y + nearest.y];
}

function drawLabels(route) {
  const bounds = map.getBounds(), size = map.getSize(), boxes = [];
  labelLayers.clearLayers().addTo(map);
  if (route.minimum) {  // No label may hide its marker.
    const {x, y} = map.latLngToContainerPoint(toLatLng(interpolateRow(route.points, 3, route.minimum.time)));
    boxes.push(L.bounds([x - 4, y - 4], [x + 4, y + 4]));
  }

  // Draws the label on `position` if `mayCover` it, or else beside it; returns whether it fitted.
  function addLabel(text, position, className, mayCover = false) {
    if (boxes.length >= MAX_LABEL_COUNT || !bounds.contains(toLatLng(position))) return false;
    const point = map.latLngToContainerPoint(toLatLng(position));
    const width = Math.min(text.length * CHARACTER_WIDTH + 8, MAX_LABEL_WIDTH);
    const offsets = [-LABEL_HEIGHT - 5, 5].flatMap(dy => [[5, dy], [-width - 5, dy]]);
    if (mayCover) offsets.unshift([-width / 2, -LABEL_HEIGHT / 2]);
    const candidates = offsets.map(([dx, dy]) => {
      const corner = L.point(Math.min(Math.max(point.x + dx, 0), size.x - width), point.y + dy);
      return L.bounds(corner, corner.add([width, LABEL_HEIGHT]));
    });
    const isFree = box => box.min.y >= 0 && box.max.y <= size.y && !boxes.some(other => other.overlaps(box));
    const box = candidates.find(isFree) ?? (className.includes("selected") && candidates[0]);
    if (!box) return false;
    boxes.push(box);
    const icon = L.divIcon({
      html: createElement("span", text), className: `label ${className}`, iconSize: [0, 0], iconAnchor: point.subtract(box.min),
    });
    L.marker(toLatLng(position), {icon, interactive: false, keyboard: false}).addTo(labelLayers);
    return true;
  }

  function addZoneLabels(zones, className, maxCount) {
    const pixelsPerMetre = L.CRS.Simple.scale(map.getZoom());
    for (const zone of zones) {
      if (boxes.length >= maxCount) return;
      if (zone.kind === "heightLimit" && !zone.isSelected) continue;
      const isLarge = zone.radius * pixelsPerMetre > LABEL_HEIGHT;
      addLabel(zone.isActive ? zone.name : `${zone.name} (inactive)`, findZoneAnchor(zone, bounds), className, isLarge);
    }
  }

  addZoneLabels(data.map.zones.filter(zone => zone.isSelected), "zone-label selected", MAX_LABEL_COUNT);
  for (const [name, ...position] of data.map.markers) addLabel(name, position, "marker-label");
  // A third of the labels at most, so that many zones cannot displace every item number.
  addZoneLabels(data.map.zones.filter(zone => !zone.isSelected), "zone-label", boxes.length + MAX_LABEL_COUNT / 3);
  const items = (route.items ?? []).filter(([, , x, y]) => bounds.contains([y, x]));
  const stride = Math.ceil(items.length / MAX_LABEL_COUNT);  // Spreads the labels over the view.
  items.forEach(([number, inputNumber, ...position], index) => {
    const origin = route === data.routes[0] || inputNumber === number ? ""
      : inputNumber === null ? " (new)" : ` (was ${inputNumber})`;
    const isLabelled = index % stride === 0 && addLabel(`${number}${origin}`, position, "item-label");
    if (isLabelled || stride === 1) {
      L.circleMarker(toLatLng(position), {radius: 3, stroke: false, color: ROUTE_COLOUR, fillOpacity: 1, interactive: false})
        .addTo(labelLayers);
    }
  });
}

