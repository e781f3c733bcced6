// JupyterLab asks only `init` and `get` of a prebuilt extension, so this one needs no bundler.
(() => {
  const NAME = "moe-inspector-views";
  const main = new URL("views.js", document.currentScript.src);
  let sharedPackages;

  async function importShared(name) {
    const [provider] = Object.values(sharedPackages[name]);
    return (await provider.get())();
  }

  (globalThis._JUPYTERLAB ??= {})[NAME] = {
    init: (scope) => void (sharedPackages = scope),
    async get() {
      const { activate } = await import(main);
      // `activate` may not be waited for: JupyterLab restores its layout only once every plugin is active.
      const plugin = { id: `${NAME}:plugin`, autoStart: true, activate: (app) => void activate(app, importShared) };
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
