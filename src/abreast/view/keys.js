// Runs in the viewer's page. It takes the driving keys from viser's camera, shows them, and tells the server
// which are held by way of a hidden text field. AXES has the keys and a label for each axis of the command.
if (!window.abreastKeys) {
  window.abreastKeys = true;
  const SHORTEST_PRESS = 200; // In ms. Viser drops changes that follow each other too closely.
  const caps = new Map();
  const held = new Map();

  const panel = document.createElement("div");
  panel.id = "abreast-keys";
  panel.style.cssText = `position: fixed; left: 12px; bottom: 12px; z-index: 5; padding: 8px 12px;
    border-radius: 8px; background: #000a; color: white; font: 13px/28px sans-serif; user-select: none`;
  for (const [keys, label] of [...AXES, [["Space"], "stop"]]) {
    const line = panel.appendChild(document.createElement("div"));
    for (const key of keys) {
      const cap = line.appendChild(document.createElement("kbd"));
      cap.textContent = key;
      cap.style.cssText = `margin-right: 4px; padding: 3px 8px; border: 1px solid; border-radius: 4px;
        cursor: pointer; touch-action: none`;
      cap.onpointerdown = () => press(key);
      cap.onpointerup = cap.onpointerleave = () => release(key);
      caps.set(key, cap);
    }
    line.append(` ${label}`);
  }
  document.body.append(panel);

  const style = document.head.appendChild(document.createElement("style"));
  style.textContent = `div:has(> div > div > p > label[for="${FIELD}"]) { display: none }`;

  function report() {
    for (const [key, cap] of caps) cap.style.background = held.has(key) ? "#228be6" : "";
    const field = document.querySelector(`label[for="${FIELD}"]`)?.closest("div:has(input)").querySelector("input");
    if (!field) return;
    // React notices only a value that is set in the browser's own way.
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(field, [...held.keys()].join(" "));
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function press(key) {
    held.set(key, performance.now());
    report();
  }

  function release(key) {
    const since = held.get(key);
    if (since === undefined) return;
    setTimeout(() => {
      if (held.get(key) === since) held.delete(key);
      report();
    }, since + SHORTEST_PRESS - performance.now());
  }

  function onKey(event) {
    const key = event.code.replace("Key", "");
    if (!caps.has(key)) return;
    if (event.type === "keyup") release(key);
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest?.("[role=dialog]")) return;
    event.stopImmediatePropagation();
    event.preventDefault();
    if (event.type === "keydown" && !event.repeat) press(key);
  }

  window.addEventListener("keydown", onKey, true);
  window.addEventListener("keyup", onKey, true);
  window.addEventListener("blur", () => [...held.keys()].forEach(release));

  // A number field would turn "-0" into "0" before the rest of "-0.3" is typed. So it hears only of the rest.
  window.addEventListener(
    "input",
    (event) => {
      if (event.target.inputMode === "decimal" && /^-0*\.?0*$/.test(event.target.value)) event.stopPropagation();
    },
    true,
  );
}
