// What is written to the file of a notebook that keeps a view.
import { VIEW_KEY, askForInspector, inspectorIn, isInspector, widgetIn, withoutWidget } from "./cells.js";

// For each inspector's widget, its latest report as a page.
const reports = new Map();
// For each inspector's widget, how many reports it had shown when it was last asked for one.
const asked = new Map();
// The notebooks that have got another report since their last save began.
const behind = new WeakSet();

// Until the view has opened, which on another machine it may never do, the file keeps the report that it came with.
export function keepReport(from, to, isTrusted) {
  reports.set(widgetIn(to), reports.get(widgetIn(from)) ?? { data: from.data, isForeign: !isTrusted });
}

export async function refreshReport(panel, cell, widget, number) {
  if (asked.get(widget) === number) return;
  asked.set(widget, number);
  const before = inspectorIn(cell);
  const { output } = await askForInspector(panel, cell).catch(() => ({}));
  if (panel.isDisposed || asked.get(widget) !== number) return;
  // An inspector that is busy has no report to give. It tells of its view again when it is done.
  if (widgetIn(output) !== widget || !output.data["text/html"]) return void asked.delete(widget);
  const isNew = output.data["text/html"] !== (reports.get(widget) ?? before).data["text/html"];
  reports.set(widget, { data: output.data });
  if (!isNew) return;
  behind.add(panel);
  panel.model.dirty = true;
}

// A saved widget is dead with its kernel. The file gets the report on show in its place, which any viewer can draw.
export function saveReportsForWidgets(panel) {
  const { context, model } = panel;
  context.saveState.connect((_, state) => {
    if (state === "started") behind.delete(panel);
    if (state === "completed" && behind.has(panel)) model.dirty = true;
  });
  const toJSON = model.toJSON.bind(model);
  model.toJSON = () => {
    const notebook = toJSON();
    for (const cell of notebook.cells.filter(({ metadata }) => VIEW_KEY in metadata)) {
      cell.outputs &&= cell.outputs.map((output) => {
        if (!isInspector(output)) return output;
        const { data, isForeign } = reports.get(widgetIn(output)) ?? output;
        if (isForeign) cell.metadata = { ...cell.metadata, trusted: false };
        return { ...output, data: withoutWidget(data) };
      });
    }
    return notebook;
  };
}

const without = (object, ...keys) => Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));

function usersWork({ metadata, cells }) {
  const ownOutputs = (cell) => (cell.outputs ?? []).filter((output) => !isInspector(output));
  const hasRun = (cell) => !(VIEW_KEY in cell.metadata) || cell.metadata[VIEW_KEY]?.view;
  return [
    without(metadata, "kernelspec", "language_info"),
    cells.map((cell) => [cell.source, without(cell.metadata, VIEW_KEY, "trusted"), hasRun(cell) ? ownOutputs(cell) : []]),
  ];
}

// Two pages that show one inspector both save its view. That is no conflict, unless the file differs in anything else.
export async function saveOverOtherViews({ context, model }, contents, isEqual) {
  await context.ready;
  let known = usersWork(model.toJSON());
  context.fileChanged.connect(() => (known = usersWork(model.toJSON())));
  // JupyterLab has no public way to settle a conflict. Should this method go, its dialog is simply back.
  const askUser = context._raiseConflict?.bind(context);
  context._raiseConflict = async (onDisk, options) => {
    const { content } = await contents.get(context.path, { type: "notebook", content: true }).catch(() => ({}));
    const isOurs = content?.cells.some((cell) => VIEW_KEY in cell.metadata) && isEqual(usersWork(content), known);
    return isOurs ? contents.save(context.path, options) : askUser(onDisk, options);
  };
}
