// What a grader enters: { eyes: { R, L }, urgent, note, review_months }, where an eye is { grade, reason, findings }.
export const NAMES = { R: "right", L: "left" };
export const BLANK = { grade: null, reason: null, findings: [] };

export const isFlagged = ({ eyes, urgent, note }) =>
  Boolean(urgent || note.trim() || Object.values(eyes).some(({ findings }) => findings.includes("disc_haemorrhage")));

export const isNormal = (entry) =>
  !isFlagged(entry) && !entry.review_months && Object.values(entry.eyes).every(({ grade, findings }) => grade === "no_refer" && !findings.length);

// One eye's entry, from those of its photographs. A referral stands; other grades that differ must be given again.
export function blend(entries) {
  const grades = new Set(entries.map(({ grade }) => grade));
  return {
    grade: grades.has("refer") ? "refer" : grades.size === 1 ? entries[0].grade : null,
    reason: entries[0].reason,
    findings: [...new Set(entries.flatMap(({ findings }) => findings))],
  };
}
