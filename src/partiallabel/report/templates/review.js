"use strict";
const part = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const [PAGE, MOST_BUTTONS] = [50, 200];
let state = null;
let row = null;
let busy = false;
let listed = PAGE;
let ticked = null; // The row's ticked tags, or the classes of a set that is being chosen.
let keyed = new Map(); // From a digit to the class that it decides, or the tag that it toggles.

// A tab undoes only what it did itself, and remembers that through a reload.
const steps = () => JSON.parse(sessionStorage.getItem(state.token) ?? "[]");
const remember = (list) => sessionStorage.setItem(state.token, JSON.stringify(list.slice(-500)));
const isDecided = () => row !== null && row.decision !== null;
const noun = () => (state.tags ? "tag" : "class");
const spelt = (label) => (label === state.skip ? "skipped" : label || "no tag");

// The second half of a double click or tap would land on a row that nobody has seen.
const once = (action) => (event) => {
  if (event.detail > 1) return;
  if (event.detail) {
    part("controls").disabled = true;
    setTimeout(() => (part("controls").disabled = false), 350);
  }
  action();
};

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
const isNamed = (text) => (name) => fold(name) === fold(text);
const names = () => (state.audit ? state.classes : [...state.classes, ...state.groups]);
const typed = () => part("name").value.trim();
// In `cat|d`, it is the last name that is being typed.
const pieces = () => (state.audit || state.tags || names().some(isNamed(typed())) ? [typed()] : typed().split("|"));

function containing(text) {
  const words = fold(text).split(/\s+/);
  const exact = names().filter(isNamed(text));
  return [...new Set([...exact, ...names().filter((name) => words.every((word) => fold(name).includes(word)))])];
}

// A digit never stands for a place in the list where it could be part of a name. A tick is
// seen before it is saved, so for tags that holds only of numbers, and of names that are searched for.
function digitKeys(labels) {
  const numeric = !state.tags ? /\d/ : state.classes.length > 9 ? /^\d/ : /^\d+$/;
  if (state.classes.some((name) => numeric.test(name))) {
    const alone = (name) => /^\d$/.test(name) && !state.classes.some((other) => other !== name && other.includes(name));
    return state.classes.filter(alone).map((name) => [name, name]);
  }
  return typed() || (labels.length > 9 && !state.tags) ? [] : labels.slice(0, 9).map((name, index) => [String(index + 1), name]);
}

function choose(label, isNew = false) {
  if (!ticked) return decide(label, isNew);
  ticked = ticked.includes(label) ? ticked.filter((name) => name !== label) : [...ticked, label];
  part("name").value = "";
  if (state.tags) document.activeElement.blur(); // Digits are keys again, and Enter saves the ticks.
  listOptions();
}

function checkbox(label) {
  const box = element("input", { type: "checkbox", value: label, checked: ticked.includes(label) });
  box.onchange = () => {
    choose(label);
    // The list is drawn anew, and the Tab key must go on from here.
    [...part("options").querySelectorAll("input")].find(({ value }) => value === label)?.focus({ preventScroll: true });
  };
  const line = element("label", { className: "option" });
  line.append(box);
  return line;
}

function option(label) {
  const entry = row.options.find((one) => one.label === label);
  const onclick = ticked ? () => choose(label) : once(() => choose(label));
  const button = state.tags ? checkbox(label) : element("button", { className: "option", onclick });
  if (ticked && !state.tags) button.ariaPressed = String(ticked.includes(label));
  button.classList.toggle("brief", state.tags && !entry && state.classes.length > 9);
  const name = element("span");
  name.append(element("b", { textContent: label }));
  if (entry?.present) name.append(" ", element("span", { className: "tag", textContent: "present label" }));
  if (label === row.decision && !state.tags) name.append(" ", element("span", { className: "tag", textContent: "decided" }));
  const key = [...keyed].find(([digit, name]) => name === label && digit !== label)?.[0];
  button.append(element(key ? "kbd" : "span", { textContent: key ?? "" }), name);
  if (!entry) return button;
  const facts = entry.suggested ? ["suggested"] : [];
  if (entry.asked !== null) facts.push(entry.asked ? `ticked by ${entry.votes} of ${entry.asked}` : "nobody was asked");
  else if (entry.votes) facts.push(`${entry.votes} ${entry.votes === 1 ? "vote" : "votes"}`);
  else facts.push(entry.candidate ? "candidate" : entry.votes === 0 ? "no vote" : "not a candidate");
  if (entry.voters.length) facts.push(entry.voters.join(", "));
  const share = `${Math.round(100 * entry.probability)}%`;
  button.style.setProperty("--share", share);
  button.append(
    element("span", { textContent: share }),
    element("span", { className: "soft", textContent: facts.join(" · ") }),
  );
  return button;
}

function listOptions() {
  const wanted = pieces().at(-1).trim();
  let labels = row?.options.map(({ label }) => label) ?? [];
  if (row && (state.audit || state.tags || state.classes.length <= 9)) labels = [...new Set([...labels, ...state.classes])];
  if (row && wanted) labels = containing(wanted);
  const shown = [...new Set([...labels.slice(0, MOST_BUTTONS), ...((!wanted && ticked) || [])])];
  keyed = new Map(row ? digitKeys(shown) : []);
  const soft = (textContent) => element("p", { className: "soft", textContent });
  const list = part("options");
  list.replaceChildren(...shown.map(option));
  list.classList.toggle("all", state.audit && !state.tags && labels.length > 9);
  if (ticked && !state.tags) list.prepend(soft("Tick each class that it could be, and then save."));
  if (row && !labels.length) list.append(soft(`No ${noun()} has “${wanted}” in its name.`));
  if (labels.length > shown.length) list.append(soft(`Type to find the other ${labels.length - shown.length}.`));
  if (!wanted && row?.candidates.some((name) => !shown.includes(name))) list.append(soft(`Candidates: ${row.candidates.join(", ")}`));
  part("add").hidden = !row || !wanted || pieces().length > 1 || names().some(isNamed(wanted)) || (state.tags && state.audit);
  part("add").textContent = `Add the new ${noun()} “${wanted}”`;
  part("several").ariaPressed = String(Boolean(ticked));
  part("set").hidden = !ticked;
  part("set").disabled = !state.tags && !ticked?.length;
  part("set").textContent = `Save: ${state.tags ? ticked?.join(", ") || "no tag" : ticked?.join(" or ") || "…"}`;
  if (state.tags) part("set").append(" ", element("kbd", { textContent: "Enter" }));
}

// Enter takes the one class that the text fits. A new class is never made by accident.
function submit() {
  if (!typed()) return ticked && part("set").click();
  const chosen = [];
  for (const text of pieces().filter(fold)) {
    const matches = containing(text);
    if (!matches.length && fold(text) === "none of these") return part("none").click();
    const remedy = part("add").hidden && state.tags ? "" : ` To make it one, click Add the new ${noun()}.`;
    if (!matches.length) return complain(`“${text}” is not one of the ${state.tags ? "tags" : "classes"}.${remedy}`);
    if (matches.length > 1 && !isNamed(text)(matches[0])) {
      return complain(`“${text}” could be ${matches.slice(0, 3).join(", ")}${matches.length > 3 ? " …" : "."} Type more, or click one.`);
    }
    chosen.push(matches.includes(text) ? text : matches[0]);
  }
  complain();
  if (chosen.length > 1) decide(JSON.stringify(chosen));
  else if (chosen.length) choose(chosen[0]);
}

async function zoom() {
  const { id, image } = row;
  part("large").src = image;
  part("frame").className = "";
  part("zoom").showModal();
  const larger = await ask(`/zoom?${new URLSearchParams({ id })}`);
  if (larger.image && row?.id === id) part("large").src = larger.image;
}

function example() {
  if (!row) return [element("p", { textContent: "Every row has been seen. The command below uses your decisions." })];
  const [parts, textContent] = [[], row.text ?? row.features];
  if (row.image) {
    const button = element("button", { id: "enlarge", onclick: zoom });
    button.append(
      element("img", { src: row.image, alt: "The image to label" }),
      element("span", { className: "soft", textContent: "Zoom" }),
    );
    parts.push(button);
  }
  if (textContent !== undefined) parts.push(element("div", { className: row.features ? "lines features" : "lines", textContent }));
  return parts.length ? parts : [element("p", { className: "soft", textContent: "There is no example to show." })];
}

function listDecisions() {
  const wanted = part("find").value.trim().toLowerCase();
  const matches = state.decisions
    .map(([id, title, label, earlier]) => ({ id, title, label: spelt(label), isWord: spelt(label) !== label, earlier }))
    .filter(({ title, label }) => `${title}\n${label}`.toLowerCase().includes(wanted))
    .reverse();
  part("decisions").replaceChildren(...matches.slice(0, listed).map((entry) => {
    const line = element("tr");
    line.insertCell().textContent = entry.title;
    const cell = line.insertCell();
    cell.append(element(entry.isWord ? "i" : "span", { textContent: entry.label }));
    if (entry.earlier) cell.append(" ", element("span", { className: "tag", textContent: "earlier round" }));
    const change = { textContent: "Change", ariaLabel: `Change ${entry.title}`, onclick: once(() => openRow(entry.id)) };
    Object.assign(line.insertCell(), { className: "number" }).append(element("button", change));
    return line;
  }));
  if (!matches.length) part("decisions").insertRow().insertCell().textContent = "Nothing matches.";
  part("more").hidden = matches.length <= listed;
}

function show(next) {
  const [first, before, ticksBefore] = [next.token !== state?.token, row?.id, String(row?.ticked)];
  state = next;
  row = state.row;
  const done = state.decided + state.skipped;
  part("progress").textContent =
    `${state.decided} decided · ${state.skipped} skipped · ${state.left.toLocaleString()} left` +
    (state.audit ? ` of ${(done + state.left).toLocaleString()}` : ", least sure first");
  Object.assign(part("meter"), { max: done + state.left || 1, value: done, hidden: !state.audit });
  part("kind").textContent = state.audit ? "audit" : "review";
  const question = state.tags ? "Which tags does this have?" : "Which class is this?";
  part("question").textContent = state.audit ? `Audit: ${question.toLowerCase()}` : question;
  part("name").placeholder = state.tags ? "Find a tag" : "Any class, or a new one";
  part("name").ariaLabel = `Type a ${noun()}`;
  part("take").hidden = state.tags;
  part("none").textContent = state.tags ? "No tag" : "None of these";
  part("find").placeholder = `Find an id or a ${noun()}`;
  part("purpose").hidden = !state.audit;
  document.title = `${state.audit ? "Audit" : "Review"} · partiallabel`;
  part("notes").replaceChildren(...state.notes.map((textContent) => element("p", { className: "warning", textContent })));
  part("file").textContent = state.command || state.file;
  part("id").textContent = row ? row.title : "Done";
  part("decision").textContent = !isDecided() ? "" : row.decision === state.skip ? "was skipped" : `was decided as ${spelt(row.decision)}`;
  part("other").hidden = part("skip").hidden = part("none").hidden = !row;
  part("several").hidden = !row || state.audit || state.tags;
  part("clear").hidden = part("back").hidden = !isDecided();
  part("history").hidden = !state.decisions.length;
  listDecisions();
  if (first || row?.id !== before || "saved" in next || String(row?.ticked) !== ticksBefore) {
    part("example").replaceChildren(...example());
    part("example").scrollTop = 0;
    part("name").value = "";
    part("name").blur(); // So that digits are keys again, and a phone's keyboard leaves.
    ticked = row?.ticked ?? null;
    if (part("workbench").getBoundingClientRect().top < 0) scrollTo(0, 0);
  }
  listOptions();
}

function complain(text) {
  part("error").hidden = !text;
  part("error").textContent = text ?? "";
}

async function ask(path, body) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) });
    return await response.json();
  } catch {
    return { error: "That was not saved: the review command has stopped. Start it again, and go on here." };
  }
}

// The page moves on only once the server says that the decision is on disk.
async function send(path, body) {
  if (busy) return {};
  busy = true;
  const answer = await ask(path, body);
  busy = false;
  complain(answer.error);
  part("saved").textContent = "";
  if (answer.classes) show(answer);
  return answer;
}

const openRow = (id) => send(`/state?${new URLSearchParams({ id })}`);

async function decide(label, isNew = false) {
  if (!row) return {};
  const { id, title, decision: was } = row;
  const answer = await send("/decide", { id, label, was, new: isNew, token: state.token, stay: isDecided() ? id : null });
  if ("saved" in answer) {
    remember([...steps(), { id, title, label: was, was: answer.saved }]);
    part("saved").textContent = `Saved. ${title}: ${spelt(answer.saved ?? "no decision")}`;
  }
  return answer;
}

async function undo() {
  if (!state || busy) return;
  const [token, step] = [state.token, steps().at(-1)];
  if (!step) return complain("This tab has nothing to undo. Any decision can be changed in the list below.");
  const answer = await send("/decide", { ...step, new: true, token, then: step.id });
  if ("saved" in answer) part("saved").textContent = `Undone for ${step.title}.`;
  // A step that was overtaken elsewhere is dropped. One that merely failed can be tried again.
  const now = answer.decisions?.find(([id]) => id === step.id)?.[2] ?? null;
  if (answer.token === token && ("saved" in answer || now !== step.was)) remember(steps().slice(0, -1));
}

part("skip").onclick = once(() => decide(state.skip));
part("none").onclick = once(() => decide(state.tags ? "" : "(none of these)"));
part("add").onclick = once(() => choose(typed(), true));
part("set").onclick = once(() => decide(ticked.length > (state.tags ? 0 : 1) ? JSON.stringify(ticked) : (ticked[0] ?? ""), true));
part("several").onclick = () => {
  ticked = ticked ? null : [];
  part("several").blur(); // Enter then saves the set.
  listOptions();
};
part("name").oninput = listOptions;
part("undo").onclick = once(undo);
part("clear").onclick = once(() => decide(null));
part("back").onclick = once(() => send("/state"));
part("find").oninput = listDecisions;
part("more").onclick = () => {
  listed += 10 * PAGE;
  listDecisions();
};
part("large").onclick = (event) => {
  const [frame, image, box] = [part("frame"), part("large"), part("large").getBoundingClientRect()];
  const [x, y] = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  frame.classList.toggle("actual");
  frame.scrollTo(x * image.width - frame.clientWidth / 2, y * image.height - frame.clientHeight / 2);
};
part("other").onsubmit = (event) => {
  event.preventDefault();
  submit();
  if (document.activeElement === part("name")) part("name").select(); // The next name replaces one that failed.
};
// Letters are only ever text, so no word that is typed can skip or undo.
addEventListener("keydown", (event) => {
  if (!state || part("zoom").open || event.altKey || event.isComposing) return;
  const [key, box] = [event.key ?? "", part("name")];
  const held = event.ctrlKey || event.metaKey;
  if (key === "Enter" && event.repeat) return event.preventDefault();
  if (key === "Escape") {
    document.activeElement.blur();
    [box.value, ticked] = ["", state.tags ? ticked : null];
    listOptions();
  }
  if (event.target === part("find") || event.repeat) return;
  if (box.value) return !held && /^\S$/u.test(key) && box.focus();
  if (held ? key === "z" : key === "ArrowLeft") undo();
  else if (held) return;
  else if (key === "ArrowRight") decide(state.skip);
  else if (event.target === box) return;
  else if (key === "Enter" && event.target.tagName !== "BUTTON") submit();
  else if (keyed.has(key)) choose(keyed.get(key));
  else if (key === "/") box.focus();
  else return /^\S$/u.test(key) && box.focus();
  event.preventDefault();
});
send("/state");
