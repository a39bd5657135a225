// Filters each table of moves. Names are only ever read and written as text.
const COLUMNS = { namespace: [1], workload: [2], node: [4, 5] };
const FIRST_ROWS = 25, MORE_ROWS = 500;

for (const section of document.querySelectorAll(".moves")) {
  const rows = [...section.querySelectorAll("tbody tr")];
  const selects = [...section.querySelectorAll("select")];
  const more = section.querySelector("button");
  const values = (row, select) => COLUMNS[select.name].map((column) => row.cells[column].textContent);
  let limit = FIRST_ROWS;

  const show = () => {
    let matching = 0;
    for (const row of rows) {
      const matches = selects.every((select) => !select.value || values(row, select).includes(select.value));
      row.hidden = !matches || ++matching > limit;
    }
    more.hidden = matching <= limit;
    section.querySelector("output").textContent = `${matching} of ${rows.length} match`;
  };

  for (const select of selects) {
    const names = [...new Set(rows.flatMap((row) => values(row, select)))].filter(Boolean);
    names.sort(new Intl.Collator("en", { numeric: true }).compare);
    for (const name of names) select.add(new Option(name, name));
    select.addEventListener("change", show);
  }
  more.addEventListener("click", () => {
    limit += MORE_ROWS;
    show();
  });
  section.querySelector(".filters").hidden = false;
  show();
}
