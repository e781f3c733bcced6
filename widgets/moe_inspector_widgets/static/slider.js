function render({ model, el }) {
  el.innerHTML = '<label><span></span><input type="range"></label><span aria-hidden="true"></span>';
  const [name, reading] = el.querySelectorAll("span");
  const input = el.querySelector("input");

  function draw() {
    name.textContent = model.get("label");
    input.max = model.get("readings").length - 1;
    input.value = model.get("value");
    reading.textContent = input.ariaValueText = model.get("readings")[input.value];
  }

  input.addEventListener("input", () => {
    model.set("value", input.valueAsNumber);
    model.save_changes();
  });
  model.on("change", draw);
  draw();
  return () => model.off("change", draw);
}
