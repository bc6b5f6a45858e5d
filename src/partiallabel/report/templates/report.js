"use strict";
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

// A long list shows its first items, and a button that counts the rest. In print it is whole.
for (const list of document.querySelectorAll("[data-first]")) {
  const items = [...list.querySelectorAll("[data-name], :scope > figure")];
  const box = document.querySelector(`[data-filters="${list.id}"]`);
  const more = element("button", { className: "more" });
  const none = element("p", { className: "none", role: "status" });
  let most = Number(list.dataset.first);
  if (items.length <= most + 3) most = Infinity;
  function update() {
    const words = box?.value.toLowerCase().split(/\s+/) ?? [];
    const matches = items.filter((item) => words.every((word) => item.querySelector(".name").textContent.toLowerCase().includes(word)));
    for (const item of items) item.hidden = true;
    for (const [place, item] of matches.entries()) {
      item.hidden = false;
      item.classList.toggle("folded", place >= most);
    }
    Object.assign(more, { hidden: matches.length <= most, textContent: `Show all ${matches.length.toLocaleString()}` });
    Object.assign(none, { hidden: matches.length > 0, textContent: `Nothing matches “${box?.value}”.` });
  }
  more.onclick = () => {
    most = Infinity;
    update();
  };
  box?.addEventListener("input", update);
  list.after(none, more);
  update();
  // The legend shows only as many classes as fit on a phone's screen together with the map.
  while (list.id === "legend" && list.offsetHeight > 170 && most > 1) {
    most = Math.min(most, items.length) - 1;
    update();
  }
}

const kappas = document.getElementById("kappas");
for (const type of ["pointerover", "click"]) {
  kappas?.addEventListener(type, ({ target }) => {
    const cell = target.closest("[data-rows]");
    if (!cell) return;
    const [first, second] = [cell.parentNode.rowIndex, cell.cellIndex].map((row) => kappas.rows[row].cells[0].title);
    const { rows, same } = cell.dataset;
    document.getElementById("pair").textContent = `${first} and ${second}: kappa ${cell.textContent}, and ${same} agreement on their ${rows} shared rows.`;
  });
}

const map = document.getElementById("map");
if (map) {
  const chart = JSON.parse(document.getElementById("chart").textContent);
  const buttons = [...document.querySelectorAll("#legend button")];
  const colour = (item) => chart.colours[only !== null && isVisible(item) ? only : item.class] ?? "#8b919c";
  let only = null;
  let ring;
  let current = null;
  let held = false;
  let width, height; // Asking the map for its size after each new shape would lay the page out each time.
  // Long names would cover the points, and cut short they look alike. The legend has them whole.
  const named = (prototype) => prototype.label.length <= 24;

  const isVisible = (item) => only === null || (item.classes ?? [item.class]).includes(only);
  const place = (item) => [30 + item.x * (width - 60), 28 + item.y * (height - 42)];

  function shape(tag, attributes, item) {
    const node = document.createElementNS(map.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    if (item && !isVisible(item)) node.classList.add("faded");
    return map.appendChild(node);
  }

  function draw() {
    map.replaceChildren();
    [width, height] = [map.clientWidth, map.clientHeight];
    map.setAttribute("viewBox", `0 0 ${width} ${height}`); // For print.
    for (const point of chart.points) {
      const [cx, cy] = place(point);
      shape("circle", { cx, cy, r: 3.4, fill: colour(point), "fill-opacity": 0.7 }, point);
    }
    for (const prototype of chart.prototypes) {
      const [x, y] = place(prototype);
      const r = chart.prototypes.length <= 16 ? 8 : 4;
      const d = `M${x} ${y - r}l${r} ${r}l-${r} ${r}l-${r} -${r}z`;
      shape("path", { d, fill: colour(prototype), stroke: "var(--ink)", "stroke-width": r > 4 ? 1.6 : 0 }, prototype);
      if (only === null ? chart.prototypes.length <= 16 && chart.prototypes.every(named) : isVisible(prototype) && named(prototype)) {
        const name = shape("text", { y: y - 13, "text-anchor": "middle" }, prototype);
        name.textContent = prototype.label;
        const half = name.getComputedTextLength() / 2 + 2;
        name.setAttribute("x", Math.min(Math.max(x, half), width - half));
      }
    }
    for (const point of chart.points.slice(0, chart.doubtful)) {
      const [cx, cy] = place(point);
      shape("circle", { cx, cy, r: 5, class: "doubtful" }, point);
    }
    map.append(...map.querySelectorAll("text"));
    ring = shape("circle", { r: 0, fill: "none", stroke: "var(--ink)", "stroke-width": 2 });
    if (current) inspect(current);
  }

  function nearest(event) {
    const box = map.getBoundingClientRect();
    const distance = (point) => {
      const [x, y] = place(point);
      return Math.hypot(x - event.clientX + box.left, y - event.clientY + box.top);
    };
    return chart.points.filter(isVisible).reduce((a, b) => (distance(a) <= distance(b) ? a : b));
  }

  function inspect(point) {
    current = point;
    const text = point.text ?? point.features ?? "";
    const [cx, cy] = place(point);
    for (const [name, value] of Object.entries({ cx, cy, r: held ? 9 : 7 })) ring.setAttribute(name, value);
    document.getElementById("detail").replaceChildren(
      element("b", { textContent: `${point.label} · ${Math.round(100 * point.confidence)}% sure` }),
      element("p", { className: "lines", textContent: `Id: ${point.id}\nCandidates: ${point.candidates.join(" | ") || "none"}` }),
      element("p", { hidden: !held, textContent: "Held. Click it again, or press Esc, to let go." }),
      point.image ? element("img", { src: point.image, alt: "" }) : "",
      element("div", { hidden: !text, className: "excerpt lines", textContent: held || text.length < 300 ? text : `${text.slice(0, 280)}… (click for all)` }),
    );
  }

  for (const button of buttons) {
    button.addEventListener("click", () => {
      only = only === Number(button.dataset.class) ? null : Number(button.dataset.class);
      for (const other of buttons) other.ariaPressed = String(Number(other.dataset.class) === only);
      draw();
    });
  }
  map.addEventListener("pointermove", (event) => held || inspect(nearest(event)));
  map.addEventListener("click", (event) => {
    const point = nearest(event);
    held = !(held && point === current);
    inspect(point);
  });
  map.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (!step && !(event.key === "Escape" && current)) return;
    event.preventDefault();
    held = Boolean(step);
    const points = chart.points.filter(isVisible);
    const index = points.indexOf(current);
    inspect(step ? points.at(index < 0 ? 0 : (index + step) % points.length) : current);
  });
  new ResizeObserver(draw).observe(map);
  draw();
}
