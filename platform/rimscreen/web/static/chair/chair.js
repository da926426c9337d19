// Both chair-side pages. Either goes on sending the photographs of an earlier visit.

import { call } from "../api.js";
import { Outbox } from "./outbox.js";
import { SIDES, element, rescue } from "./parts.js";
import { forgetFinished } from "./typing.js";
import { Visit } from "./visit.js";

const earlier = document.getElementById("earlier");
const { api, pages } = earlier.dataset;
const arrived = [];
forgetFinished();

const outbox = new Outbox(api, {
  changed() {
    visit?.draw();
    drawEarlier();
  },
  async sent(item, line) {
    if (item.visit === visit?.id) return visit.heed(item, line);
    if (outbox.waiting(item.visit).length === 1) await call("POST", `${api}/${item.visit}/finish`, { seconds: 30 });
    arrived.push(item);
  },
});
const visit = document.getElementById("slots") && new Visit(api, pages, outbox);

function drawEarlier() {
  const about = (item) => `An earlier patient's ${SIDES[item.eye]} eye`;
  const link = (item) => Object.assign(element("a", "", "Open that visit"), { href: `${pages}/${item.visit}` });
  earlier.replaceChildren(
    ...arrived.map((item) => element("p", "notice", `${about(item)} has now been sent. Check that it will do.`, link(item))),
    ...outbox.items
      .filter((item) => item.visit !== visit?.id)
      .map((item) =>
        item.refused
          ? element("p", "notice bad", `${about(item)} was not taken. ${item.refused}`, ...rescue(outbox, item))
          : element("p", "notice warn", `${about(item)} is still being sent. ${item.stalled ?? ""}`),
      ),
  );
}

// What the search form shows when the visit starts is what counts. Another site may have another register.
const search = document.getElementById("search");
if (document.querySelector("[data-starts]")) {
  search.elements.site.onchange = () => search.requestSubmit();
  search.elements.visit_date.oninput = ({ target }) =>
    document.querySelectorAll("[data-starts]").forEach((form) => (form.elements.visit_date.value = target.value));
}

// Or a file that missed its slot would replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
visit?.draw();
outbox.resume();
