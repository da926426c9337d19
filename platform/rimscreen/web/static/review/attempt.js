// The workstation in a test set. A case has no lease, draft or model, and nothing goes to a senior.
import { ACTS } from "./acts.js";
import { Case } from "./case.js";
import { send } from "./outbox.js";
import { source } from "./queue.js";

const { id, marks } = document.getElementById("attempt").dataset;

class TestCase extends Case {
  static formPath = (answer) => `/training/answers/${answer}/case`;

  constructor(...parts) {
    super(...parts);
    this.path = `/api/v1/test-answers/${this.id}`;
    this.releasePath = null;
  }

  saveDraft() {}
  corrected() {}
  renew() {}

  submit() {
    return send(`${this.path}/grade`, { eyes: this.entry.eyes });
  }
}

Object.assign(source, { path: `/api/v1/attempts/${id}`, Case: TestCase, emptied: () => location.replace(marks) });
for (const act of ["urgent", "earlyReview", "note", "skip", "move", "swap", "toRight", "toLeft", "hold", "undo", "pointBack", "pointOn"]) {
  ACTS[act] = () => "That is not part of a test. Grade each eye, and press Enter.";
}
