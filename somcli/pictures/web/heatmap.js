// The table of clusters by features.
import { data, range, sum } from "./data.js";
import { element } from "./dom.js";
import { whole } from "./format.js";
import { clusterLayer } from "./layers.js";
import { keyElement, showLegend } from "./legend.js";
import { onSave } from "./save.js";
import { BASIS, clusterProfiles, rowsIn } from "./statistics.js";
import { scoreCell, scoreLegend, tableCanvas, tableElement } from "./table.js";

const MOST_COLUMNS = 80;

/** Of very many features, those that differ most between clusters, in their own order. */
function tellingFeatures() {
  const most = data.thumbnails ? 8 : MOST_COLUMNS, features = range(data.features.length);
  const strength = features.map((k) => sum(clusterProfiles.map((profile) => Math.abs(profile[k].score) || 0)));
  return features.sort((a, b) => strength[b] - strength[a]).slice(0, most).sort((a, b) => a - b);
}

export function startHeatmap() {
  element("heatmap-section").hidden = !clusterLayer;
  if (!clusterLayer) return;
  const features = tellingFeatures(), heads = ["Cluster", "Rows", "Nodes", ...features.map((k) => data.features[k])];
  const rows = clusterLayer.keys.map((key, at) => [
    { text: key.name, content: keyElement(key) },
    { text: whole(rowsIn(key.nodes)) },
    { text: whole(key.nodes.length) },
    ...features.map((k) => scoreCell(clusterProfiles[at][k])),
  ]);
  const some = features.length < data.featureCount
    ? ` These are the ${features.length} of ${whole(data.featureCount)} features that differ most.` : "";
  const legend = scoreLegend(BASIS + some);
  element("heatmap").append(tableElement(heads, rows));
  showLegend(element("heatmap-legend"), legend);
  onSave("save-heatmap", () => ({ title: "Clusters by features", canvas: tableCanvas(heads, rows), legend }));
}
