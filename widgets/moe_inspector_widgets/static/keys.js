// While a button or a list of ours has the focus, JupyterLab would take its keys: an arrow would leave the cell, M would
// turn it into Markdown, and D D would delete it. Only Escape and shortcuts such as Ctrl+S stay JupyterLab's.
function keepKeys({ target, key, ctrlKey, metaKey }) {
  const isOurs = key !== "Escape" && !ctrlKey && !metaKey;
  if (target.closest?.(".mi-inspector, .mi-panel")) target.toggleAttribute("data-lm-suppress-shortcuts", isOurs);
}

// Each widget loads this module anew, and the page needs one listener.
addEventListener("keydown", (globalThis[Symbol.for("moe-inspector.keys")] ??= keepKeys), { capture: true });
