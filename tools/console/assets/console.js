// Keeps a page live, and sends what a person asks for.
// The server writes all the HTML. Here, text is only ever set as text.
const POLL_MS = 100;
const REST_MS = 150; // more after a change, which cost the console a whole page
const HIDDEN_POLL_MS = 5000;
const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

async function request(url, options = {}) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const headers = { "X-Gearwarden": "1", "X-Time-Zone": zone, ...options.headers };
  const response = await fetch(url, { ...options, headers });
  // Never returns: another reload would cancel this one before a slow login page arrives.
  if (response.status === 401) await new Promise(() => location.reload());
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function toast(text, failed = false) {
  const box = Object.assign($("#toast"), { hidden: false, className: failed ? "failed" : "" });
  box.textContent = text.charAt(0).toUpperCase() + text.slice(1);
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
  if (old.dataset.charts) return;
  const before = [...old.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((node, i) => (before[i] ? patch(before[i], node) : old.append(node)));
  before.slice(after.length).forEach((node) => discard(node));
}

function discard(node, ...replacement) {
  if (node.querySelectorAll) $$(".js-plotly-plot", node).forEach((chart) => Plotly.purge(chart));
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
    await sleep(document.hidden ? HIDDEN_POLL_MS : POLL_MS);
    const before = revision;
    const answered = await refresh().then(() => true, () => false);
    document.body.classList.toggle("offline", !answered);
    if (revision !== before) await sleep(REST_MS);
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

async function post(url, body, label) {
  toast(`${label}…`);
  try {
    toast(await (await request(url, { method: "POST", body })).text());
    return true;
  } catch (error) {
    toast(error.message, true);
  }
}

const formAsJson = (form) => JSON.stringify(Object.fromEntries(new FormData(form)));

function ask(button) {
  const { post: url, fields, about } = button.dataset;
  const label = button.textContent;
  if (!fields) return post(url, "", label);
  const dialog = $("#ask");
  const form = $("form", dialog);
  form.reset();
  $("h2", form).textContent = $(".primary", form).textContent = label;
  $(".note", form).textContent = about;
  for (const field of $$("[data-field]", form)) {
    field.hidden = $("[name]", field).disabled = !fields.includes(field.dataset.field);
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    post(url, fields === "file" ? form.elements.file.files[0] : formAsJson(form), label);
  };
  dialog.showModal();
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("button, a[href^='?']");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (target.dataset.post) ask(target);
  else if ("close" in target.dataset) $("#ask").close();
  else if (target.href) {
    event.preventDefault();
    go(target.href, true);
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.id !== "search") return;
  const address = new URL(location.href);
  address.searchParams.set("q", target.value);
  address.searchParams.delete("page");
  go(address, false);
});

$("#login")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!(await post("/login", formAsJson(event.target), "Logging in"))) return;
  const wanted = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  location.assign(wanted.origin === location.origin ? wanted : "/");
});

if ($("#live")) {
  addEventListener("popstate", reload);
  addEventListener("DOMContentLoaded", stayLive); // by then figures.js has run
}
