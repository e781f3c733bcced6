// One copy of plotly.js serves the whole page. The first plot asks its kernel for it.
const library = (globalThis[Symbol.for("moe-inspector.library")] ??= { requests: 0, failures: 0, waiting: new Set() });
const ECHO_MS = 2000;
const MOST_FAILURES = 3;

// Fetches the library through this plot's kernel. `changed` hears when it is there, or when loading it has been given up.
function libraryLoader(model, changed) {
  let timer;

  function request() {
    library.requests += 1;
    model.send({ type: "library" });
  }

  // The library is 5 MB, so it is not asked for again just because the kernel is busy. A kernel answers in order:
  // if an echo comes back and the library has not, the request was lost, or its kernel has died.
  function sendEcho() {
    if (library.Plotly || hasGivenUp()) return stop();
    if (!library.isImporting) model.send({ type: "echo", after: library.requests });
  }

  async function receive(message, buffers) {
    if (library.Plotly || library.isImporting || hasGivenUp()) return;
    if (message.type === "echo" && message.after === library.requests) request();
    if (message.type !== "library") return;
    library.isImporting = true;
    const url = URL.createObjectURL(new Blob([buffers[0]], { type: "text/javascript" }));
    await import(url).then(
      () => (library.Plotly = globalThis.Plotly),
      () => {},
    );
    URL.revokeObjectURL(url);
    library.isImporting = false;
    if (!library.Plotly) library.failures += 1;
    tellAll();
  }

  const hasGivenUp = () => library.failures >= MOST_FAILURES;
  const tellAll = () => [...library.waiting].forEach((tell) => tell());

  function start() {
    library.waiting.add(changed);
    if (!library.requests) request();
    timer ??= setInterval(sendEcho, ECHO_MS);
  }

  function stop() {
    timer = void clearInterval(timer);
  }

  function tryAgain() {
    library.failures = 0;
    request();
    tellAll();
  }

  function close() {
    stop();
    library.waiting.delete(changed);
    model.off("msg:custom", receive);
  }

  model.on("msg:custom", receive);
  return { start, hasGivenUp, tryAgain, close };
}
