// A worker whose paths, bodies and replies are all checked against types generated from /openapi.json.

import createClient from "openapi-fetch";
import type { components, paths } from "./graspd.js";

const client = createClient<paths>({
  baseUrl: process.env.GRASPD_URL,
  headers: { Authorization: `Bearer ${process.env.GRASPD_TOKEN}` },
});

function checked<T>({ data, error }: { data?: T; error?: components["schemas"]["Problem"] }): T {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

const name = "typescript";
const range = { type: "float", low: -5, high: 5 } as const;
checked(await client.POST("/v1/studies", { body: { name, max_trials: 30, space: { x: range, y: range } } }));

for (;;) {
  const reply = checked(
    await client.POST("/v1/studies/{name}/ask", { params: { path: { name } }, body: { wait_seconds: 30 } }),
  );
  if (reply.status === "done") break;
  for (const { number, attempt, params } of reply.trials ?? []) {
    const value = (Number(params.x) - 1) ** 2 + (Number(params.y) + 2) ** 2;
    checked(
      await client.POST("/v1/studies/{name}/trials/{number}/tell", {
        params: { path: { name, number } },
        body: { attempt, value },
      }),
    );
  }
}

const { best } = checked(await client.GET("/v1/studies/{name}", { params: { path: { name } } }));
console.log(`best: ${best?.value} at ${JSON.stringify(best?.params)}`);
