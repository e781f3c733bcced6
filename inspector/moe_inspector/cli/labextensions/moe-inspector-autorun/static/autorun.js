// A JupyterLab extension that runs the inspector notebook, provided that its cells are the ones we ship.
// JupyterLab asks only `init` and `get` of a prebuilt extension, so this one needs no bundler.
(() => {
  const NAME = "moe-inspector-autorun";
  let sharedPackages;

  async function importShared(name) {
    const [provider] = Object.values(sharedPackages[name]);
    return (await provider.get())();
  }

  function holdsOnly(notebook, cells) {
    const present = notebook.widgets
      .map(({ model }) => [model.type, model.sharedModel.getSource()])
      .filter(([, source]) => source.trim());
    return JSON.stringify(present) === JSON.stringify(cells);
  }

  async function openAndRun(app) {
    const { path, cells } = JSON.parse(document.getElementById("jupyter-config-data").textContent).moeInspector;
    const { NotebookActions } = await importShared("@jupyterlab/notebook");
    await app.restored;
    const { content, context, sessionContext } = await app.commands.execute("docmanager:open", { path });
    await context.ready;
    await sessionContext.ready;
    const kernel = sessionContext.session?.kernel;
    if (!kernel) return;
    await kernel.info;

    // After a reload of the page, the saved output is still live and keeps the user's selection.
    const isLive = localStorage.getItem(NAME) === kernel.id && content.widgets.some(({ model }) => model.outputs?.length);
    if (isLive || !holdsOnly(content, cells)) return;
    localStorage.setItem(NAME, kernel.id);
    app.shell.collapseLeft();
    await NotebookActions.runCells(content, content.widgets, sessionContext);
  }

  // `activate` may not wait for the result: JupyterLab restores its layout only once every plugin is active.
  const plugin = { id: `${NAME}:plugin`, autoStart: true, activate: (app) => void openAndRun(app) };

  (globalThis._JUPYTERLAB ??= {})[NAME] = {
    init: (scope) => void (sharedPackages = scope),
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
