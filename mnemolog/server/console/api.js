// Names stay in memory and in request bodies, so that none reaches the browser's history.
export const scope = { tenant: "", user: "", query: "", thread: "", goal: "" };

async function request(name, query, options) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const response = await fetch(`v1/${name}?${new URLSearchParams(query)}`, { headers, ...options });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.message), { name: body.error });
  return body;
}

export const whoami = () => request("whoami", {});

export function call(name, args = {}) {
  const query = scope.tenant ? { tenant: scope.tenant } : {};
  return request(name, query, { method: "POST", body: JSON.stringify(args) });
}

export const callAsUser = (name, args) => call(name, { user: scope.user || null, ...args });
