// A worker for Node 18 or later, with no packages. It needs GRASPD_URL and GRASPD_TOKEN.
// It leases its trials, so if it is killed another worker takes them over.

const { GRASPD_URL, GRASPD_TOKEN } = process.env;
const LEASE_SECONDS = 60;

const study = {
  name: "javascript",
  max_trials: 30,
  space: { x: { type: "float", low: -5, high: 5 }, y: { type: "float", low: -5, high: 5 } },
};

// Put your own work here. It has to await now and then, or no heartbeat gets out.
async function evaluate({ x, y }) {
  return (x - 1) ** 2 + (y + 2) ** 2;
}

async function post(path, body) {
  const reply = await fetch(`${GRASPD_URL}/v1/studies${path}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${GRASPD_TOKEN}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  const answer = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(answer.detail), { status: reply.status });
  return answer;
}

async function run({ number, attempt, params }) {
  const path = `/${study.name}/trials/${number}`;
  const beat = () => post(`${path}/heartbeat`, { attempt }).catch((error) => console.error(error.message));
  const heartbeats = setInterval(beat, (LEASE_SECONDS * 1000) / 4);
  const outcome = await evaluate(params).then(
    // JSON has no NaN or Infinity, so those go as text, and fail the trial.
    (value) => ({ value: Number.isFinite(value) ? value : String(Number(value)) }),
    (error) => ({ error: String(error) }),
  );
  clearInterval(heartbeats);
  await post(`${path}/tell`, { attempt, ...outcome }).catch((error) => {
    if (error.status !== 409) throw error; // 409: it was cancelled, or another worker finished it first
  });
  console.log(`trial ${number}: ${outcome.value ?? outcome.error}`);
}

await post("", study);
for (;;) {
  const { status, trials } = await post(`/${study.name}/ask`, { lease_seconds: LEASE_SECONDS, wait_seconds: 30 });
  if (status === "done") break;
  for (const trial of trials) await run(trial);
}
