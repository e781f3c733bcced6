// Fills each cell that keeps a view with its inspector, when the page or the kernel is new.
import { askForInspector, inspectorIn, isInspector, keepingCells, keptIn, widgetIn } from "./cells.js";
import { keepReport } from "./saving.js";

// Opening the view may be what kills the kernel.
const MOST_DEATHS = 2;
const DEATHS_COUNT_FOR_MS = 10 * 60 * 1000;
export const GAVE_UP = "The kernel keeps dying, so this inspector was not opened again. Restart the kernel, or run the cell.";
export const DEAD = "mi-dead";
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
  cell.removeClass(DEAD);
  cell.addClass(WAKING);
  // A restart ends the request, and is followed by another.
  const { output, failure } = await askForInspector(panel, cell).catch(() => ({}));
  if (!isSameKernel() || cell.isDisposed) return;
  cell.removeClass(WAKING);
  if (failure) complain(`The inspector did not open. ${failure}`);
  const isWanted = output && !runByUser.has(cell) && keptIn(cell) !== undefined;
  if (isWanted && widgetIn(output) !== widgetIn(inspectorIn(cell))) putIn(panel, cell, output);
}

function giveUp(cell) {
  cell.removeClass(WAKING);
  cell.addClass(DEAD);
}

export async function wakeInEachKernel(panel, complain) {
  const { context, sessionContext } = panel;
  await context.ready;
  keepingCells(panel).forEach((cell) => cell.addClass(WAKING));
  await sessionContext.ready;
  let process;
  let hasDied = false;
  let deaths = [];
  sessionContext.statusChanged.connect((_, status) => (hasDied ||= status === "autorestarting"));
  // Every message names the process that sent it. So this also hears of a restart from another browser tab.
  sessionContext.iopubMessage.connect((_, { header, content }) => {
    if (content.execution_state !== "idle" || header.session === process) return;
    process = header.session;
    // A restart that the user has asked for starts the count again.
    deaths = hasDied ? [...deaths.filter((time) => Date.now() - time < DEATHS_COUNT_FOR_MS), Date.now()] : [];
    hasDied = false;
    const idle = keepingCells(panel).filter((cell) => !runByUser.has(cell));
    if (deaths.length >= MOST_DEATHS) idle.forEach(giveUp);
    else idle.forEach((cell) => wake(panel, cell, () => process === header.session, complain));
  });
  const kernel = sessionContext.session?.kernel;
  if (kernel) kernel.requestKernelInfo().catch(() => {});
  else keepingCells(panel).forEach((cell) => cell.removeClass(WAKING));
}
