// Calls to the API, as the user who is logged in.

export class ApiError extends Error {
  // The status is 0 if there was no answer.
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function call(method, url, { json, body, headers } = {}) {
  const csrf = document.querySelector("meta[name=csrf-token]").content;
  const type = json ? "application/json" : "application/octet-stream";
  const response = await fetch(url, {
    method,
    body: json ? JSON.stringify(json) : body,
    headers: { "X-CSRFToken": csrf, "Content-Type": type, ...headers },
  }).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  const answer = await response.json().catch(() => null);
  if (response.status === 401) throw new ApiError(401, "Your login has ended. Reload the page to log in.");
  if (!response.ok) throw new ApiError(response.status, answer?.message ?? `The server answered ${response.status}.`);
  return answer;
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
