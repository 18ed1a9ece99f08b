import { expect } from "@playwright/test";
import { say, show, svg, tool } from "./support/steps";
import { enter, items, test } from "./support/test";

test("hostile Markdown, SVG and HTML run nothing and fetch nothing", async ({ page, room }) => {
  const run = "document.title='owned'";
  const markdown = `<script>${run}</script>\n\n<img src="/leak" onerror="${run}"> ![pixel](/leak) [click](javascript:${run}) [inside](#/settings) [out](https://example.com)\n\n<form><button style="position:fixed">Allow</button></form>`;
  await room.addAgent("ada", [
    say(markdown),
    svg(
      `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="${run}"><script>${run}</script><image href="/leak"/></svg>`,
    ),
    show({
      type: "resource",
      resource: { uri: "file:///page.html", mimeType: "text/html", blob: btoa(`<script>${run}</script>`) },
    }),
  ]);
  const asked: string[] = [];
  page.on("request", (request) => asked.push(request.url()));
  await enter(page, room, `threads/${await room.start("ada", "show")}`);
  const message = items(page, "message");
  await expect(message).toContainText("<script>");
  await expect(message.locator("script, img, form, button, [style]")).toHaveCount(0);
  await expect(message.getByRole("link")).toHaveText(["out"]);
  const image = items(page, "attachment").locator("img");
  await expect(image).toHaveAttribute("src", /^data:image\/svg\+xml/);
  await expect(image).toHaveJSProperty("naturalWidth", 40);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "page.html" }).click(),
  ]);
  expect(download.suggestedFilename()).toBe("page.html");
  await expect(page).toHaveTitle(/Segue/);
  expect(asked.filter((url) => url.endsWith("/leak"))).toEqual([]);
});

test("Markdown that arrives in pieces ends as it does when it is loaded whole", async ({ page, room }) => {
  const markdown =
    "# Title\n\nSome **bold** text.\n\n- one\n\n- two\n  - inner\n\n```js\nconst a = 1;\n\nconst b = 2;\n```\n\n1. x\n\n2. y\n\n| a | b |\n| - | - |\n| 1 | 2 |\n\nThe end.";
  const pieces = (markdown.match(/[^]{1,3}/g) ?? []).flatMap((piece) => [say(piece), { sleep: 40 }]);
  await room.addAgent("ada", [{ wait_for: `${room.dir}/gate` }, ...pieces]);
  await enter(page, room, `threads/${await room.start("ada", "write")}`);
  await expect(items(page, "prompt")).toBeVisible();
  room.write("../gate");
  const drawn = async () => {
    await expect(items(page, "ended")).toBeVisible();
    await expect(page.locator(".hljs-keyword")).toHaveCount(2);
    return items(page, "message").innerHTML();
  };
  const streamed = await drawn();
  await page.reload();
  expect(streamed).toBe(await drawn());
});

test("a tool call opens to its diff and its output", async ({ page, room }) => {
  const content = [
    { type: "diff", path: `${room.project}/a.sql`, oldText: "-- old\nselect 1\n", newText: "select 2\n" },
    { type: "content", content: { type: "text", text: "\x1b[32mok\x1b[0m" } },
  ];
  await room.addAgent("ada", [tool("Edit a.sql", "edit", { content })]);
  await enter(page, room, `threads/${await room.start("ada", "edit", "--allow", "edit")}`);
  await page.getByText("Edit a.sql").first().click();
  await expect(page.locator(".line.removed")).toHaveText(["1−-- old", "2−select 1"]);
  await expect(page.locator(".output")).toHaveText("ok");
});

test("text after a tag stays text", async ({ page, room }) => {
  const text = 'Use a <script> tag when a<b holds, and <code> <a/class="ask"/href="x">no deploy.';
  await room.addAgent("ada", [say(text)]);
  await enter(page, room, `threads/${await room.start("ada", "show")}`);
  await expect(items(page, "message")).toHaveText(text);
});
