// A JupyterLab extension that keeps each inspector's view with its notebook, and shows it again.
import { VIEW_KEY, cellThatShows, inspectorIn, keep, showsSeveral } from "./cells.js";
import { refreshReport, saveOverOtherViews, saveReportsForWidgets } from "./saving.js";
import { DEAD, GAVE_UP, WAKING, runByUser, wakeInEachKernel } from "./waking.js";

const STYLE = `
  .${WAKING} .jp-OutputArea-child:not(:has(.mi-inspector)) { display: none; }
  :is(.${WAKING}, .${DEAD}) .jp-OutputArea-child { opacity: 0.4; pointer-events: none; }
  .${WAKING} .jp-Cell-outputArea::before { content: "Opening the inspector…"; display: block; padding: 8px; }
  .${DEAD} .jp-Cell-outputArea::before { content: "${GAVE_UP}"; display: block; padding: 8px; }
  .jp-OutputArea-output > .mi-inspector { padding-left: 8px; }
  .jp-OutputArea-child:has(.mi-inspector) > .jp-OutputPrompt,
  .jp-OutputArea:has(.mi-inspector) > .jp-OutputArea-promptOverlay { display: none; }`;

export async function activate(app, importShared) {
  const { INotebookTracker, NotebookActions } = await importShared("@jupyterlab/notebook");
  const { Notification } = await importShared("@jupyterlab/apputils");
  const { JSONExt } = await importShared("@lumino/coreutils");
  const notebooks = await app.resolveRequiredService(INotebookTracker);
  document.head.append(Object.assign(document.createElement("style"), { textContent: STYLE }));

  function watch(panel) {
    wakeInEachKernel(panel, (message) => Notification.error(message, { autoClose: false }));
    saveReportsForWidgets(panel);
    saveOverOtherViews(panel, app.serviceManager.contents, JSONExt.deepEqual);
  }
  notebooks.forEach(watch);
  notebooks.widgetAdded.connect((_, panel) => watch(panel));

  document.addEventListener("moe-inspector:view", ({ detail: { inspector, record, reports } }) =>
    notebooks.forEach((panel) => {
      const cell = record && cellThatShows(panel, inspector);
      if (!cell) return;
      keep(cell, record);
      refreshReport(panel, cell, inspector, reports);
    }),
  );

  NotebookActions.executionScheduled.connect((_, { cell }) => {
    runByUser.add(cell);
    cell.removeClass(WAKING);
    cell.removeClass(DEAD);
  });
  NotebookActions.executed.connect((_, { cell, success }) => {
    runByUser.delete(cell);
    if (cell.model?.type !== "code") return;
    if (showsSeveral(cell) || (success && !inspectorIn(cell))) cell.model.deleteMetadata(VIEW_KEY);
  });

  await app.restored;
  if ((await app.shell.restored).fresh) app.shell.collapseLeft();
}
