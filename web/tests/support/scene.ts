import type { Room } from "./room";
import { askToRun, say, svg, tool, update } from "./steps";

const BEFORE = `export function total(cart) {
  let sum = 0;
  for (const item of cart.items) {
    sum += item.price * item.count;
  }
  return sum * (1 - cart.discount);
}
`;
const ROUNDED = BEFORE.replace("sum * (1 - cart.discount)", "Math.round(sum * (1 - cart.discount))");
const IN_CENTS = ROUNDED.replace(
  "    sum += item.price *",
  "    const cents = toCents(item.price);\n    sum += cents *",
).replace("export", 'import { toCents } from "./money.js";\n\nexport');
const EXPLANATION = `Prices are summed as **floats**, so \`19.99 * 3\` drifts before the discount applies. I now sum whole cents and round once:

\`\`\`js
return Math.round(sum * (1 - cart.discount));
\`\`\``;
const FLOW = `[steps.plan]\nrun = "echo plan"
[steps.lint]\nneeds = ["plan"]\nrun = "echo lint"
[steps.test]\nneeds = ["plan"]\nrun = "echo test"
[steps.approve]\nneeds = ["lint", "test"]\nask = "Publish version 2.4?"
[steps.publish]\nneeds = ["approve"]\nrun = "echo published"`;
const CHART =
  '<svg xmlns="http://www.w3.org/2000/svg" width="240" height="90"><path d="M10 80 70 50l60 10 100-50" fill="none" stroke="teal" stroke-width="4"/></svg>';

const rewrite = (text: string) => ({ shell: `cat > cart.js <<'END'\n${text}END` });

/** Fills a room with a day's work, so that every screen has something to show. */
export async function stage(room: Room) {
  room.write("cart.js", BEFORE);
  room.write("release.toml", FLOW);
  room.write("tickets.csv", "prompt\nRefunds are slow\nThe logo is blurred\n");
  await room.segue("memory", "add", "Money is held in whole cents");
  await room.commit();
  const edit = { type: "diff", path: `${room.project}/cart.js`, oldText: BEFORE, newText: IN_CENTS };
  const used = update("usage_update", { used: 41_200, size: 200_000, cost: { amount: 0.42, currency: "USD" } });
  const entries = [
    { content: "Read the change", status: "completed" },
    { content: "Run the checkout tests", status: "in_progress" },
  ];
  await room.addAgent(
    "builder",
    [
      { think: "The total is off by a cent only with a discount." },
      tool("Read cart.js", "read"),
      rewrite(IN_CENTS),
      tool("Edit cart.js", "edit", { content: [edit] }),
      say(EXPLANATION),
      used,
    ],
    { modes: ["default", "plan"] },
  );
  await room.addAgent("reviewer", [update("plan", { entries }), askToRun("npm test -- checkout")]);
  await room.addAgent("careful", [rewrite(ROUNDED), say("It rounds once, at the end.")]);
  await room.addAgent("hasty", [rewrite(BEFORE.replace("return sum", "return ~~sum")), say("Fixed.")]);
  await room.addAgent("writer", [
    say(
      "## Orders\n\n| Week | Orders |\n| - | -: |\n| 1 | 120 |\n| 2 | 184 |\n\n- [x] Chart them\n- [ ] Explain the rise\n",
    ),
    svg(CHART),
  ]);
  await room.addAgent("tired", [{ fail: { code: -32603, message: "429: rate limit exceeded" } }]);
  const job = (...args: string[]) => room.segue(...args, "--detach");

  const race = await job("race", "-a", "careful,hasty", "--check", "grep -q round cart.js", "Round the cart's total");
  await room.segue("wait", race);
  const batch = await job("batch", "tickets.csv", "-a", "writer");
  const flow = await job("flow", "release.toml");
  const failed = await room.start("tired", "Upgrade the payment SDK");
  const report = await room.start("writer", "Chart this month's orders");
  for (const id of [report, batch]) await room.segue("wait", id);
  const thread = await room.start("builder", "The checkout total is off by a cent", "--allow", "edit");
  await room.segue("wait", thread);
  await room.start("reviewer", "Review that, and run the tests", "-t", thread);

  return { thread, report, failed, race, flow, batch };
}
