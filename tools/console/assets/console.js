// Keeps a page live, and sends what a person asks for.
// The server writes all the HTML. Here, text is only ever set as text.
const PAUSE_MS = 20; // the console holds each request until it has news
const OFFLINE_PAUSE_MS = 500;
const HIDDEN_POLL_MS = 5000;
const NEEDS_CONFIRMATION = 428;
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

async function request(url, options = {}) {
  const headers = { "X-Gearwarden": "1", "X-Time-Zone": zone, ...options.headers };
  const response = await fetch(url, { ...options, headers });
  // Never returns: another reload would cancel this one before a slow login page arrives.
  if (response.status === 401) await new Promise(() => location.reload());
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

function toast(text, failed = false) {
  const box = Object.assign($("#toast"), { hidden: false, className: failed ? "failed" : "" });
  box.textContent = sentence(text);
  clearTimeout(box.timer);
  box.timer = setTimeout(() => (box.hidden = true), failed ? 15000 : 6000);
}

// Live page

const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function fillTimes(root) {
  for (const time of $$("time", root)) {
    const { at, ago } = time.dataset;
    const seconds = Math.max(0, root.dataset.now - ago);
    const sizes = [["d", 86400], ["h", 3600], ["min", 60]];
    const [unit, size] = sizes.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
    const relative = seconds < 5 ? "just now" : `${Math.round(seconds / size)} ${unit} ago`;
    time.textContent = at ? dateFormat.format(1000 * at) : relative;
  }
}

// Changes only what differs, so that focus, selections, open details and charts survive.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const identity = (node) => `${node.nodeName} ${node.dataset?.key} ${node.dataset?.post} ${node.dataset?.charts}`;
  if (identity(old) !== identity(fresh)) return discard(old, fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old.dataset.charts || "kept" in old.dataset) return;
  const before = [...old.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((node, i) => (before[i] ? patch(before[i], node) : old.append(node)));
  before.slice(after.length).forEach((node) => discard(node));
}

function discard(node, ...replacement) {
  node.replaceWith(...replacement);
}

let revision = "";

async function refresh() {
  const address = location.href;
  const options = { headers: { "X-Revision": revision }, signal: AbortSignal.timeout(10000) };
  const response = await request(address, options);
  const text = await response.text();
  if (response.status === 204 || address !== location.href) return;
  revision = response.headers.get("X-Revision");
  const fresh = $("#live", new DOMParser().parseFromString(text, "text/html"));
  fillTimes(fresh);
  patch($("#live"), fresh);
}

async function stayLive() {
  fillTimes($("#live"));
  for (;;) {
    $$("[data-charts]").forEach(drawCharts);
    await sleep(document.hidden ? HIDDEN_POLL_MS : PAUSE_MS);
    if (document.hidden) revision = ""; // answered at once, so that idle tabs hold no connection
    const answered = await refresh().then(() => true, () => false);
    document.body.classList.toggle("offline", !answered);
    if (!answered) await sleep(OFFLINE_PAUSE_MS);
  }
}

function go(address, remember) {
  history[remember ? "pushState" : "replaceState"](null, "", address);
  reload();
}

function reload() {
  revision = "";
  refresh().then(() => $$("[data-charts]").forEach(drawCharts), () => {});
}

// Actions

// An act has an id from the moment that it is begun, so it is done once however often it is sent.
const newId = () => [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const filledIn = (form, submitter) => Object.fromEntries([...new FormData(form, submitter)].filter(([, value]) => value !== ""));

async function post(url, { file, ...values }) {
  const json = JSON.stringify(values);
  const address = file ? `${url}&${new URLSearchParams({ form: json })}` : url;
  toast(await (await request(address, { method: "POST", body: file ?? json })).text());
  reload();
}

const explain = (error) => sentence(error.status ? error.message : "the console did not answer. Try again: it will not be done twice.");

// A note is kept in this tab, for its alarm or machine, until the console has it.
const draftKey = (url) => `note ${url.replace(/\/\w+(\?|$)/, "$1")}`;

function ask(button) {
  const { post: url, fields, subject, about, seen = "{}" } = button.dataset;
  const label = button.textContent;
  const fixed = { ...JSON.parse(seen), id: newId() };
  if (!fields) {
    toast(`${label}…`);
    return post(url, fixed).catch((error) => toast(explain(error), true));
  }
  const dialog = $("#ask");
  const form = $("form", dialog);
  const [proceed, problem, { note, channel }] = [$(".primary", form), $(".problem", form), form.elements];
  form.reset();
  $("h2", form).textContent = proceed.textContent = label;
  $(".subject", form).textContent = subject;
  $(".note", form).textContent = about;
  problem.textContent = "";
  proceed.disabled = false;
  for (const field of $$("[data-field]", form)) {
    field.hidden = $("[name]", field).disabled = !fields.includes(field.dataset.field);
  }
  channel.replaceChildren(...JSON.parse(button.parentNode.dataset.channels ?? "[]").map((name) => new Option(name)));
  note.value = sessionStorage.getItem(draftKey(url)) ?? "";
  note.oninput = () => sessionStorage.setItem(draftKey(url), note.value);
  const submit = (form.onsubmit = async (event) => {
    event.preventDefault();
    const values = { ...filledIn(form), ...fixed };
    const stillShown = () => dialog.open && form.onsubmit === submit;
    Object.assign(proceed, { disabled: true, textContent: "Sending…" });
    try {
      await post(url, values);
      if (sessionStorage.getItem(draftKey(url)) === values.note) sessionStorage.removeItem(draftKey(url));
      if (stillShown()) dialog.close();
    } catch (error) {
      if (!stillShown()) return toast(explain(error), true);
      if (error.status < 500) Object.assign(fixed, { id: newId(), confirmed: error.status === NEEDS_CONFIRMATION });
      Object.assign(proceed, { disabled: false, textContent: fixed.confirmed ? "Go ahead anyway" : label });
      problem.textContent = explain(error);
    }
  });
  dialog.showModal();
}

async function changeLimits(form, submitter) {
  const machines = $$("[data-machine]:checked", form).map(({ dataset }) => ({ id: dataset.machine, setup: dataset.setup }));
  const problem = $(".problem", form);
  problem.textContent = "";
  await post("/limits", { ...filledIn(form, submitter), machines }).catch((error) => (problem.textContent = explain(error)));
}

async function logIn(form) {
  try {
    await request("/login", { method: "POST", body: JSON.stringify(filledIn(form)) });
  } catch (error) {
    return toast(error.message, true);
  }
  const wanted = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  location.assign(wanted.origin === location.origin ? wanted : "/");
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("button, a[href^='?']");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (target.dataset.post) ask(target);
  else if ("close" in target.dataset) $("#ask").close();
  else if ("all" in target.dataset) {
    const boxes = $$("[data-machine]:enabled");
    const checked = !boxes.every((box) => box.checked);
    boxes.forEach((box) => (box.checked = checked));
  } else if (target.href) {
    event.preventDefault();
    go(target.href, true);
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.dataset.query) return;
  const address = new URL(location.href);
  address.searchParams.set(target.dataset.query, target.value);
  if (target.type === "date") address.searchParams.set("zone", zone);
  address.searchParams.delete("page");
  go(address, false);
});

document.addEventListener("submit", (event) => {
  const handle = { login: logIn, limits: changeLimits }[event.target.id];
  if (!handle) return;
  event.preventDefault();
  handle(event.target, event.submitter);
});

if ($("#live")) {
  addEventListener("popstate", reload);
  const drafted = $$("[data-post]").find(({ dataset }) => sessionStorage.getItem(draftKey(dataset.post)));
  if (drafted) toast(`Your unsent note is kept. It is there when you press a button of: ${drafted.dataset.subject}`);
  addEventListener("DOMContentLoaded", stayLive); // by then figures.js has run
}
