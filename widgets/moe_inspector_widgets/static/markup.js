// Shows HTML from the kernel. An element with data-action reports its clicks; one with data-copy copies.
async function copy(button) {
  const words = button.textContent;
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Select the text and copy it";
  }
  setTimeout(() => (button.textContent = words), 1500);
}

function render({ model, el }) {
  el.classList.add("mi");

  function draw() {
    const focused = el.contains(document.activeElement) ? { ...document.activeElement.dataset } : null;
    el.innerHTML = model.get("html");
    const same = ({ dataset }) => dataset.action === focused.action && dataset.value === focused.value;
    if (focused) [...el.querySelectorAll("[data-action]")].find(same)?.focus({ preventScroll: true });
  }

  function act(event) {
    const target = event.target.closest("[data-action], [data-copy]");
    if (!target) return;
    if (target.dataset.copy !== undefined) copy(target);
    else model.send({ action: target.dataset.action, value: target.dataset.value ?? "" });
  }

  el.addEventListener("click", (event) => {
    // Dragging over a finding selects its text, and should not also redraw it.
    if (event.target.closest("button") || getSelection().isCollapsed || !el.contains(getSelection().anchorNode)) act(event);
  });
  el.addEventListener("keydown", (event) => {
    if (!["Enter", " "].includes(event.key) || !event.target.matches("[data-action], [data-copy]")) return;
    event.preventDefault();
    event.stopPropagation();
    act(event);
  });
  // Keeps JupyterLab from taking Enter as "edit this cell".
  el.dataset.lmSuppressShortcuts = "true";
  model.on("change:html", draw);
  draw();
  return () => model.off("change:html", draw);
}

export default { render };
