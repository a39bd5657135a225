// One filter narrows every listing. Names are only ever read and written as text.
const form = document.querySelector(".filters");
const { namespace, workload, node } = form.elements;
const selects = [namespace, workload, node];
const namespaceOf = (path) => path.split("/")[0];
const nodesOf = (row) => row.dataset.nodes.split(" ");
const rowsOf = (element) => [...element.querySelectorAll("tr[data-workload]")];
const figure = (count) => count.toLocaleString("en");
const counted = (count, { one, many }) => `${count ? figure(count) : "no"} ${count > 1 ? many : one}`;

// The cluster's own names are there already. A run adds some, such as those of an autoscaler's new nodes.
function fill(select, more) {
  const names = [...new Set([...[...select.options].map((option) => option.value), ...more])].filter(Boolean);
  names.sort(new Intl.Collator("en", { numeric: true }).compare);
  select.length = 1;
  for (const name of names) select.add(new Option(name, name));
}

function matches(row, byNode) {
  const path = row.dataset.workload;
  return (
    (!namespace.value || namespaceOf(path) === namespace.value) &&
    (!workload.value || path === workload.value) &&
    (!node.value || !byNode || nodesOf(row).includes(node.value))
  );
}

// Returns how many rows match. Those beyond the first are hidden on a screen only, so that all are printed.
function narrow(listing) {
  const rows = rowsOf(listing), first = Number(listing.dataset.first), byNode = "byNode" in listing.dataset;
  let matching = 0;
  for (const row of rows) {
    row.hidden = !matches(row, byNode);
    row.classList.toggle("later", !row.hidden && ++matching > first);
  }
  const all = counted(rows.length, listing.dataset), button = listing.querySelector("button");
  const count = matching === rows.length ? all : `${figure(matching)} of ${all}`;
  listing.querySelector("output").textContent = node.value && !byNode ? `${count}, whatever the node` : count;
  listing.hidden = !matching;
  button.hidden = matching <= first;
  button.textContent = listing.classList.contains("whole")
    ? `Show only the first ${first}`
    : `Show all ${figure(matching)}, not just the first ${first}`;
  return matching;
}

// Such as "shop/Deployment/web: no outage, no pod left Pending, 2 moves."
function answer(article) {
  const kinds = new Map();
  for (const listing of article.querySelectorAll(".listing")) {
    const { one, many, byNode } = listing.dataset, matching = narrow(listing);
    if (!node.value || byNode !== undefined) kinds.set(many, { one, many, count: matching + (kinds.get(many)?.count ?? 0) });
  }
  const whose = workload.value || (namespace.value ? `Namespace ${namespace.value}` : "All workloads");
  const counts = [...kinds.values()].map((kind) => counted(kind.count, kind));
  article.querySelector(".answer").textContent = `${whose}${node.value && ` on ${node.value}`}: ${counts.join(", ")}.`;
}

function show() {
  for (const option of [...workload.options].slice(1)) {
    option.hidden = option.disabled = Boolean(namespace.value) && namespaceOf(option.value) !== namespace.value;
  }
  if (workload.selectedOptions[0].disabled) workload.value = "";
  document.querySelectorAll(".affected").forEach(answer);
}

// The choice is kept in the address, so that Back, a reload and a link all bring it back together with its rows.
function restore() {
  const chosen = new URLSearchParams(location.hash.slice(1));
  for (const select of selects) {
    select.value = chosen.get(select.name) ?? "";
    if (select.selectedIndex < 0) select.value = "";
  }
  show();
}

form.addEventListener("change", () => {
  show();
  const chosen = selects.filter((select) => select.value).map((select) => [select.name, select.value]);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
});
for (const listing of document.querySelectorAll(".listing")) {
  listing.querySelector("button").addEventListener("click", () => {
    listing.classList.toggle("whole");
    narrow(listing);
  });
}
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach((each) => (each.open = true));
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});
addEventListener("pageshow", restore);
addEventListener("hashchange", restore);

const isWorkload = (path) => /^[^/]+\/./.test(path); // a row may be about a setting or a node
fill(workload, rowsOf(document).map((row) => row.dataset.workload).filter(isWorkload));
fill(namespace, [...workload.options].map((option) => namespaceOf(option.value)));
fill(node, rowsOf(document).flatMap(nodesOf));
form.hidden = false;
restore();
