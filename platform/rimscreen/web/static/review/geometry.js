// Outlines are lists of [x, y]. Directions are 0 temporal, 90 superior, 180 nasal and 270 inferior.
const SPREAD = 0.45; // radians: how far round an outline a pull is felt

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

export const middle = (points) => [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

// In a right eye, temporal is the picture's left.
export function towards([x, y], direction, length, eye) {
  const angle = (direction * Math.PI) / 180;
  return [x + length * Math.cos(angle) * (eye === "R" ? -1 : 1), y - length * Math.sin(angle)];
}

export function directionOf([x, y], [fromX, fromY], eye) {
  const degrees = (Math.atan2(fromY - y, (x - fromX) * (eye === "R" ? -1 : 1)) * 180) / Math.PI;
  return (Math.round(degrees / 15) * 15 + 360) % 360;
}

export function gapTo(points, [x, y]) {
  const gaps = points.map(([ax, ay], index) => {
    const [bx, by] = points[(index + 1) % points.length];
    const along = ((x - ax) * (bx - ax) + (y - ay) * (by - ay)) / ((bx - ax) ** 2 + (by - ay) ** 2 || 1);
    const part = Math.max(0, Math.min(along, 1));
    return distance([x, y], [ax + part * (bx - ax), ay + part * (by - ay)]);
  });
  return Math.min(...gaps);
}

function encloses(points, [x, y]) {
  const crossings = points.filter(([ax, ay], index) => {
    const [bx, by] = points[(index + 1) % points.length];
    return ay > y !== by > y && x < ax + ((y - ay) * (bx - ax)) / (by - ay);
  });
  return crossings.length % 2 === 1;
}

// How far the one outline reaches outside the other.
export const overshoot = (inner, outer) => Math.max(0, ...inner.filter((point) => !encloses(outer, point)).map((point) => gapTo(outer, point)));

// Moves the side that faces `grip` outwards by `amount`. Points move along their own rays, so none cross.
export function pulled(points, grip, amount, allRound) {
  const [x, y] = middle(points);
  const gripAngle = Math.atan2(grip[1] - y, grip[0] - x);
  return points.map((point) => {
    const angle = Math.atan2(point[1] - y, point[0] - x);
    const apart = Math.acos(Math.cos(angle - gripAngle));
    const share = allRound ? 1 : Math.exp(-((apart / SPREAD) ** 2) / 2);
    const radius = Math.max(distance(point, [x, y]) + amount * share, 1);
    return [x + radius * Math.cos(angle), y + radius * Math.sin(angle)];
  });
}

export function shrunk(points, share) {
  const [x, y] = middle(points);
  return points.map((point) => [x + (point[0] - x) * share, y + (point[1] - y) * share]);
}
