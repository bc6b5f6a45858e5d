// The review page. Users' text is only ever set as text, and never parsed as HTML.
"use strict";
const part = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const soft = (textContent, tag = "p") => element(tag, { className: "soft", textContent });
const tag = (textContent) => element("span", { className: "tag", textContent });
const counted = (count, one, several = `${one}s`) => `${count.toLocaleString()} ${count === 1 ? one : several}`;
const randomId = () => [...crypto.getRandomValues(new Uint8Array(10))].map((byte) => (256 + byte).toString(16).slice(1)).join("");
const MOST_BUTTONS = 200;
const DISPUTED = "(undecided)"; // The server's label for a row on which two people differ.
const LOOK_MS = 350; // Nobody has seen a new row or grid sooner than this.
const [RENEW_MS, IDLE_MS] = [30_000, 600_000]; // A tab renews its lease, until it has been left alone.

let state = null;
let row = null;
let busy = 0;
let asked = { view: "one" }; // What to show, apart from the filters.
let behind = null; // What was asked for before a row was opened from a list.
let ticked = null; // The row's ticked tags, or the classes of a set that is being chosen.
let keyed = new Map(); // From a digit to the class that it decides, or the tag that it toggles.
const unticked = new Set(); // The ids of the grid's rows that are not to be confirmed.

// ---------- Talking to the server

// The secret leaves the address bar at once. It stays with this tab, and with no other.
if (location.hash) {
  sessionStorage.setItem("secret", location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());
// A tab gets a new id whenever it loads, because a duplicated tab inherits the storage.
const tab = randomId();
let replaces = sessionStorage.getItem("closed") ?? "";
sessionStorage.removeItem("closed");
let person = sessionStorage.getItem("name") ?? "";

async function ask(path, body, keepalive = false) {
  const headers = {
    "Content-Type": "application/json",
    "X-Tab": tab,
    "X-Name": encodeURIComponent(person.toWellFormed?.() ?? person),
    Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("secret") ?? "")}`,
  };
  try {
    const response = await fetch(path, { headers, keepalive, ...(body && { method: "POST", body: JSON.stringify(body) }) });
    return await response.json();
  } catch {
    const what = body ? "Your last action is not saved yet: the" : "The";
    return { error: `${what} review server does not answer. Once “partiallabel review” is running again, try again in this tab.`, isOffline: true };
  }
}

function complain(text) {
  part("error").hidden = !text;
  part("error").textContent = text ?? "";
}

let loads = 0;
let renewal = null;
async function load(next = asked, error = null) {
  const ticket = ++loads;
  busy++;
  await renewal; // It must not overtake the new lease.
  const count = next.view === "grid" ? { count: fitGrid() } : {};
  const answer = await ask(`state?${new URLSearchParams({ ...Object.fromEntries(new FormData(part("filters"))), ...next, ...count, replaces })}`);
  busy--;
  if (ticket !== loads) return;
  if (!answer.error) {
    [asked, replaces] = [next, ""];
    show(answer);
  } else if (state) showSection(state.view);
  complain(answer.error ? `${answer.error}${answer.isOffline || !state ? "" : " Nothing is saved until this is fixed."}` : error);
}

// A tab undoes only what it did itself, and remembers that through a reload.
const steps = () => JSON.parse(sessionStorage.getItem(state.token + state.name) ?? "[]");
const remember = (list) => sessionStorage.setItem(state.token + state.name, JSON.stringify(list.slice(-500)));
let unanswered = null; // If a request got no answer, a repeat has its revision, and so counts once.

// The page moves on only once the server says that the decisions are on disk.
async function save(rows, isNew, message, next) {
  if (busy) return;
  const request = JSON.stringify([state.name, rows]);
  const revision = unanswered?.request === request ? unanswered.revision : randomId();
  busy++;
  const answer = await ask("decide", { rows, revision, new: isNew, token: state.token });
  unanswered = answer.isOffline ? { request, revision } : null;
  part("saved").textContent = answer.error ? "" : `Saved. ${message}`;
  if (answer.isOffline) complain(answer.error);
  else if (answer.error) await load(state.view === "one" && !isDecided() ? { view: "one" } : asked, answer.error);
  else {
    remember([...steps(), { revision, view: state.view, suggestion: state.suggestion }]);
    for (const { id } of rows) unticked.delete(id);
    [row, behind] = [null, null];
    await load(next);
  }
  busy--;
}

const onward = () => behind ?? { view: "one" };

function decide(label, isNew = false) {
  if (!row) return;
  const shown = label === null ? "no decision" : spelt(label);
  save([{ id: row.id, label, was: row.decision }], isNew, `${row.title}: ${shown}`, onward());
}

// A row that has a decision keeps it.
function moveOn() {
  if (!isDecided()) return decide(state.skip);
  const next = onward();
  behind = null;
  if (!busy) load(next);
}

async function undo() {
  if (busy) return;
  const step = steps().at(-1);
  if (!step) return complain("This tab has nothing to undo. Any decision can be changed under Decisions.");
  busy++;
  const answer = await ask("undo", { revision: step.revision });
  if (answer.error) complain(answer.error);
  else {
    remember(steps().slice(0, -1));
    const { undone, kept } = answer;
    part("saved").textContent = undone.length ? `Took back the decision on ${counted(undone.length, "row")}.` : "";
    const next = step.view === "grid" ? { view: "grid", suggestion: step.suggestion } : { view: "one", ...(undone.length && { id: undone[0] }) };
    [row, behind] = [null, null];
    await load(next, kept ? `${counted(kept, "row was", "rows were")} not undone, because of a newer decision in another tab or in the file.` : null);
  }
  busy--;
}

function openRow(id) {
  behind = asked.view === "one" ? null : asked;
  return load({ view: "one", id });
}

const leased = () => (state.view === "grid" ? state.rows : row && !isDecided() && !row.holder ? [row] : []).map(({ id }) => id);
let lastUsed = Date.now();

async function renew() {
  if (!state || busy || Date.now() - lastUsed > IDLE_MS) return;
  const [ids, ticket] = [leased(), loads];
  if (!ids.length) return state.view === "one" && !row && load();
  const { held } = await (renewal = ask("hold", { ids }));
  if (held === false && ticket === loads && !busy) load(asked, "This tab was idle or offline, so another tab took its rows. Here are the next rows.");
}

setInterval(renew, RENEW_MS);
for (const type of ["pointerdown", "keydown", "focus"]) addEventListener(type, () => (lastUsed = Date.now()));
addEventListener("pagehide", () => {
  sessionStorage.setItem("closed", tab);
  if (state) ask("hold", { ids: [] }, true);
});

// ---------- One row at a time

const isDecided = () => row !== null && row.decision !== null;
const noun = () => (state.tags ? "tag" : "class");
const percent = (share) => `${Math.round(100 * share)}%`;
const when = (time) => (time && !isNaN(new Date(time)) ? new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : time);

function spelt(label) {
  if (label === state.skip) return "skipped";
  try {
    if (label[0] === "[" && !state.classes.includes(label)) return JSON.parse(label).join("|") || "no tag";
  } catch {} // A name may begin with a bracket too.
  return label || "no tag";
}

// The second half of a double click or tap would land on a row that nobody has seen.
const once = (action) => (event) => {
  if (event.detail > 1) return;
  if (event.detail) {
    part("controls").classList.add("resting");
    setTimeout(() => part("controls").classList.remove("resting"), LOOK_MS);
    event.currentTarget.blur(); // Enter must not press the button again, for the next row.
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

// A digit is typed, and is no key, if a name begins with it or if numbers tell most names apart.
// Where it belongs to one name alone, as in "grade 3", it is that name's key.
function digitKeys(labels) {
  const areNumbered = 2 * state.classes.filter((name) => /\d/.test(name)).length > state.classes.length;
  const [keys, free] = [new Map(), []];
  for (const digit of "1234567890") {
    const [first, ...others] = state.classes.filter((name) => (areNumbered ? name.includes(digit) : name.startsWith(digit)));
    if (first === undefined) free.push(digit);
    else if (!others.length && first.replace(/\D/g, "") === digit && (first === digit || first[0] !== digit)) keys.set(digit, first);
  }
  const isTaken = (name) => [...keys.values()].includes(name) || (areNumbered && /\d/.test(name));
  const others = typed() || (labels.length > 9 && !state.tags) ? [] : labels.filter((name) => !isTaken(name));
  for (const digit of free) if (digit !== "0" && others.length) keys.set(digit, others.shift());
  return keys;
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
  button.classList.toggle("brief", !entry && state.classes.length > 9);
  const name = element("span");
  name.append(element("b", { textContent: label }));
  if (entry?.present) name.append(" ", tag("current label"));
  if (label === row.decision && !state.tags) name.append(" ", tag("decided"));
  const key = [...keyed].find(([digit, name]) => name === label && digit !== label)?.[0];
  button.append(element(key ? "kbd" : "span", { textContent: key ?? "" }), name);
  if (!entry) return button;
  const facts = entry.suggested ? ["suggested"] : [];
  if (entry.asked !== null) facts.push(entry.asked ? `ticked by ${entry.votes} of ${entry.asked}` : "nobody was asked");
  else if (entry.votes) facts.push(`${entry.votes} ${entry.votes === 1 ? "vote" : "votes"}`);
  else if (entry.candidate !== null) facts.push(entry.candidate ? "candidate" : entry.votes === 0 ? "no vote" : "not a candidate");
  if (entry.voters.length) facts.push(entry.voters.join(", "));
  const share = entry.probability === null ? "" : percent(entry.probability);
  if (share) button.style.setProperty("--share", share);
  button.append(element("span", { textContent: share }), soft(facts.join(" · "), "span"));
  return button;
}

function listOptions() {
  const wanted = pieces().at(-1).trim();
  let labels = row?.options.map(({ label }) => label) ?? [];
  if (row && (!labels.length || state.tags || state.classes.length <= 9)) labels = [...new Set([...labels, ...state.classes])];
  if (row && wanted) labels = containing(wanted);
  const shown = [...new Set([...labels.slice(0, MOST_BUTTONS), ...((!wanted && ticked) || [])])];
  keyed = new Map(row ? digitKeys(shown) : []);
  const list = part("options");
  list.replaceChildren(...shown.map(option));
  if (ticked && !state.tags) list.prepend(soft("Tick each class that this row could be, and then click Save."));
  if (row && !labels.length) list.append(soft(`No ${noun()} has “${wanted}” in its name.`));
  if (labels.length > shown.length) list.append(soft(`Type to find the other ${labels.length - shown.length}.`));
  if (!wanted && row?.candidates.some((name) => !shown.includes(name))) list.append(soft(`Candidates: ${row.candidates.join(", ")}`));
  part("add").hidden = !row || !wanted || pieces().length > 1 || names().some(isNamed(wanted)) || (state.tags && state.audit);
  part("add").textContent = `Add the new ${noun()} “${wanted}”`;
  part("several").ariaPressed = String(Boolean(ticked));
  part("set").hidden = !row || !ticked;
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
    const remedy = part("add").hidden && state.tags ? "" : ` To create it, click Add the new ${noun()}.`;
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

let zoomed = null;
async function zoom(card) {
  const fill = ({ image, text, features }) => {
    part("large").hidden = !image;
    if (image) part("large").src = image;
    part("whole").textContent = text ?? features ?? "";
  };
  fill((zoomed = card));
  part("frame").className = "";
  part("zoom").showModal();
  const larger = await ask(`zoom?${new URLSearchParams({ id: card.id })}`);
  if (!larger.error && zoomed === card) fill(larger);
}

function ending() {
  const text = state.matches
    ? `The last ${counted(state.matches, "row is", "rows are")} open in other tabs. If a tab closes, its undecided rows come here.`
    : state.left
      ? "No undecided row matches the filters."
      : "Every row has been decided or skipped.";
  const unsettled = state.unsettled ? ` ${counted(state.unsettled, "row has", "rows have")} conflicting decisions: see Disagreements.` : "";
  return element("p", { textContent: text + unsettled });
}

function example() {
  if (!row) return [ending()];
  const [parts, textContent] = [[], row.text ?? row.features];
  if (row.image) {
    const button = element("button", { id: "enlarge", title: "Enlarge", onclick: () => zoom(row) });
    button.append(element("img", { src: row.image, alt: "The image to label" }));
    parts.push(button);
  }
  if (textContent !== undefined) parts.push(element("div", { className: row.features ? "lines features" : "lines", textContent }));
  return parts.length ? parts : [soft("There is no example to show.")];
}

const opinionsOf = (card) => card.opinions.map(({ name, label }) => `${name || "Someone"}: ${spelt(label)}`).join(" · ");

function showOne(previous) {
  const question = state.tags ? "Which tags does this have?" : "Which class is this?";
  part("question").textContent = state.audit ? `Audit: ${question.toLowerCase()}` : question;
  part("purpose").hidden = !state.audit;
  part("purpose").textContent =
    (state.decided ? "" : "Your answers measure how many of the run's labels are right, so the rows are random and show no suggestion. Skip as few as you can. ") +
    `The measurement needs ${state.enough} answers, and has ${state.answers} so far.`;
  part("name").placeholder = state.tags ? "Find a tag" : "Type a class name";
  part("name").ariaLabel = `Type a ${noun()}`;
  part("take").hidden = state.tags;
  part("none").textContent = state.tags ? "No tag" : "None of these";
  part("id").textContent = row ? row.title : state.matches ? "Waiting" : "Done";
  const verdict = row?.decision === DISPUTED ? "has two different opinions" : row?.decision === state.skip ? "was skipped" : null;
  part("decision").textContent = isDecided() ? (verdict ?? `was decided as ${spelt(row.decision)}`) : "";
  const remarks = [
    row?.by && `By ${row.by}, ${when(row.at)}.`,
    row && opinionsOf(row),
    row?.unticked && `Someone unticked this row in the grid for “${spelt(row.unticked)}”.`,
    row?.holder && `${row.holder} has this row open in another tab.`,
    row?.remark,
  ];
  part("remarks").replaceChildren(...remarks.filter(Boolean).map((text) => soft(text)));
  part("other").hidden = part("none").hidden = !row;
  part("skip").hidden = !row || isDecided();
  part("several").hidden = !row || state.audit || state.tags;
  part("clear").hidden = part("back").hidden = !isDecided();
  if (!row || row.id !== previous?.id || row.decision !== previous.decision) {
    part("example").replaceChildren(...example());
    part("example").scrollTop = 0;
    part("name").value = "";
    part("name").blur(); // So that digits are keys again, and a phone's keyboard leaves.
    ticked = row?.ticked ?? null;
    if (part("workbench").getBoundingClientRect().top < 0) scrollTo(0, 0);
  }
  listOptions();
}

// ---------- Many rows at once

function thumbnail(card, caption = card.title) {
  if (card.image) return element("img", { className: "thumbnail", src: card.image, alt: card.title, title: caption, draggable: false });
  const box = element("span", { className: "thumbnail" });
  const textContent = card.text ?? card.features?.replaceAll("\n", " · ") ?? (card.candidates?.length ? `Candidates: ${card.candidates.join(", ")}` : "");
  box.append(element("b", { textContent: caption }), element("span", { textContent }));
  return box;
}

// The grid has as many rows as fit the screen, so that nobody confirms what they have not seen.
function fitGrid() {
  showSection("grid");
  scrollTo(0, 0);
  const [box, gap] = [part("tiles").getBoundingClientRect(), 6];
  const [width, height] = box.width < 700 ? (state.images ? [80, 80] : [290, 96]) : state.images ? [112, 112] : [290, 118];
  const room = part("grid-bar").getBoundingClientRect().top - box.top;
  const columns = Math.min(Math.max(Math.floor((box.width + gap) / (width + gap)), 1), 12);
  const lines = Math.min(Math.max(Math.floor(room / (height + gap)), 1), 10);
  part("tiles").style.setProperty("--columns", columns);
  part("tiles").style.setProperty("--height", `${Math.max(room / lines - gap, height)}px`);
  return columns * lines;
}

const confirmed = () => state.rows.filter(({ id }) => !unticked.has(id));

function countTicks() {
  const count = confirmed().length;
  const action = count || !state.rows.length ? `Confirm ${counted(count, "row")} as “${spelt(state.suggestion)}”` : `Leave ${counted(state.rows.length, "row")} for One by one`;
  part("confirm").replaceChildren(`${action} `, element("kbd", { textContent: "Enter" }));
  part("all").textContent = count ? "Untick all" : "Tick all";
}

function tile(card) {
  const box = element("input", { type: "checkbox", value: card.id, checked: !unticked.has(card.id), ariaLabel: card.title });
  box.onchange = () => {
    unticked[box.checked ? "delete" : "add"](card.id);
    countTicks();
  };
  const [whole, label] = [element("div", { className: "tile" }), element("label")];
  label.append(box, thumbnail(card, `${card.title} · ${percent(card.probability)}`));
  const more = element("button", { className: "more", textContent: "⤢", title: "Enlarge", ariaLabel: `Enlarge ${card.title}` });
  more.onclick = () => {
    more.blur(); // Enter still confirms afterwards.
    zoom(card);
  };
  whole.append(label, more);
  return whole;
}

let looking = null;
function showGrid() {
  asked.suggestion = state.suggestion;
  const choices = state.suggestions.map(([label, size]) => new Option(`${spelt(label)} (${size.toLocaleString()} left)`, label));
  part("suggestion").replaceChildren(...choices);
  part("suggestion").value = state.suggestion;
  const done = soft(`No more rows are suggested to be “${spelt(state.suggestion)}”.${choices.length > 1 ? " Choose another above." : ""}`);
  part("tiles").replaceChildren(...(state.rows.length ? state.rows.map(tile) : [done]));
  part("leftovers").hidden = !state.unticked;
  part("leftovers").textContent = `Decide ${counted(state.unticked, "unticked row")}`;
  part("confirm").disabled = true;
  clearTimeout(looking);
  looking = setTimeout(() => (part("confirm").disabled = !state.rows?.length), LOOK_MS);
  countTicks();
}

function confirmGrid() {
  const label = state.suggestion;
  const rows = state.rows.map(({ id }) => ({ id, label, unticked: unticked.has(id) }));
  save(rows, false, `${counted(confirmed().length, "row")}: ${spelt(label)}`, asked);
}

// ---------- Looking back

function showClasses() {
  part("classes-title").textContent = `Examples of each ${noun()}`;
  part("galleries").replaceChildren(...state.examples.flatMap(({ label, size, rows }) => {
    const heading = element("h2", { textContent: `${label} ` });
    heading.append(soft(counted(size, "row"), "span"));
    if (size > rows.length && !filters.label.value) {
      const more = element("button", { className: "soft", textContent: "More", ariaLabel: `More of ${label}` });
      more.onclick = () => {
        filters.label.value = label;
        load({ view: "classes" });
      };
      heading.append(more);
    }
    const gallery = element("div", { className: state.images ? "gallery images" : "gallery" });
    for (const card of rows) {
      const button = element("button", { className: "tile", onclick: once(() => openRow(card.id)) });
      button.append(thumbnail(card), tag(card.probability === null ? "decided" : percent(card.probability)));
      gallery.append(button);
    }
    return [heading, gallery];
  }));
}

function entry(card) {
  const [line, facts, verdict] = [element("div", { className: "entry" }), element("div"), element("p")];
  const isOpen = card.decision === DISPUTED;
  const isWord = isOpen || !card.decision || card.decision === state.skip;
  verdict.append(element(isWord ? "i" : "b", { textContent: isOpen ? "not settled" : spelt(card.decision) }));
  if (card.earlier) verdict.append(" ", tag("earlier round"));
  const isAgreed = card.opinions.length > 0 && card.opinions.every(({ label }) => label === card.decision);
  const by = isAgreed ? card.opinions.map(({ name }) => name).join(" and ") : card.by;
  const details = [card.image && card.title, by, when(card.at)].filter(Boolean).join(" · ");
  facts.append(verdict, element("p", { textContent: isAgreed ? "" : opinionsOf(card) }), soft(details));
  const action = isOpen ? "Settle" : "Change";
  line.append(thumbnail(card), facts, element("button", { textContent: action, ariaLabel: `${action} ${card.title}`, onclick: once(() => openRow(card.id)) }));
  return line;
}

function showList() {
  part("list-title").textContent = counted(state.matches, state.view === "decisions" ? "decision" : "disagreement");
  const nothing = soft(isFiltered() ? "Nothing matches the filters." : "There is nothing here yet.");
  part("decisions").replaceChildren(...(state.rows.length ? state.rows.map(entry) : [nothing]));
}

// ---------- The frame around the views

const filters = part("filters").elements;
const isFiltered = () => [...filters].some((control) => control.value && !control.hidden);

function showSection(view) {
  const section = { decisions: "list", disagreements: "list" }[view] ?? view;
  for (const { id } of document.querySelectorAll("section")) part(id).hidden = id !== section;
  const isList = section === "list";
  part("filters").hidden = part("filter").hidden = state.audit && !isList;
  filters.label.hidden = view === "grid" && !state.tags;
}

function fillChoices(select, all, names) {
  const value = select.value;
  if (select.length !== names.length + 1) select.replaceChildren(new Option(all, ""), ...names.map((name) => new Option(name, name)));
  select.value = names.includes(value) ? value : "";
  select.hidden = !names.length;
}

function show(next) {
  const [previous, viewBefore] = [next.token === state?.token ? row : null, state?.view];
  state = next;
  row = state.row ?? null;
  const kind = state.audit ? "Audit" : "Review";
  part("controls").hidden = false;
  part("title").textContent = `${kind} of ${state.run}`;
  document.title = `${kind} of ${state.run} · partiallabel`;
  if (document.activeElement !== part("who")) part("who").value = state.name;
  sessionStorage.setItem("name", (person = state.name)); // The tab keeps it through any restart.
  part("who").readOnly = state.team;
  const tabs = Object.fromEntries([...document.querySelectorAll("nav button")].map((button) => [button.dataset.view, button]));
  for (const [view, button] of Object.entries(tabs)) button.ariaCurrent = String(view === state.view);
  tabs.grid.hidden = tabs.classes.hidden = state.audit;
  part("instruction").textContent = state.tags ? "Untick rows whose tags are not exactly" : "Untick rows that are not";
  tabs.classes.textContent = state.tags ? "Tags" : "Classes";
  tabs.disagreements.hidden = !state.disagreements && !state.secondOpinion;
  tabs.disagreements.textContent = `Disagreements${state.unsettled ? ` (${state.unsettled})` : ""}`;
  fillChoices(filters.label, `Any ${noun()}`, state.classes);
  fillChoices(filters.status, "Any status", state.statuses);
  fillChoices(filters.annotator, "Any annotator", state.annotators);
  filters.text.placeholder = state.view === "decisions" ? "Find an id, a text, a label or a person" : "Find an id or a text";
  showSection(state.view);
  for (const control of filters) control.classList.toggle("active", Boolean(control.value));
  part("filter").classList.toggle("active", isFiltered());
  part("unfilter").hidden = !isFiltered();
  const total = state.decided + state.skipped + state.unsettled + state.left;
  const order = state.view === "one" && isFiltered() ? `, of which ${state.matches.toLocaleString()} match the filters` : "";
  part("order").hidden = state.audit || Boolean(order) || !["one", "grid"].includes(state.view);
  part("progress").textContent =
    `${state.decided.toLocaleString()} decided · ${state.skipped.toLocaleString()} skipped · ${state.left.toLocaleString()} left` +
    (state.audit ? ` of ${total.toLocaleString()}` : order);
  part("notes").replaceChildren(...state.notes.map((textContent) => element("p", { className: "warning", textContent })));
  part("how").textContent = `Each decision is saved at once${state.command ? ". To make a new run that uses the decisions, run:" : ", in"}`;
  part("file").textContent = state.command || state.file;
  const page = asked.page ?? 0;
  part("pages").hidden = !(state.pages > 1 || page);
  part("page").textContent = `Page ${page + 1} of ${state.pages}`;
  [part("previous").disabled, part("next").disabled] = [!page, page + 1 >= state.pages];
  if (state.view !== viewBefore) scrollTo(0, 0);
  (({ one: showOne, grid: showGrid, classes: showClasses })[state.view] ?? showList)(previous);
}

function go(view) {
  behind = null;
  document.activeElement.blur();
  load({ view });
}

async function turn(pages) {
  await load({ ...asked, page: (asked.page ?? 0) + pages });
  scrollTo(0, 0);
}

let typing = null;
function refilter(pause = 0) {
  if (typing === null) busy++; // No row is decided while it is about to be replaced.
  clearTimeout(typing);
  typing = setTimeout(() => {
    typing = null;
    const { id, page, ...rest } = asked;
    load(rest);
    busy--;
  }, pause);
}

for (const button of document.querySelectorAll("nav button")) button.onclick = () => go(button.dataset.view);
part("filters").oninput = ({ target }) => {
  if (target !== filters.text) target.blur(); // Keys are for deciding again.
  refilter(target === filters.text ? 200 : 0);
};
part("filters").onreset = () => refilter();
part("filters").onsubmit = (event) => event.preventDefault();
part("filter").onclick = () => {
  part("filter").ariaExpanded = String(part("filter").ariaExpanded !== "true");
  if (state.view === "grid") load();
};
part("who").onchange = async () => {
  busy++;
  await ask("hold", { ids: [] });
  person = part("who").value.trim();
  part("who").blur();
  await load();
  busy--;
};
part("previous").onclick = () => turn(-1);
part("next").onclick = () => turn(1);
part("suggestion").onchange = () => {
  part("suggestion").blur();
  load({ view: "grid", suggestion: part("suggestion").value });
};
part("confirm").onclick = confirmGrid;
part("all").onclick = () => {
  const action = confirmed().length ? "add" : "delete";
  for (const { id } of state.rows) unticked[action](id);
  part("all").blur();
  part("tiles").replaceChildren(...state.rows.map(tile));
  countTicks();
};
part("leftovers").onclick = () => go("one");
part("skip").onclick = part("back").onclick = once(moveOn);
part("none").onclick = once(() => decide(state.tags ? "" : "(none of these)"));
part("add").onclick = once(() => choose(typed(), true));
part("set").onclick = once(() => decide(ticked.length > (state.tags ? 0 : 1) ? JSON.stringify(ticked) : (ticked[0] ?? ""), true));
part("several").onclick = () => {
  ticked = ticked ? null : [];
  part("several").blur(); // Enter then saves the set.
  listOptions();
};
part("name").oninput = listOptions;
part("undo").onclick = part("undo-batch").onclick = once(undo);
part("clear").onclick = once(() => decide(null));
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
  if (key === "Escape") document.activeElement.blur();
  if (event.target.closest("#filters, #who, select") || event.repeat) return;
  const isUndo = held ? key === "z" : key === "ArrowLeft";
  const isEnter = key === "Enter" && event.target.tagName !== "BUTTON";
  if (state.view === "grid" && isEnter) part("confirm").click();
  if (state.view === "grid" && isUndo) undo();
  if (state.view !== "one") return;
  if (key === "Escape") {
    [box.value, ticked] = ["", state.tags ? ticked : null];
    listOptions();
  }
  if (box.value) return !held && /^\S$/u.test(key) && box.focus();
  if (isUndo) undo();
  else if (held) return;
  else if (key === "ArrowRight") moveOn();
  else if (event.target === box) return;
  else if (isEnter) submit();
  else if (keyed.has(key)) choose(keyed.get(key));
  else if (key === "/") box.focus();
  else return /^\S$/u.test(key) && box.focus();
  event.preventDefault();
});
load();
