function renderSamples({ model, el }) {
  const stopDrawing = render({ model, el });

  function showValue() {
    const list = el.querySelector("select");
    if (!list) return; // A module that loaded late gets its HTML afterwards.
    list.value = model.get("value");
    if (list.selectedIndex < 0) list.value = "";
  }

  el.addEventListener("change", ({ target: { value } }) => value && model.send({ action: "open", value }));
  model.on("change:value change:html", showValue);
  showValue();
  return () => {
    model.off("change:value change:html", showValue);
    stopDrawing();
  };
}

// A widget cannot reach its notebook. The extension of `moe-inspector lab` hears this event, and writes the metadata.
function renderViewButton({ model, el }) {
  const stopDrawing = render({ model, el });
  const tell = () => document.dispatchEvent(new CustomEvent("moe-inspector:view", { detail: model.get("kept") }));
  el.addEventListener("keydown", ({ key }) => key === "Escape" && el.querySelector("[aria-expanded=true]")?.click());
  model.on("change:kept", tell);
  tell();
  return () => {
    model.off("change:kept", tell);
    stopDrawing();
  };
}
