// The cells that show an inspector, and the view that each keeps in its metadata.
export const VIEW_KEY = "moe_inspector";
const MARK = "application/vnd.moe-inspector+json";
const REVIVE = '__import__("importlib").import_module("moe_inspector_widgets.reviving").revive()';
const start = JSON.parse(document.getElementById("jupyter-config-data").textContent).moeInspector;

const codeCells = (panel) => panel.content.widgets.filter(({ model }) => model.type === "code");
export const keptIn = (cell) => cell.model.getMetadata(VIEW_KEY);
export const isInspector = (output) => MARK in (output.data ?? {});
const inspectorsIn = (cell) => cell.model.outputs.toJSON().filter(isInspector);
// A cell has room for one view, so one that shows several inspectors is left alone.
export const showsSeveral = (cell) => inspectorsIn(cell).length > 1;
export const inspectorIn = (cell) => (showsSeveral(cell) ? undefined : inspectorsIn(cell)[0]);
export const keepingCells = (panel) => codeCells(panel).filter((cell) => keptIn(cell) !== undefined && !showsSeveral(cell));
export const widgetIn = (output) => output?.data["application/vnd.jupyter.widget-view+json"]?.model_id;
export const cellThatShows = (panel, widget) => codeCells(panel).find((cell) => widgetIn(inspectorIn(cell)) === widget);
export const withoutWidget = ({ "text/html": html, "text/plain": text }) => ({ [MARK]: {}, "text/html": html, "text/plain": text });

export function keep(cell, record) {
  cell.model.setMetadata(VIEW_KEY, { ...record, start: start.id });
}

// The command's source and tab win once: every view that is kept afterwards names this start of the server.
function argumentsFor(panel, cell) {
  const isFirst = panel.context.path === start.path && cell === keepingCells(panel)[0];
  return isFirst && keptIn(cell)?.start !== start.id ? start.arguments : {};
}

// The cell's own code is never run. Its view travels as data, beside code that is always the same.
export async function askForInspector(panel, cell) {
  const request = { code: REVIVE, silent: true, allow_stdin: true, stop_on_error: false };
  const metadata = { cellId: cell.model.id, [VIEW_KEY]: keptIn(cell), moe_inspector_arguments: argumentsFor(panel, cell) };
  const future = panel.sessionContext.session.kernel.requestExecute(request, true, metadata);
  let output;
  future.onIOPub = ({ content }) => {
    if (isInspector(content)) output = { output_type: "display_data", data: content.data, metadata: {} };
  };
  const { content } = await future.done;
  return { output, failure: output ? null : `${content.ename}: ${content.evalue}` };
}
