// What is written to the file of a notebook that keeps a view.
import { VIEW_KEY, askForInspector, isInspector, widgetIn, withoutWidget } from "./cells.js";

const NO_REPORT = { "text/plain": "Inspector is live. Run the notebook to use it." };
// For each inspector's widget, its present report as a page, and how many reports it had shown by then.
const reports = new Map();

// Until the view has opened, which on another machine it may never do, the file keeps the report that it came with.
export function keepReport(from, to, isTrusted) {
  const report = reports.get(widgetIn(from)) ?? { data: from.data, isForeign: !isTrusted };
  reports.set(widgetIn(to), { ...report, number: null });
}

export async function refreshReport(panel, cell, widget, number) {
  if (reports.get(widget)?.number === number) return;
  const report = { number, data: NO_REPORT };
  reports.set(widget, report);
  const { output } = await askForInspector(panel, cell).catch(() => ({}));
  if (output) report.data = output.data;
}

// A saved widget is dead with its kernel. The file gets the report on show in its place, which any viewer can draw.
export function saveReportsForWidgets({ model }) {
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
