// Calls to the API, as the user who is logged in.
import { unlocked } from "./lock.js";

export class ApiError extends Error {
  // The status is 0 if there was no answer. Scripts read the status and the code, never the message.
  constructor(status, message, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

// A request that hangs fails after `seconds`, and one with `keepalive` outlives its page.
// While the login is locked, it waits.
export async function call(method, url, options = {}) {
  const { json, body, headers, seconds, keepalive } = options;
  const csrf = document.querySelector("meta[name=csrf-token]").content;
  const type = json ? "application/json" : "application/octet-stream";
  const response = await fetch(url, {
    method,
    body: json ? JSON.stringify(json) : body,
    headers: { "X-CSRFToken": csrf, "Content-Type": type, ...headers },
    signal: seconds && AbortSignal.timeout(seconds * 1000),
    keepalive,
  }).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  const isJson = response.headers.get("Content-Type") === "application/json" && response.status !== 204;
  const answer = await (isJson ? response.json() : response.text()).catch(() => {
    throw new ApiError(0, "The server's answer was cut short.");
  });
  if (response.status === 401 || response.redirected) {
    if (await unlocked()) return call(method, url, options);
    throw new ApiError(401, "Your login has ended. Reload the page to log in.", "unauthenticated");
  }
  if (!response.ok) throw new ApiError(response.status, answer?.message ?? `The server answered ${response.status}.`, answer?.code);
  return answer || null;
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
