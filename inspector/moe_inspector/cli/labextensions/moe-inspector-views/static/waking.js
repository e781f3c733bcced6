// Fills each cell that keeps a view with its inspector, when the page or the kernel is new.
import { askForInspector, inspectorIn, isInspector, keepingCells, keptIn, widgetIn } from "./cells.js";
import { keepReport } from "./saving.js";

// Opening the view may be what kills the kernel.
const MOST_DEATHS = 2;
export const WAKING = "mi-waking";
export const runByUser = new WeakSet();

function putIn(panel, cell, output) {
  const { model } = cell;
  const wasDirty = panel.model.dirty;
  // A widget is drawn only in a trusted cell, and no one else's HTML may gain that trust.
  const stays = (each) => isInspector(each) || (keptIn(cell)?.view && (model.trusted || !each.data));
  const before = model.outputs.toJSON().filter(stays);
  const at = before.findIndex(isInspector);
  if (at >= 0) keepReport(before[at], output, model.trusted);
  const after = before.filter((each) => !isInspector(each));
  after.splice(at < 0 ? after.length : at, 0, output);
  model.outputs.clear();
  model.trusted = true;
  after.forEach((each) => model.outputs.add(each));
  panel.model.dirty = wasDirty;
}

async function wake(panel, cell, isSameKernel, complain) {
  cell.addClass(WAKING);
  // A restart ends the request, and is followed by another.
  const { output, failure } = await askForInspector(panel, cell).catch(() => ({}));
  if (!isSameKernel() || cell.isDisposed) return;
  cell.removeClass(WAKING);
  if (failure) complain(`The inspector did not open. ${failure}`);
  const isWanted = output && !runByUser.has(cell) && keptIn(cell) !== undefined;
  if (isWanted && widgetIn(output) !== widgetIn(inspectorIn(cell))) putIn(panel, cell, output);
}

export async function wakeInEachKernel(panel, complain) {
  const { context, sessionContext } = panel;
  await context.ready;
  keepingCells(panel).forEach((cell) => cell.addClass(WAKING));
  await sessionContext.ready;
  let process;
  let deaths = 0;
  sessionContext.statusChanged.connect((_, status) => (deaths += status === "autorestarting"));
  // Every message names the process that sent it. So this also hears of a restart from another browser tab.
  sessionContext.iopubMessage.connect((_, { header, content }) => {
    if (content.execution_state !== "idle" || header.session === process || deaths >= MOST_DEATHS) return;
    process = header.session;
    const idle = keepingCells(panel).filter((cell) => !runByUser.has(cell));
    idle.forEach((cell) => wake(panel, cell, () => process === header.session, complain));
  });
  const kernel = sessionContext.session?.kernel;
  if (kernel) kernel.requestKernelInfo().catch(() => {});
  else keepingCells(panel).forEach((cell) => cell.removeClass(WAKING));
}
