// Building blocks. Strings only ever become text nodes and attribute values.

const svgTags = new Set(["svg", "path"]);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function h(tag, attributes, ...children) {
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

// patch makes live look like wanted, keeping focus, selection and scroll positions.
export function patch(live, wanted) {
  const children = [...wanted.childNodes];
  while (live.childNodes.length > children.length) live.lastChild.remove();
  children.forEach((next, i) => {
    const old = live.childNodes[i];
    if (!old) live.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old.nodeType !== Node.TEXT_NODE) patchElement(old, next);
    else if (old.data !== next.data) old.data = next.data;
  });
}

function patchElement(old, next) {
  for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = next.onclick;
  old.oninput = next.oninput;
  patch(old, next);
}

export function href(view, { db, key, name }) {
  const query = new URLSearchParams({ db, key });
  if (name !== undefined) query.set("name", name);
  return `#/${view}?${query}`;
}

export const link = (view, place, label) => h("a", { href: href(view, place), title: label }, label);
export const button = (label, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, label);
export const badge = (tone, label) => h("span", { class: `badge ${tone}` }, label);
export const note = (...content) => h("p", { class: "note" }, content);
export const columns = (...cards) => h("div", { class: "columns" }, cards);
export const field = (label, control) => h("label", {}, label, control);

export const heading = (above, title, ...controls) =>
  h("div", { class: "bar" }, h("div", {}, h("div", { class: "muted" }, above), h("h1", {}, title)), controls);

export const card = (title, controls, ...content) =>
  h("section", { class: "card" }, h("div", { class: "bar" }, h("h2", {}, title), controls), content);

export const tiles = (...all) => h("div", { class: "tiles" }, all.map(([label, value, detail, tone]) =>
  h("div", { class: "tile" }, h("span", { class: "muted" }, label), h("strong", { class: tone }, value), h("small", {}, detail))));

export const facts = (...pairs) =>
  h("dl", { class: "facts" }, pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

export const empty = (title, advice, example) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice), example && h("code", {}, example));

// table takes columns as [title, cell, class], and shows otherwise if there are no rows.
export function table(rows, specs, otherwise) {
  if (rows.length === 0) return otherwise;
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, specs.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, specs.map(([, cell, kind]) => h("td", { class: kind }, cell(row))))))));
}

let toastTimer;

function toast(message) {
  const element = document.getElementById("toast");
  element.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 5000);
}

export const refresh = () => dispatchEvent(new Event("refresh"));

// ask shows a dialog. Once confirmed it awaits act, and shows the outcome or the error.
export function ask({ title, body, verb, danger, act }) {
  const error = h("p", { class: "bad", role: "alert" });
  const confirm = verb && h("button", { class: danger ? "danger" : "primary", id: "confirm" }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await act(new FormData(event.target)));
      dialog.close();
      refresh();
    } catch (failure) {
      error.textContent = failure.message;
      confirm.disabled = false;
    }
  };
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit }, h("h2", {}, title), body,
      h("div", { class: "bar" }, error, button(verb ? "Cancel" : "Close", () => dialog.close()), confirm)));
  document.body.append(dialog);
  dialog.showModal();
}
